"""Helpers for the tests of the physical store."""

import ctypes
import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from unittest.mock import patch

import lmdb
import numpy as np

from attnindex.extras import is_prebuilt
from attnindex.store import Store
from tests.support.toy import content, picture, store_of

BUNDLED = is_prebuilt()  # Whether the prebuilt library's LMDB writes, which makes no lock file.


class Undo(Exception):
    """Raised to roll a transaction back."""


def files_in(folder):
    """Return the names in a folder, except the lock file of the index toy.attn."""
    return sorted(path.name for path in folder.iterdir() if path.name != "toy.attn-lock")


def open_store(index, *, readonly=True):
    """Open another `Store` on the file of an index."""
    return closing(Store(index.info()["path"], readonly=readonly))


@contextmanager
def reading(index):
    """Yield a snapshot of the last commit. Within the block, this thread's reads of the file share it."""
    with open_store(index) as store, store.reading() as snapshot:
        yield snapshot


@contextmanager
def last_commit(index):
    """Yield the last commit of an index, with its B-trees and pages."""
    with open_store(index) as store, store.last_commit() as view:
        yield view.commit


def postings_in(snapshot):
    """Return the image and the features of every posting that a search can read, sorted."""
    found = []
    for segment, starts, lengths, *_ in snapshot.postings:
        for partition in np.flatnonzero(lengths).tolist():
            block = np.frombuffer(
                ctypes.string_at(int(starts[partition]), 8 * int(lengths[partition])), "<u8"
            )
            found += zip(
                segment.ids_in(block).tolist(), segment.features_in(block, partition).tolist(), strict=True
            )
    return sorted(found)


def add_megabytes(index, seeds):
    """Add an image with a megabyte of metadata for each seed, to reach the store's memory limits quickly."""
    for seed in seeds:
        index.add(picture(seed), key=f"k{seed}", metadata={"bulk": bytes(10**6)})


@contextmanager
def watching(owner, name, observer):
    """Within the block, show `observer` the arguments of each call of a function, before it runs as usual.

    This is for the tests of how much work the store does, and in what order, which no result shows.
    """

    def watched(*arguments, **options):
        observer(*arguments, **options)
        return function(*arguments, **options)

    function = getattr(owner, name)
    with patch.object(owner, name, watched):
        yield


@contextmanager
def slow_read(index):
    """Keep a read open in another thread, which must see the same content at its end as at its start."""
    begun, done = threading.Event(), threading.Event()

    def read():
        with store_of(index).reading():
            before = content(index)
            begun.set()
            done.wait()
            assert content(index) == before

    with ThreadPoolExecutor(1) as thread:
        reading = thread.submit(read)
        try:
            assert begun.wait(60)
            yield
        finally:
            done.set()
        reading.result()


def open_raw(path, **options):
    """Open a file directly in LMDB, bypassing the store."""
    return lmdb.open(str(path), subdir=False, max_dbs=16, lock=False, lib_version=0, **options)


def raw_records(path):
    with open_raw(path, readonly=True) as environment:
        with environment.begin() as transaction:
            names = [name for name, _ in transaction.cursor()]
        tables = {name: environment.open_db(name) for name in names}
        with environment.begin() as transaction:
            return {name: list(transaction.cursor(table)) for name, table in tables.items()}


def page_size(path):
    with path.open("rb") as file:
        return int.from_bytes(file.read(44)[40:], "little")


def repage(path, size):
    """Rewrite an index with pages of this size, as another machine would have made it."""
    records = raw_records(path)
    empty_tree = struct.pack("<32xQ", 2**64 - 1)
    header = struct.pack("<2xH4xII16xIH2x", 8, 0xBEEFC0DE, 1, size, 8) + empty_tree + bytes(8) + empty_tree
    path.write_bytes(
        b"".join((struct.pack("<Q", n) + header + struct.pack("<Q", 1)).ljust(size, b"\0") for n in (0, 1))
    )
    with open_raw(path, map_size=2**26) as environment, environment.begin(write=True) as transaction:
        for name, items in records.items():
            transaction.cursor(environment.open_db(name, transaction)).putmulti(items)
