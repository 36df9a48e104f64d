"""The inverted file, which maps keypoint terms to the images that have them.

A posting is one 64-bit word, `term | (id - first_id)`. The table holds sorted blocks of postings. Each block
covers a range of ids and a range of partitions, where a term's partition is its top four bits. A new image
gets a block of its own. Blocks are merged into larger ones as their range of ids fills, as in a
log-structured merge (LSM) tree. One merge is done every few adds, and a large merge is done a partition at a
time, so no commit writes much or frees many pages.

A commit that removes images rewrites the blocks that hold their terms. Until that commit, and in a file of
format 2, there are postings of removed images, which readers skip.
"""

import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

from attnindex.errors import DamagedIndexError
from attnindex.store.blocks import UINT64, Verified, read_blocks
from attnindex.store.tables import Table, Tables, id_key
from attnindex.vision.keypoints.record import Keypoints

PARTITION_BITS = 4  # A posting's top bits are its partition.
PARTITIONS = 2**PARTITION_BITS
PARTITION_SHIFT = np.uint64(64 - PARTITION_BITS)
OFFSET_BITS = 12  # A posting's low bits are its image's id, as an offset from the block's first id.
MAX_SPAN = 2**OFFSET_BITS  # The most ids that one block can cover.
OFFSET_MASK = np.uint64(MAX_SPAN - 1)

_KEY_STRUCT = struct.Struct(">QHBB")
_KEY_DTYPE = np.dtype([("first_id", ">u8"), ("span", ">u2"), ("low", "u1"), ("high", "u1")])


class _Tier(NamedTuple):
    """A level of the LSM tree, whose blocks each cover `span` ids and `width` partitions.

    The pages that a merge frees stay unused for a commit or two, which would bloat a small file. So an index
    does not use a tier until it has assigned `start` ids.
    """

    span: int
    width: int
    start: int = 0


# With 240 terms an image, a new block is 2 KB. A block of the first three tiers is 30 KB, and one of the last
# tier is 490 KB.
_TIERS = _Tier(16, 16), _Tier(64, 4, start=768), _Tier(256, 1, start=1536), _Tier(MAX_SPAN, 1, start=MAX_SPAN)
_ADDS_PER_MERGE = 8  # One merge for every ten adds would only just keep up.
_UNMERGED_IDS = 3 * MAX_SPAN  # Ids older than this are fully merged, so their blocks are not examined.


class BlockKey(NamedTuple):
    """The key of a block. It covers `span` ids from `first_id`, and the partitions in `range(low, high)`."""

    first_id: int
    span: int
    low: int
    high: int

    def encode(self) -> bytes:
        return _KEY_STRUCT.pack(*self)

    @classmethod
    def decode(cls, key: bytes) -> "BlockKey":
        return cls(*_KEY_STRUCT.unpack(key))

    def select(self, postings: np.ndarray) -> np.ndarray:
        """Return those of the postings that are in the block's partitions."""
        parts = postings >> PARTITION_SHIFT
        return postings[(parts >= self.low) & (parts < self.high)]


@dataclass(frozen=True, eq=False)
class Postings:
    """The inverted file, as views of the memory map. It is valid only while its snapshot is open.

    Block `i` is `lengths[i]` sorted words at the address `starts[i]`, and `blocks[i]` is a view of them. Its
    partitions are those in `range(lows[i], highs[i])`. One of its postings belongs to the image
    `first_ids[i] + (posting & 4095)`, which may have been removed. All of those are int64 arrays. A block's
    item in `checksums` stays the same for as long as the block is unchanged.
    """

    blocks: list[np.ndarray]
    checksums: list[bytes]
    starts: np.ndarray
    lengths: np.ndarray
    first_ids: np.ndarray
    lows: np.ndarray
    highs: np.ndarray


def read_postings(tables: Tables, verified: Verified) -> Postings:
    found = read_blocks(tables, Table.POSTINGS, verified)
    keys = np.frombuffer(b"".join(found.keys), _KEY_DTYPE)
    return Postings(
        blocks=found.arrays,
        checksums=found.checksums,
        starts=found.addresses,
        lengths=found.lengths,
        first_ids=keys["first_id"].astype(np.int64),
        lows=keys["low"].astype(np.int64),
        highs=keys["high"].astype(np.int64),
    )


def terms_of(keypoints: Keypoints) -> np.ndarray:
    """Return an image's distinct terms, sorted."""
    terms = np.sort(keypoints.terms & ~OFFSET_MASK)
    return np.delete(terms, np.flatnonzero(terms[1:] == terms[:-1]))


def add_postings(tables: Tables, new_ids: range, terms: Mapping[int, np.ndarray]) -> None:
    """Bring the table up to date with one change, whose keypoints are already written.

    `new_ids` are the ids that the change assigned, and `terms` has the terms of those that are to be posted.
    """
    editor = _BlockEditor(tables)
    editor.unwritten = {BlockKey(image_id, 1, 0, PARTITIONS): block for image_id, block in terms.items()}
    if merges := (new_ids.stop - 1) // _ADDS_PER_MERGE - (new_ids.start - 1) // _ADDS_PER_MERGE:
        keys = {
            *editor.stored(_first_id_of(max(new_ids.start - _UNMERGED_IDS, 1), MAX_SPAN), new_ids.stop),
            *editor.unwritten,
        }
        for target, width, sources in islice(_due_merges(keys, new_ids.stop - 1), merges):
            keys.difference_update(sources)
            keys.update(editor.merge(target, width, sources))
    editor.write()


def drop_postings(tables: Tables, removed: Iterable[int]) -> None:
    """Delete the postings of these ids, by rewriting each block that may hold any."""
    editor, ids = _BlockEditor(tables), np.fromiter(removed, np.int64)
    spans = 1, *(tier.span for tier in _TIERS)
    for first_id in sorted({_first_id_of(image_id, span) for image_id in ids.tolist() for span in spans}):
        for key in list(editor.stored(first_id, first_id + 1)):
            dead = np.zeros(MAX_SPAN, bool)
            dead[ids[(ids >= first_id) & (ids < first_id + min(key.span, MAX_SPAN))] - first_id] = True
            if dead.any():
                postings = editor.take(key)
                editor.unwritten[key] = postings[~dead[postings & OFFSET_MASK]]
                editor.write()


def _first_id_of(image_id: int, span: int) -> int:
    """Return the first id of the range of `span` ids that holds `image_id`. Ids start at 1."""
    return image_id - (image_id - 1) % span


def _due_merges(keys: set[BlockKey], last_id: int) -> Iterator[tuple[BlockKey, int, list[BlockKey]]]:
    """Yield the merges that are due, lowest tier first, each as a target range, its width, and its sources.

    The caller must do each merge, and update `keys`, before it asks for the next.
    """
    for below, tier in pairwise([_Tier(1, PARTITIONS), *_TIERS]):
        groups: dict[BlockKey, list[BlockKey]] = defaultdict(list)
        for key in keys if last_id >= tier.start else ():
            first_id = _first_id_of(key.first_id, tier.span)
            if key.span == below.span and first_id + tier.span - 1 <= last_id:
                groups[BlockKey(first_id, tier.span, key.low, key.high)].append(key)
        for target in sorted(groups):
            yield target, tier.width, groups[target]


class _BlockEditor:
    """Merges blocks. A new block is kept in `unwritten` for as long as it may be merged again."""

    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        self.unwritten: dict[BlockKey, np.ndarray] = {}

    def merge(self, target: BlockKey, width: int, sources: list[BlockKey]) -> list[BlockKey]:
        """Replace the `sources`, which fill `target`, by blocks of `width` partitions. Return their keys."""
        shifted = [self.take(key) + np.uint64(key.first_id - target.first_id) for key in sources]
        postings = np.sort(np.concatenate(shifted))
        made = [target._replace(low=low, high=low + width) for low in range(target.low, target.high, width)]
        self.unwritten.update((key, key.select(postings)) for key in made)
        return made

    def write(self) -> None:
        for key, postings in sorted(self.unwritten.items()):
            if len(postings):
                self._tables.put(Table.POSTINGS, key.encode(), postings.astype(UINT64, copy=False).tobytes())
        self.unwritten.clear()

    def stored(self, start: int, stop: int) -> Iterator[BlockKey]:
        """Yield the keys of the written blocks whose first id is in `range(start, stop)`."""
        for key in self._tables.cursor(Table.POSTINGS).walk(id_key(start), id_key(stop)):
            if len(key) != _KEY_STRUCT.size:
                raise self._tables.damage_error(Table.POSTINGS, key, "has a malformed key")
            yield BlockKey.decode(key)

    def take(self, key: BlockKey) -> np.ndarray:
        """Remove a block and return its postings. A damaged block is rebuilt, so that it blocks no add."""
        if key in self.unwritten:
            return self.unwritten.pop(key)
        try:
            postings = np.frombuffer(bytes(self._tables.get(Table.POSTINGS, key.encode())), UINT64)
        except DamagedIndexError:
            postings = self._from_keypoints(key)
        self._tables.delete(Table.POSTINGS, key.encode())
        return postings

    def _from_keypoints(self, key: BlockKey) -> np.ndarray:
        postings = [np.empty(0, UINT64)]
        for offset in range(min(key.span, MAX_SPAN)):
            with suppress(DamagedIndexError):
                if payload := self._tables.find(Table.KEYPOINTS, id_key(key.first_id + offset)):
                    postings.append(key.select(terms_of(Keypoints.decode(payload))) | np.uint64(offset))
        return np.sort(np.concatenate(postings))
