"""Checking that the tables of an index agree with each other, and that every record is sound."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from attnindex.description import Description
from attnindex.errors import DamagedIndexError
from attnindex.store import codes
from attnindex.store.fields import list_item, list_keys
from attnindex.store.snapshot import Snapshot
from attnindex.store.tables import DIGESTS, ENTRIES, FIELDS, ID_BYTES, KEYS, PREVIEWS, REGIONS, id_key


def content_problems(snapshot: Snapshot) -> Iterator[str]:
    tables, header = snapshot.tables, snapshot.header
    damaged = f"{tables.path}: the index is damaged:"
    ids = [
        int.from_bytes(key) for key in tables.cursor(ENTRIES).iternext(values=False) if len(key) == ID_BYTES
    ]
    sums, previews, complete = np.zeros((), np.int64), 0, True
    lists: dict[bytes, bytearray] = defaultdict(bytearray)
    for image_id in ids:
        image = ""
        try:
            entry = snapshot.entry(image_id)
            image = f" (image {entry.key!r})"
            description = Description(snapshot.regions([image_id])[0], snapshot.maps(image_id), np.empty(0))
            sums = sums + description.tally()
            previews += snapshot.preview(image_id) is not None
            tables.get(DIGESTS, entry.digest + id_key(image_id))
            if snapshot.find(entry.key) != image_id:
                raise DamagedIndexError(f"{damaged} a key does not lead to its image")
            for key in list_keys(entry.metadata, image_id):
                lists[key] += list_item(image_id)
        except DamagedIndexError as error:
            complete = False
            yield f"{error}{image}"

    try:
        if codes.read_codes(tables, header.code_bytes, header.count, verified={}).ids.tolist() != ids:
            yield f"{damaged} the codes are not those of the images"
        if complete and snapshot.statistics.sums.tolist() != (sums.tolist() if ids else []):
            yield f"{damaged} the statistics are not the sum over the images"
        if complete and any(tables.get(FIELDS, key) != items for key, items in lists.items()):
            yield f"{damaged} the lists of metadata fields are not those of the images"
    except DamagedIndexError as error:
        yield str(error)

    expected = dict.fromkeys([KEYS, REGIONS, DIGESTS], header.count) | {ENTRIES: 2 * header.count}
    if complete:
        expected |= {FIELDS: len(lists), PREVIEWS: previews}
    for table, size in expected.items():
        if tables.size(table) != size:
            yield str(tables.miscounted(table, tables.size(table), size))
    if ids and ids[-1] >= header.next_id:
        yield f"{damaged} the next id is already in use"
