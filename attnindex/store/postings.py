"""The inverted file: which images have which keypoint terms.

A posting is one word, `term | (id - first_id)`. The table holds sorted blocks of them, each for a range of
ids and a range of parts, where a term's part is its top four bits. A new image gets a block of its own,
and blocks are merged into larger ones as their range of ids fills, as in a log-structured merge tree. Every
few adds do one merge, and large ones go a part at a time, so no commit writes much or frees many pages.

A commit that removes images rewrites the blocks that hold their terms. Until then, and in a file of format 2,
readers meet dead postings, which they skip.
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
from attnindex.vision.keypoints.values import Keypoints

PART_BITS, OFFSET_BITS = 4, 12  # A posting's top bits choose its part, and its low ones tell ids apart.
PARTS, MAX_SPAN = 2**PART_BITS, 2**OFFSET_BITS
PART_SHIFT, OFFSET_MASK = np.uint64(64 - PART_BITS), np.uint64(MAX_SPAN - 1)

_KEY = struct.Struct(">QHBB")
_KEY_DTYPE = np.dtype([("first_id", ">u8"), ("span", ">u2"), ("low", "u1"), ("high", "u1")])


class _Tier(NamedTuple):
    """Blocks of `span` ids and `width` parts.

    The pages that a merge frees stay unused for a commit or two, which would swell a small file. So an index
    has no such blocks until it has given out `start` ids.
    """

    span: int
    width: int
    start: int = 0


# With 240 terms an image, a new block is 2 KB, those of three tiers are 30 KB, and the largest 490 KB.
_TIERS = _Tier(16, 16), _Tier(64, 4, start=768), _Tier(256, 1, start=1536), _Tier(MAX_SPAN, 1, start=MAX_SPAN)
_EVERY = 8  # Adds between two merges. One in ten would just keep up.
_RECENT = 3 * MAX_SPAN  # Older ids than these have been merged in full, and are not looked at.


class Place(NamedTuple):
    """What a block covers: `span` ids from `first_id`, and the parts from `low` up to but not `high`."""

    first_id: int
    span: int
    low: int
    high: int

    @property
    def key(self) -> bytes:
        return _KEY.pack(*self)

    @classmethod
    def of(cls, key: bytes) -> "Place":
        return cls(*_KEY.unpack(key))

    def select(self, postings: np.ndarray) -> np.ndarray:
        parts = postings >> PART_SHIFT
        return postings[(parts >= self.low) & (parts < self.high)]


@dataclass(frozen=True, eq=False)
class Postings:
    """The inverted file, where it lies in the memory map. Valid only while its snapshot is open.

    Block `i` is `lengths[i]` sorted words at the address `starts[i]`, and `blocks[i]` is a view of them.
    Its terms have top four bits from `lows[i]` up to but not `highs[i]`. A posting belongs to the image
    `first_ids[i] + (posting & 4095)`, which may have been removed. Those are int64 arrays. A block keeps
    its entry in `checksums` for as long as it is unchanged.
    """

    blocks: list[np.ndarray]
    checksums: list[bytes]
    starts: np.ndarray
    lengths: np.ndarray
    first_ids: np.ndarray
    lows: np.ndarray
    highs: np.ndarray


def read_postings(tables: Tables, verified: Verified) -> Postings:
    keys, checksums, arrays, starts, lengths = read_blocks(tables, Table.POSTINGS, verified)
    places = np.frombuffer(b"".join(keys), _KEY_DTYPE)
    first_ids, lows, highs = (places[name].astype(np.int64) for name in ("first_id", "low", "high"))
    return Postings(arrays, checksums, starts, lengths, first_ids, lows, highs)


def no_postings() -> Postings:
    return Postings([], [], *np.empty((5, 0), np.int64))


def terms_of(keypoints: Keypoints) -> np.ndarray:
    """Return the terms under which an image is posted: sorted, and each once."""
    terms = np.sort(keypoints.terms & ~OFFSET_MASK)
    return np.delete(terms, np.flatnonzero(terms[1:] == terms[:-1]))


def add_postings(tables: Tables, new_ids: range, terms: Mapping[int, np.ndarray]) -> None:
    """Bring the table up to date with one change, whose keypoints are already written.

    `new_ids` are the ids that the change gave out, and `terms` has those of them that are to be posted.
    """
    editor = _Editor(tables)
    editor.unwritten = {Place(image_id, 1, 0, PARTS): block for image_id, block in terms.items()}
    if merges := (new_ids.stop - 1) // _EVERY - (new_ids.start - 1) // _EVERY:
        places = {
            *editor.stored(_first_of(max(new_ids.start - _RECENT, 1), MAX_SPAN), new_ids.stop),
            *editor.unwritten,
        }
        for target, width, sources in islice(_due_merges(places, new_ids.stop - 1), merges):
            places.difference_update(sources)
            places.update(editor.merge(target, width, sources))
    editor.write()


def drop_postings(tables: Tables, removed: Iterable[int]) -> None:
    """Rewrite each block that may have postings of these ids without them."""
    editor, ids = _Editor(tables), np.fromiter(removed, np.int64)
    spans = 1, *(tier.span for tier in _TIERS)
    for first_id in sorted({_first_of(image_id, span) for image_id in ids.tolist() for span in spans}):
        for place in editor.stored(first_id, first_id + 1):
            dead = np.zeros(MAX_SPAN, bool)
            dead[ids[(ids >= first_id) & (ids < first_id + min(place.span, MAX_SPAN))] - first_id] = True
            if dead.any():
                postings = editor.take(place)
                editor.unwritten[place] = postings[~dead[postings & OFFSET_MASK]]
                editor.write()


def _first_of(image_id: int, span: int) -> int:
    """Return the first id of the range of `span` ids that holds `image_id`. Ids start at 1."""
    return image_id - (image_id - 1) % span


def _due_merges(places: set[Place], last_id: int) -> Iterator[tuple[Place, int, list[Place]]]:
    """Yield the merges that are due, the lowest tier first: a place, its new blocks' width, and the old ones.

    The caller does each merge, and updates `places`, before it asks for the next.
    """
    for below, tier in pairwise([_Tier(1, PARTS), *_TIERS]):
        groups: dict[Place, list[Place]] = defaultdict(list)
        for place in places if last_id >= tier.start else ():
            first_id = _first_of(place.first_id, tier.span)
            if place.span == below.span and first_id + tier.span - 1 <= last_id:
                groups[Place(first_id, tier.span, place.low, place.high)].append(place)
        for target in sorted(groups):
            yield target, tier.width, groups[target]


class _Editor:
    """Merges blocks. New ones stay in `unwritten` for as long as they may be merged again."""

    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        self.unwritten: dict[Place, np.ndarray] = {}

    def merge(self, target: Place, width: int, sources: list[Place]) -> list[Place]:
        """Replace the `sources`, which fill `target`, by blocks of `width` parts; return their places."""
        shifted = [self.take(place) + np.uint64(place.first_id - target.first_id) for place in sources]
        postings = np.sort(np.concatenate(shifted))
        made = [target._replace(low=low, high=low + width) for low in range(target.low, target.high, width)]
        self.unwritten.update((place, place.select(postings)) for place in made)
        return made

    def write(self) -> None:
        for place, postings in sorted(self.unwritten.items()):
            if len(postings):
                self._tables.put(Table.POSTINGS, place.key, postings.astype(UINT64, copy=False).tobytes())
        self.unwritten.clear()

    def stored(self, start: int, stop: int) -> list[Place]:
        """Return the places of the written blocks whose first id is in this range."""
        cursor, places = self._tables.cursor(Table.POSTINGS), []
        found = cursor.set_range(id_key(start))
        while found and (key := cursor.key()) < id_key(stop):
            if len(key) != _KEY.size:
                raise self._tables.damaged(Table.POSTINGS, key, "has a malformed key")
            places.append(Place.of(key))
            found = cursor.next()
        return places

    def take(self, place: Place) -> np.ndarray:
        """Remove a block and return its postings. A damaged one is made again, so that it stops no add."""
        if place in self.unwritten:
            return self.unwritten.pop(place)
        try:
            postings = np.frombuffer(bytes(self._tables.get(Table.POSTINGS, place.key)), UINT64)
        except DamagedIndexError:
            postings = self._from_keypoints(place)
        self._tables.delete(Table.POSTINGS, place.key)
        return postings

    def _from_keypoints(self, place: Place) -> np.ndarray:
        postings = [np.empty(0, UINT64)]
        for offset in range(min(place.span, MAX_SPAN)):
            with suppress(DamagedIndexError):
                if payload := self._tables.find(Table.KEYPOINTS, id_key(place.first_id + offset)):
                    postings.append(place.select(terms_of(Keypoints.decode(payload))) | np.uint64(offset))
        return np.sort(np.concatenate(postings))
