"""The calls that go over a whole collection, each beside the least work that it could be."""

import csv
import hashlib
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from attnindex import Index
from bench.speed.timing import race, report
from tools.datasets.labelled import photos_in, spaced

AUDITED = 40
LISTED_VALUES = 1000


def measure(scratch: Path, folder: Path, photos: Sequence[Path]) -> None:
    """Time them for each image of a `folder`. Other `photos` are audited."""
    files, table = photos_in(folder), scratch / "table.csv"
    with table.open("w", newline="") as stream:
        csv.writer(stream).writerows([("image", "number"), *((file, n) for n, file in enumerate(files))])

    def compare(
        work: str, ours: Callable[[], object], peer: str, theirs: Callable[[], object], each: int
    ) -> None:
        times = race(range(3), lambda _: ours(), lambda _: theirs(), clock=time.process_time)
        report(work, 1e3 * times[0] / each, peer, 1e3 * times[1] / each, "µs")

    with Index.open(scratch / "catalogue.attn") as index:
        index.add_table(table, image="image")
        compare(
            "sync with nothing new, an image",
            lambda: index.sync(folder),
            "listing and stat",
            lambda: [entry.stat() for entry in os.scandir(folder)],
            len(files),
        )
        compare(
            "add_table with nothing new, an image",
            lambda: index.add_table(table, image="image"),
            "reading and hashing",
            lambda: [hashlib.sha256(file.read_bytes()).digest() for file in files],
            len(files),
        )
        compare(
            "export, an image",
            lambda: index.export(scratch / "export.attn", previews=True, overwrite=True),
            "backup",
            lambda: index.backup(scratch / "backup.attn", overwrite=True),
            len(files),
        )
        compare(
            f"a filter that lists {LISTED_VALUES:,} values",
            lambda: index.keys(where={"number": {"$in": list(range(LISTED_VALUES))}}),
            "a range of them",
            lambda: index.keys(where={"number": {"$lt": LISTED_VALUES}}),
            1,
        )
    with Index.open(scratch / "audited.attn") as index:
        keys = index.add_many(spaced(photos, AUDITED)).added
        compare(
            "audit, an image", index.audit, "identify", lambda: list(map(index.identify, keys)), len(keys)
        )
