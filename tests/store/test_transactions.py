"""Atomic changes, and a state machine that compares the store with a dictionary."""

import asyncio
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import settings, stateful
from hypothesis import strategies as st

import attnindex
from attnindex import Index
from attnindex.store import codes
from attnindex.store.lmdb import connection, engine
from tests.support.storage import Undo, add_megabytes, reading, watching
from tests.support.toy import content, fill, picture

pytestmark = pytest.mark.prebuilt


def test_only_the_transaction_sees_its_changes_until_they_are_committed(toy_index, toy_path):
    with Index.open(toy_path) as other, ThreadPoolExecutor(1) as thread:
        with toy_index.transaction():
            fill(toy_index, [1, 2])
            toy_index.remove("k1")
            assert list(content(toy_index)[0]) == ["k2"]
            assert other.keys() == thread.submit(toy_index.keys).result() == []
            with pytest.raises(attnindex.StoreError, match="another Index"):
                other.add(picture(3))
        assert other.keys() == ["k2"]


@pytest.mark.arm
def test_a_nested_transaction_undoes_only_itself(toy_index):
    with toy_index.transaction():
        fill(toy_index, [1])
        with suppress(Undo), toy_index.transaction():
            toy_index.remove("k1")
            with toy_index.transaction():
                fill(toy_index, [2])
            raise Undo
        with toy_index.transaction():
            fill(toy_index, [3])
    assert toy_index.keys() == ["k1", "k3"] and toy_index.check() == []


@pytest.mark.arm
def test_a_change_that_fails_half_way_leaves_the_rest_of_the_transaction(toy_index, monkeypatch):
    def interrupt(*_):
        monkeypatch.setattr(codes, "append_code", append_code)
        raise KeyboardInterrupt

    append_code = codes.append_code
    with toy_index.transaction():
        fill(toy_index, [1, 2])
        before = content(toy_index)
        with pytest.raises(attnindex.ImageError):
            toy_index.add(b"junk", key="k1")
        monkeypatch.setattr(codes, "append_code", interrupt)
        with pytest.raises(KeyboardInterrupt):
            toy_index.add(picture(9), key="k1")
    assert content(toy_index) == before and toy_index.check() == []


@pytest.mark.slow
def test_the_map_grows_inside_nested_transactions(toy_index, toy_path):
    """The last block also makes the redo log too long for memory, before the map grows once more."""
    with toy_index.transaction():
        fill(toy_index, range(300))
        with suppress(Undo), toy_index.transaction():
            add_megabytes(toy_index, range(300, 320))
            raise Undo
        with toy_index.transaction():
            add_megabytes(toy_index, range(1000, 1070))
    assert set(toy_index) == {f"k{seed}" for seed in [*range(300), *range(1000, 1070)]}
    assert toy_path.stat().st_size > 2**26 and toy_index.check() == []


@pytest.mark.skipif(os.name == "nt", reason="on Windows, this outgrows the map")
def test_a_small_block_is_undone_without_replaying_the_transaction(toy_index):
    with toy_index.transaction():
        fill(toy_index, range(20))
        before = content(toy_index)
        with watching(
            connection, "open_engine", lambda *_, **__: pytest.fail("the transaction was replayed")
        ):
            with suppress(Undo), toy_index.transaction():
                toy_index.remove("k3")
                toy_index.update("k4", {"n": "other"})
                fill(toy_index, range(15, 40))
                raise Undo
            assert content(toy_index) == before
    assert content(toy_index) == before and toy_index.check() == []


@pytest.mark.slow
def test_a_block_that_outgrows_the_undo_log_is_undone_too(toy_index):
    with toy_index.transaction():
        add_megabytes(toy_index, range(50))
        before = content(toy_index)
        with suppress(Undo), toy_index.transaction():
            for seed in range(40):
                toy_index.remove(f"k{seed}")
            with suppress(Undo), toy_index.transaction():
                fill(toy_index, [50])
                raise Undo
            assert len(toy_index) == 10
            raise Undo
    assert content(toy_index) == before and toy_index.check() == []


@pytest.mark.slow
def test_a_large_transaction_of_nested_blocks_spills_its_pages_as_it_goes(toy_index, toy_path):
    """LMDB's own nested transactions cannot spill, and so run out of room at some 40,000 images."""
    with toy_index.transaction():
        for start in range(0, 140, 20):
            with toy_index.transaction():
                add_megabytes(toy_index, range(start, start + 20))
        early = toy_path.stat().st_size
        assert len(Index.open(toy_path)) == 0
    assert early > 0.8 * toy_path.stat().st_size and len(toy_index) == 140 and toy_index.check() == []


def test_ctrl_c_as_a_transaction_ends_does_not_block_the_next(toy_index, monkeypatch):
    def interrupt(_):
        monkeypatch.setattr(kind, "close", close)
        raise KeyboardInterrupt

    close = (kind := engine.require_engine("")).close
    monkeypatch.setattr(kind, "close", interrupt)
    with pytest.raises(KeyboardInterrupt):
        toy_index.add(picture(1), key="k1")
    fill(toy_index, [2])
    assert toy_index.keys() == ["k1", "k2"] and toy_index.check() == []


def test_what_cannot_be_part_of_a_transaction_says_so(toy_index, tmp_path):
    with toy_index.transaction():
        for call in (toy_index.compact, toy_index.rebuild, lambda: toy_index.backup(tmp_path / "b")):
            with pytest.raises(attnindex.StoreError, match="inside a transaction"):
                call()
        fill(toy_index, [1])
    with reading(toy_index), pytest.raises(attnindex.StoreError, match="inside a query"):
        toy_index.remove("k1")
    assert toy_index.keys() == ["k1"]


def test_closing_inside_a_transaction_undoes_it(toy_index, toy_path):
    with pytest.raises(attnindex.StoreError, match="closed"), toy_index.transaction():
        fill(toy_index, [1])
        toy_index.close()
    assert Index.open(toy_path).keys() == []


keys = st.sampled_from(["", "a", "b", "\udcff", "long" * 200, "long" * 201])
metadata = st.none() | st.dictionaries(st.sampled_from("xy"), st.integers(0, 2) | st.text(max_size=2))


class Machine(stateful.RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.path = Path(self.folder.name, "machine.attn")
        self.index = Index.open(self.path)
        self.expected = {}  # key -> width of the image, metadata
        self.open = []  # Each transaction, and what was expected before it.

    def teardown(self):
        while self.open:
            self.commit()
        assert self.index.check() == []
        self.index.close()
        self.folder.cleanup()

    @stateful.rule(key=keys, width=st.integers(1, 16), metadata=metadata)
    def add(self, key, width, metadata):
        self.index.add(picture(0)[:, :width], key=key, metadata=metadata)
        self.expected[key] = width, self.expected.get(key, (0, {}))[1] if metadata is None else metadata

    @stateful.rule(start=st.integers(0, 30))
    def add_many(self, start):
        fill(self.index, range(start, start + 12))
        self.expected |= {f"k{n}": (16, {"n": n, "toy": True}) for n in range(start, start + 12)}

    @stateful.precondition(lambda self: self.expected)
    @stateful.rule(data=st.data())
    def remove(self, data):
        key = data.draw(st.sampled_from(sorted(self.expected)))
        self.index.remove(key)
        del self.expected[key]

    @stateful.rule()
    def begin(self):
        self.open.append((self.index.transaction(), dict(self.expected)))
        self.open[-1][0].__enter__()

    @stateful.precondition(lambda self: self.open)
    @stateful.rule()
    def commit(self):
        self.open.pop()[0].__exit__(None, None, None)

    @stateful.precondition(lambda self: self.open)
    @stateful.rule()
    def roll_back(self):
        transaction, self.expected = self.open.pop()
        transaction.__exit__(Undo, Undo(), None)

    @stateful.precondition(lambda self: not self.open)
    @stateful.rule()
    def reopen(self):
        self.index.close()
        self.index = Index.open(self.path)

    @stateful.precondition(lambda self: not self.open)
    @stateful.rule()
    def compact(self):
        self.index.compact()

    @stateful.invariant()
    def agrees(self):
        images, _ = content(self.index)
        assert {key: (entry.size[0], entry.metadata) for key, (entry, *_) in images.items()} == self.expected
        assert sorted(self.index) == sorted(self.expected) and len(self.index) == len(self.expected)


@pytest.mark.usefixtures("toy_path")
@pytest.mark.slow
def test_the_store_agrees_with_a_dictionary():
    options = settings(
        max_examples=25, stateful_step_count=30, deadline=None, derandomize=True, database=None
    )
    stateful.run_state_machine_as_test(Machine, settings=options)


def test_another_asyncio_task_neither_joins_nor_sees_a_transaction(toy_index):
    async def owner():
        with suppress(Undo), toy_index.transaction():
            toy_index.add(picture(0), "undone")
            await asyncio.create_task(other())
            assert "undone" in toy_index
            raise Undo
        await asyncio.create_task(add("later"))

    async def other():
        assert "undone" not in toy_index
        with pytest.raises(attnindex.StoreError, match="another asyncio task"):
            await add("refused")

    async def add(key):
        toy_index.add(picture(1), key)

    asyncio.run(owner())
    with toy_index.transaction():  # A whole event loop that runs inside a block belongs to it.
        asyncio.run(add("inside"))
    assert toy_index.keys() == ["inside", "later"]
