"""The integrity check of an index: its pages, its checksums, and whether its tables agree."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from attnindex.errors import DamagedIndexError, StoreError
from attnindex.store import codes, postings
from attnindex.store.blocks import UINT64
from attnindex.store.columns import COLUMNS
from attnindex.store.fields import FIELDS
from attnindex.store.lmdb.pages import damage_error
from attnindex.store.lmdb.structure import PageCheck
from attnindex.store.snapshot import Snapshot
from attnindex.store.store import Store
from attnindex.store.tables import Table, Tables, id_key

_MAX_PROBLEMS = 100  # The check stops after this many, which are more than anyone reads.


@dataclass
class _Expected:
    """What the other tables should hold, judging by the images. It is not `complete` if one is damaged."""

    ids: list[int]
    complete: bool = True
    sums: np.ndarray = field(default_factory=lambda: np.zeros((), np.int64))
    previews: int = 0
    details: int = 0
    features: dict[int, int] = field(default_factory=dict)  # The sum of the hashes of each image's, by id.


def check_store(store: Store) -> list[str]:
    store.check_open()
    problems: list[str] = []
    try:
        with store.last_commit(uncached=True) as view:
            checked = PageCheck(view.commit).all()
            problems += checked.messages()
        if not checked.problems:  # Otherwise a damaged page would be reported again for each image in it.
            with store.reading() as snapshot:
                problems.extend(islice(_content_problems(snapshot), _MAX_PROBLEMS))
    except StoreError as error:
        problems.append(str(error))
    return problems[:_MAX_PROBLEMS]


def _content_problems(snapshot: Snapshot) -> Iterator[str]:
    expected = _Expected(snapshot.stored_ids())
    for image_id in expected.ids:
        image = ""
        try:
            image = f" (image {snapshot.entry(image_id).key!r})"
            _read_image(snapshot, image_id, expected)
        except DamagedIndexError as error:
            expected.complete = False
            yield f"{error}{image}"
    for check in _check_codes, _check_postings, _check_totals:
        try:
            check(snapshot, expected)
        except DamagedIndexError as error:
            yield str(error)
    yield from _check_sizes(snapshot, expected)


def _require(condition: object, tables: Tables, fault: str) -> None:
    if not condition:
        raise damage_error(tables.path, fault)


def _read_image(snapshot: Snapshot, image_id: int, expected: _Expected) -> None:
    """Verify all records of one image, and add what they imply to `expected`."""
    entry = snapshot.entry(image_id)
    expected.sums = expected.sums + snapshot.statistics_of(image_id)
    expected.previews += snapshot.preview(image_id) is not None
    expected.details += snapshot.detail(image_id) is not None
    snapshot.tables.get(Table.DIGESTS, entry.digest + id_key(image_id))
    _require(snapshot.find(entry.key) == image_id, snapshot.tables, "a key does not lead to its image")
    if (keypoints := snapshot.keypoints(image_id)) is not None:
        features = postings.features_of(keypoints.signatures, keypoints.places)
        expected.features[image_id] = int(_hashes(features).sum())


def _check_codes(snapshot: Snapshot, expected: _Expected) -> None:
    tables, header = snapshot.tables, snapshot.header
    found = codes.read_codes(tables, header.code_bytes, header.count, verified={})
    _require(found.ids.tolist() == expected.ids, tables, "the codes are not those of the images")
    _require(max(expected.ids, default=0) < header.next_id, tables, "the next id is already in use")


def _hashes(words: np.ndarray) -> np.ndarray:
    """Hash each word (SplitMix64), so that two different sets of words have the same sum only by chance."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        words = (words ^ (words >> np.uint64(shift)) ^ np.uint64(1)) * np.uint64(factor)
    return words ^ (words >> np.uint64(31))


def _check_postings(snapshot: Snapshot, expected: _Expected) -> None:
    """Compare each image's postings with its keypoints through a sum of hashes, which takes 8 bytes an id."""
    tables, posted = snapshot.tables, postings.num_posted(snapshot.header.next_id)
    sums = np.zeros(posted + 1, np.uint64)
    for key, payload in tables.scan(Table.POSTINGS):
        if tables.format < postings.FIRST_FORMAT:  # Nothing reads its blocks, but a backup copies them.
            continue
        segment, partition = postings.decode_key(tables, key, posted)
        block = np.frombuffer(payload, UINT64, len(payload) // UINT64.itemsize)
        _require(
            len(block) and (block[1:] >= block[:-1]).all(), tables, "a block of postings is out of order"
        )
        np.add.at(sums, segment.ids_in(block), _hashes(segment.features_in(block, partition)))
    if expected.complete and tables.format >= postings.FIRST_FORMAT:
        agree = sums.tolist() == [expected.features.get(image_id, 0) for image_id in range(posted + 1)]
        _require(agree, tables, "the postings are not those of the keypoints")


def _check_totals(snapshot: Snapshot, expected: _Expected) -> None:
    """Verify the table `meta`, and recompute the statistics and the secondary indexes."""
    tables, sums = snapshot.tables, snapshot.statistics.sums.tolist()
    list(tables.verified_records(Table.META))  # This raises at a wrong checksum.
    if not expected.complete:
        return
    summed = expected.sums.tolist() if expected.ids else []
    _require(sums == summed, tables, "the statistics are not the sum over the images")
    for secondary in (FIELDS, COLUMNS) if snapshot.header.columns else (FIELDS,):
        records = secondary.records((image_id, entry.metadata) for image_id, entry in snapshot.entries())
        agree = all(tables.get(secondary.table, key) == rows for key, rows in records.items())
        fault = f"the {secondary.table.decode()} of metadata are not those of the images"
        _require(agree and tables.size(secondary.table) == len(records), tables, fault)


def _check_sizes(snapshot: Snapshot, expected: _Expected) -> Iterator[str]:
    tables, header = snapshot.tables, snapshot.header
    sizes = [(table, header.count) for table in (Table.KEYS, Table.REGIONS, Table.DIGESTS)]
    sizes += [(Table.ENTRIES, 2 * header.count)]  # Each image has an entry and its maps.
    if expected.complete:
        sizes += [(Table.PREVIEWS, expected.previews), (Table.DETAILS, expected.details)]
        sizes += [(Table.KEYPOINTS, size) for size in {header.with_keypoints, len(expected.features)}]
    for table, size in sizes:
        if tables.size(table) != size:
            yield str(tables.count_error(table, tables.size(table), size))
