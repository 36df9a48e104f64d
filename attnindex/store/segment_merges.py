"""Keeping the inverted file up to date: writing new segments, merging them, and dropping removed images.

This is a log-structured merge (LSM) tree. Four segments of one level are merged into one of the next, a
partition at a time, and one such step is done every few adds. A step replaces four blocks by four others, so
it costs the same at every level, and each posting is in exactly one block at all times.
"""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from itertools import pairwise

import numpy as np

from attnindex.errors import DamagedIndexError
from attnindex.store.blocks import UINT64
from attnindex.store.postings import LEVELS, Segment, decode_key, num_posted, postings_of, segments_between
from attnindex.store.tables import Table, Tables, id_key

# A step for every 16 adds would only just keep up. At this rate a merge ends long before the next is due.
_ADDS_PER_STEP = 4
# More removed images than this leave few of a segment's blocks untouched, so their terms are not looked up.
_MAX_TRACED_IMAGES = 64


def add_postings(tables: Tables, new_ids: range) -> None:
    """Do the work that is due for the ids that one change has assigned. Their keypoints are written."""
    posted = num_posted(new_ids.stop)
    for segment in segments_between(num_posted(new_ids.start), posted):
        write_segment(tables, segment)
    # Among single adds, no step falls on the one that fills a segment.
    for _ in range(new_ids.stop // _ADDS_PER_STEP - new_ids.start // _ADDS_PER_STEP if posted else 0):
        if not _merge_step(tables, posted):
            break


def write_segment(tables: Tables, segment: Segment) -> None:
    """Write a new segment from its images' keypoints."""
    for partition, block in _from_keypoints(tables, segment).items():
        _put(tables, segment.key(partition), block)


def drop_postings(tables: Tables, before: Tables, removed: Iterable[int]) -> None:
    """Delete the postings of removed images. Their keypoints are read from the commit `before`."""
    by_segment = defaultdict(list)
    for image_id in removed:
        for level in LEVELS:
            by_segment[Segment(level, image_id - 1 >> level)].append(image_id)
    cursor = tables.cursor(Table.POSTINGS)
    for segment, ids in sorted(by_segment.items()):
        if not any(cursor.walk(segment.key(0), segment.key(segment.partitions))):
            continue
        is_removed, rebuilt = np.zeros(len(segment.ids), bool), None
        is_removed[np.array(ids, np.int64) - segment.ids.start] = True
        for partition in _partitions_of(before, segment, ids):
            try:
                block = _find(tables, segment.key(partition))
            except DamagedIndexError:
                # A key that is absent fails too if its neighbour is damaged.
                if cursor.set_key(segment.key(partition)):
                    rebuilt = rebuilt or _from_keypoints(tables, segment)
                    _put(tables, segment.key(partition), rebuilt.get(partition))
            else:
                if (dead := is_removed[segment.ids_in(block) - segment.ids.start]).any():
                    _put(tables, segment.key(partition), block[~dead])


def _partitions_of(tables: Tables, segment: Segment, ids: list[int]) -> Iterable[int]:
    """Return the partitions in which these images may have postings: all, unless their terms are known."""
    if len(ids) <= _MAX_TRACED_IMAGES:
        with suppress(DamagedIndexError):
            _, features = postings_of(ids, [tables.get(Table.KEYPOINTS, id_key(each)) for each in ids])
            return sorted(set(segment.partitions_of(features).tolist()))
    return range(segment.partitions)


def _merge_step(tables: Tables, posted: int) -> bool:
    """Merge one partition of the lowest level whose oldest segments fill one of the next, if any do."""
    cursor = tables.cursor(Table.POSTINGS)
    for level, above in pairwise(LEVELS):
        if cursor.set_range(Segment(level, 0).key(0)):
            oldest, partition = decode_key(tables, cursor.key(), posted)
            target = Segment(above, oldest.number >> above - level)
            if oldest.level == level and target.ids[-1] <= posted:
                _merge_partition(tables, level, partition, target)
                return True
    return False


def _merge_partition(tables: Tables, level: int, partition: int, target: Segment) -> None:
    """Move one partition of the segments of `level` into their `target`. Damage does not block an add."""
    fan_in = 1 << target.level - level
    sources = [Segment(level, target.number * fan_in + each) for each in range(fan_in)]
    try:
        blocks = [(source, _find(tables, source.key(partition))) for source in sources]
    except DamagedIndexError:
        merged = _from_keypoints(tables, target)
    else:
        ids = np.concatenate([source.ids_in(block) for source, block in blocks])
        features = np.concatenate([source.features_in(block, partition) for source, block in blocks])
        merged = target.encode(ids, features)
    for source in sources:
        tables.delete(Table.POSTINGS, source.key(partition))
    for each in range(partition * fan_in, (partition + 1) * fan_in):
        if each in merged:
            _put(tables, target.key(each), merged[each])


def _from_keypoints(tables: Tables, segment: Segment) -> dict[int, np.ndarray]:
    """Build a segment's blocks. An image whose keypoints are damaged gets no postings."""
    records = {}
    for image_id in segment.ids:
        with suppress(DamagedIndexError):
            records[image_id] = tables.get(Table.KEYPOINTS, id_key(image_id))
    return segment.encode(*postings_of(list(records), list(records.values())))


def _find(tables: Tables, key: bytes) -> np.ndarray:
    """Return a copy of a block, which is empty if there is none."""
    return np.frombuffer(bytes(tables.find(Table.POSTINGS, key) or b""), UINT64)


def _put(tables: Tables, key: bytes, block: np.ndarray | None) -> None:
    if block is not None and len(block):
        tables.put(Table.POSTINGS, key, block.tobytes())
    else:
        tables.delete(Table.POSTINGS, key)
