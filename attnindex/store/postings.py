"""The layout of the inverted file, which lists every keypoint under its term, and how it is read.

A segment holds the postings of an aligned range of ids, sorted by term. It is stored as blocks of about 30
KB, one for each partition, which is a range of terms. So a merge can go a few blocks at a time, and removing
an image rewrites at most one block for each of its keypoints. A larger segment has more partitions. The
leading bits of a term, which the partition implies, then make room for the longer ids.

The newest images, which do not yet fill a segment, have no stored postings. A reader builds theirs from the
keypoints. It does the same for all images of formats 2 and 3, whose postings have another layout.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from attnindex.store.blocks import UINT64, Verified
from attnindex.store.tables import CHECKSUM_BYTES, ID_BYTES, Table, Tables, id_key
from attnindex.vision.keypoints.record import ANGLE_SHIFT, SCALE_SHIFT, TERM_MASK, encoded_points

LEVELS = 8, 10, 12, 14, 16  # A segment spans 2 to one of these powers of ids.
MIN_SPAN = 2 ** LEVELS[0]
GEOMETRY_BITS = 8  # A posting ends with the four leading bits of its keypoint's angle, and of its scale.
FIRST_FORMAT = 4  # Earlier formats have another layout.
_BLOCK_LEVEL = 4  # A segment has a partition for every 2 to this power of ids.
_KEY_LEVEL_SHIFT = 56  # A block's key is its segment's level, that segment's number, and the partition.
_KEY_NUMBER_SHIFT = 16


class Segment(NamedTuple):
    """The range of `2 ** level` ids that has this `number` among those of its level."""

    level: int
    number: int

    @property
    def ids(self) -> range:
        return range((self.number << self.level) + 1, (self.number + 1 << self.level) + 1)

    @property
    def partition_bits(self) -> int:
        """The number of a term's leading bits that are its partition."""
        return self.level - _BLOCK_LEVEL

    @property
    def partitions(self) -> int:
        return 1 << self.partition_bits

    @property
    def first_key(self) -> int:
        """The key of the block of partition 0, as a number. Those of the others follow it."""
        return self.level << _KEY_LEVEL_SHIFT | self.number << _KEY_NUMBER_SHIFT

    def key(self, partition: int) -> bytes:
        return id_key(self.first_key + partition)

    def partitions_of(self, terms: np.ndarray) -> np.ndarray:
        return (terms >> 64 - self.partition_bits).astype(np.uint16)

    def encode(self, ids: np.ndarray, features: np.ndarray) -> dict[int, np.ndarray]:
        """Return the blocks that are not empty, by partition, given each posting's image and features."""
        partitions = self.partitions_of(features)
        postings = (features & TERM_MASK) << self.partition_bits
        postings |= features.astype(np.uint8)
        postings |= (ids - self.ids.start).astype(np.uint32) << GEOMETRY_BITS
        postings = postings[np.argsort(partitions, kind="stable")]
        filled = np.flatnonzero(counts := np.bincount(partitions))
        bounds = pairwise([0, *counts[filled].cumsum().tolist()])
        blocks = {each: postings[slice(*span)] for each, span in zip(filled.tolist(), bounds, strict=True)}
        for block in blocks.values():
            block.sort()
        return blocks

    def ids_in(self, block: np.ndarray) -> np.ndarray:
        return (block >> GEOMETRY_BITS & len(self.ids) - 1).astype(np.int64) + self.ids.start

    def features_in(self, block: np.ndarray, partition: int) -> np.ndarray:
        implied = np.uint64(partition << 64 - self.partition_bits)
        return implied | block >> self.partition_bits & TERM_MASK | block.astype(np.uint8)


class LocatedSegment(NamedTuple):
    """A segment whose block of partition `p` is `lengths[p]` postings at the address `starts[p]`.

    The addresses point into `owner`, and are valid while the snapshot is open. A stored block's item in
    `checksums` stays the same for as long as the block does. A segment that was built in memory has none.
    """

    segment: Segment
    starts: np.ndarray
    lengths: np.ndarray
    checksums: np.ndarray | None
    owner: object


def features_of(signatures: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Return what is posted of each keypoint: its term, with its coarse angle and scale in the low byte."""
    return signatures & TERM_MASK | (places >> ANGLE_SHIFT - 2 & 0xF0 | places >> SCALE_SHIFT + 2 & 0x0F)


def postings_of(ids: Sequence[int], records: Sequence[bytes | memoryview]) -> tuple[np.ndarray, np.ndarray]:
    """Return the image and the features of each keypoint, given some images' encoded keypoints."""
    signatures, places, counts = encoded_points(records)
    return np.repeat(np.array(ids, np.int64), counts), features_of(signatures, places)


def num_posted(next_id: int) -> int:
    """Return the highest id that is in a stored segment."""
    return (next_id - 1) // MIN_SPAN * MIN_SPAN


def segments_between(posted: int, last_id: int) -> Iterator[Segment]:
    """Yield the fewest segments that cover the ids above `posted`, up to `last_id`."""
    while posted < last_id:
        fitting = (each for each in LEVELS if not posted % 2**each and posted + 2**each <= last_id)
        level = max(fitting, default=LEVELS[0])
        yield Segment(level, posted >> level)
        posted += 2**level


def decode_key(tables: Tables, key: bytes, posted: int) -> tuple[Segment, int]:
    """Return the segment and the partition of a block, in a file whose `num_posted` is given."""
    level, rest = divmod(int.from_bytes(key), 2**_KEY_LEVEL_SHIFT)
    number, partition = divmod(rest, 2**_KEY_NUMBER_SHIFT)
    segment = Segment(level, number)
    if (
        len(key) != ID_BYTES
        or level not in LEVELS
        or partition >= segment.partitions
        or segment.ids[-1] > posted
    ):
        raise tables.damage_error(Table.POSTINGS, key, "has a malformed key")
    return segment, partition


def read_segments(tables: Tables, next_id: int, ids: np.ndarray, verified: Verified) -> list[LocatedSegment]:
    """Return the segments that hold the postings of all images, whose sorted `ids` are given.

    Within a transaction, they may also hold those of images that it has removed.
    """
    posted = num_posted(next_id) if tables.format >= FIRST_FORMAT else 0
    found = _stored_segments(tables, posted, verified) if posted else []
    for segment in segments_between(posted, next_id - 1):
        covered = ids[slice(*np.searchsorted(ids, [segment.ids.start, segment.ids.stop]))]
        records = [each or b"" for each in tables.by_ids(tables.find, Table.KEYPOINTS, covered)]
        found.append(in_memory(segment, segment.encode(*postings_of(covered.tolist(), records))))
    return found


def in_memory(segment: Segment, blocks: Mapping[int, np.ndarray]) -> LocatedSegment:
    starts, lengths = np.zeros((2, segment.partitions), np.int64)
    for partition, block in blocks.items():
        starts[partition], lengths[partition] = block.ctypes.data, len(block)
    return LocatedSegment(segment, starts, lengths, checksums=None, owner=blocks)


def _stored_segments(tables: Tables, posted: int, verified: Verified) -> list[LocatedSegment]:
    """Locate the stored blocks, and verify those that are new. `verified` has each segment's checksums."""
    cursor, found, after = tables.cursor(Table.POSTINGS), list[LocatedSegment](), b""
    while cursor.set_range(after):
        tables.verify(Table.POSTINGS, cursor.key(), cursor.value())
        segment, _ = decode_key(tables, cursor.key(), posted)
        keys = segment.first_key + np.arange(segment.partitions, dtype=np.int64)
        starts, sizes, checksums, owner = tables.locate(Table.POSTINGS, keys)
        known = np.frombuffer(verified.get(segment.key(0), bytes(checksums.nbytes)), UINT64)
        # Zero stands for no checksum, and so does not vouch for a block that has been wiped.
        for key in keys[(sizes > 0) & ((checksums != known) | (known == 0))].tolist():
            tables.get(Table.POSTINGS, id_key(key))
        verified[segment.key(0)] = checksums.tobytes()
        lengths = (sizes - CHECKSUM_BYTES).clip(0) // UINT64.itemsize
        found.append(LocatedSegment(segment, starts, lengths, checksums, owner))
        after = Segment(segment.level, segment.number + 1).key(0)
    # No block is empty, so the count shows whether damage has hidden any.
    if (count := sum(int(np.count_nonzero(each.lengths)) for each in found)) != tables.size(Table.POSTINGS):
        raise tables.count_error(Table.POSTINGS, count, tables.size(Table.POSTINGS))
    for merged in set(verified).difference(each.segment.key(0) for each in found):
        verified.pop(merged, None)
    return found
