"""The inverted file: which images have which keypoint terms.

A posting is one word, `term | (id - first_id)`. The table holds sorted blocks of them, each for a range of
ids and a range of parts, where a term's part is its top four bits. A new image gets a block of its own,
and blocks are merged into larger ones as their range of ids fills, as in a log-structured merge tree. The
large merges are done one part at a time over later adds, so no commit writes much or frees many pages.

A commit that removes images rewrites the blocks that hold their terms. Until then, and in a file of format 2,
readers meet dead postings, which they skip.
"""

import struct
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from attnindex.errors import DamagedIndexError
from attnindex.store.blocks import UINT64, Verified, read_blocks
from attnindex.store.tables import Table, Tables, id_key
from attnindex.vision.keypoints.values import Keypoints

PARTS = 16
PART_SHIFT = np.uint64(60)
MAX_SPAN = 4096  # The ids that the low 12 bits of a posting can tell apart.
OFFSET_MASK = np.uint64(MAX_SPAN - 1)

_KEY = struct.Struct(">QHBB")
_KEY_DTYPE = np.dtype([("first_id", ">u8"), ("span", ">u2"), ("low", "u1"), ("high", "u1")])


class _Tier(NamedTuple):
    """Blocks of `span` ids and `width` parts. The first is made `delay` adds after its range is full."""

    span: int
    width: int
    delay: int = 0
    start: int = 0

    def clock(self, image_id: int) -> int:
        """Return the id up to which merges are due when `image_id` is the next to be given out.

        The pages that a merge frees stay unused for a commit or two, which would swell a small file. So none
        is due before the id `start`, and the clock then runs a third faster until it has caught up.
        """
        return min(image_id, (image_id - self.start) * 4 // 3)


# With 250 terms an image, a block is 2 KB in the first tier, 32 KB in the next three and 512 KB in the
# last. The delays keep the merges of different tiers out of the same commit.
_TIERS = (
    _Tier(span=1, width=16),
    _Tier(span=16, width=16),
    _Tier(span=64, width=4, delay=4, start=768),
    _Tier(span=256, width=1, delay=40, start=3072),
    _Tier(span=MAX_SPAN, width=1, delay=136, start=3072),
)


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
    `first_ids[i] + (posting & 4095)`, which may have been removed. All but `blocks` are int64 arrays.
    """

    blocks: list[np.ndarray]
    starts: np.ndarray
    lengths: np.ndarray
    first_ids: np.ndarray
    lows: np.ndarray
    highs: np.ndarray


def read_postings(tables: Tables, verified: Verified) -> Postings:
    keys, arrays, starts, lengths = read_blocks(tables, Table.POSTINGS, verified)
    places = np.frombuffer(b"".join(keys), _KEY_DTYPE)
    first_ids, lows, highs = (places[name].astype(np.int64) for name in ("first_id", "low", "high"))
    return Postings(arrays, starts, lengths, first_ids, lows, highs)


def no_postings() -> Postings:
    return Postings([], *np.empty((5, 0), np.int64))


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
    for source, tier in pairwise(_TIERS):
        for place in _due_merges(source, tier, new_ids):
            editor.merge(place, source.span, tier.width)
    editor.write()


def drop_postings(tables: Tables, removed: Iterable[int]) -> None:
    """Rewrite each block that may have postings of these ids without them."""
    editor, ids = _Editor(tables), np.fromiter(removed, np.int64)
    for first_id in sorted({_first_of(image_id, tier.span) for image_id in ids.tolist() for tier in _TIERS}):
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


def _due_merges(source: _Tier, tier: _Tier, new_ids: range) -> Iterator[Place]:
    """Yield the places whose blocks of the tier `source` are to become blocks of `tier` now."""
    due = range(tier.clock(new_ids.start), tier.clock(new_ids.stop))
    earliest = max(_first_of(due.start, tier.span) - 2 * tier.span, 1)
    for first_id in range(earliest, new_ids.stop - tier.span + 1, tier.span):
        # A range that this change has filled by itself is merged at once, which saves writing it twice.
        bulk = tier.span < MAX_SPAN and first_id >= new_ids.start
        for low in range(0, PARTS, source.width):
            if bulk or first_id + tier.span - 1 + tier.delay + low * tier.span // PARTS in due:
                yield Place(first_id, tier.span, low, low + source.width)


class _Editor:
    """Merges blocks. New ones stay in `unwritten` for as long as they may be merged again."""

    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        self.unwritten: dict[Place, np.ndarray] = {}

    def merge(self, target: Place, source_span: int, width: int) -> None:
        """Replace the blocks of up to `source_span` ids inside `target` by blocks of `width` parts."""
        stop = target.first_id + target.span
        sources = [
            place
            for place in [*self.stored(target.first_id, stop), *self.unwritten]
            if target.first_id <= place.first_id < stop
            and place.span <= source_span
            and target.low <= place.low < place.high <= target.high
        ]
        if sources:
            shifted = [self.take(place) + np.uint64(place.first_id - target.first_id) for place in sources]
            postings = np.sort(np.concatenate(shifted))
            for low in range(target.low, target.high, width):
                place = target._replace(low=low, high=low + width)
                self.unwritten[place] = place.select(postings)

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
