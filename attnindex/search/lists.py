"""Reading the inverted file: the postings that are close to a query's signatures.

Each block of postings is sorted by word. When a process first meets a block, it makes a directory of where
each word begins, so that no list has to be searched for. The file is then read block by block, with the
query's words in order, so the processor can fetch the lists ahead. Directories follow from the blocks, and
are not stored: every format has them.
"""

from typing import NamedTuple

import numpy as np

from attnindex.jit import Array1, Array2, Out1, i64, kernel, popcount, prefetch, u8, u16, u64, word
from attnindex.search.derived import derived
from attnindex.store import Snapshot
from attnindex.store.postings import OFFSET_BITS, OFFSET_MASK, PART_BITS, PART_SHIFT, PARTS
from attnindex.vision.keypoints.signatures import WORD_BITS

PER_SLOT = 4  # A small block's directory has fewer slots than words: about one for so many postings.
AHEAD = 6  # Lists between the one that is fetched and the one that is read.
IMAGE_SHIFT, ASKER_SHIFT = 8, 48  # A match is its asker, above its image, above the bits that differ.

# The columns of `blocks`. A slot is a word less the block's first, without its last `SHIFT` bits. The
# directory gives each slot's first posting in `UNIT`s, so that it fits 16 bits however long the block is.
START, LENGTH, FIRST_ID, LOW, HIGH, DIRECTORY, SHIFT, UNIT = range(8)
WORD_SHIFT, _PART_WORDS = u64(64 - WORD_BITS), 2 ** (WORD_BITS - PART_BITS)
_LOW_16 = u64(0xFFFF)


class Probes(NamedTuple):
    """The lists that a query reads, in the order of their words.

    Attributes
    ----------
    keys
        The signature of the keypoint that asks, with the list's word in place of its own.
    flipped, askers
        In how many bits those two words differ, and that keypoint's number.
    """

    keys: np.ndarray
    flipped: np.ndarray
    askers: np.ndarray

    def where(self, kept: np.ndarray) -> "Probes":
        return Probes(*(column[kept] for column in self))


class Lists(NamedTuple):
    """A row for each block of postings, and the directories whose addresses those hold."""

    blocks: np.ndarray
    directories: dict[bytes, np.ndarray]

    @classmethod
    def of(cls, snapshot: Snapshot) -> "Lists":
        """Return the lists of a snapshot. Only the blocks that have changed get new directories."""
        _, earlier = snapshot.cache.get("lists", (None, None))
        return derived(snapshot, "lists", lambda: cls._read(snapshot, earlier.directories if earlier else {}))

    @classmethod
    def _read(cls, snapshot: Snapshot, known: dict[bytes, np.ndarray]) -> "Lists":
        postings = snapshot.postings
        lows = postings.lows.clip(max=PARTS - 1)  # Kernels check no index, and a file may come from anyone.
        highs = postings.highs.clip(lows + 1, PARTS)
        words = (highs - lows) * _PART_WORDS
        shifts = np.log2(words * PER_SLOT / postings.lengths.clip(1)).clip(0, 10).astype(i64)
        units, directories = postings.lengths // 2**16 + 1, dict[bytes, np.ndarray]()
        for at, name in enumerate(postings.checksums):
            if (directory := known.get(name)) is None:
                first, slots = int(lows[at]) * _PART_WORDS, int(words[at] >> shifts[at])
                directory = _directory(postings.blocks[at], first, slots, int(shifts[at]), int(units[at]))
            directories[name] = directory
        addresses = [directories[name].ctypes.data for name in postings.checksums]
        places = postings.starts, postings.lengths, postings.first_ids, lows, highs
        return cls(np.column_stack([*places, np.array(addresses, i64), shifts, units]), directories)

    def matches(self, probes: Probes, most_bits: int, most: int) -> np.ndarray | None:
        """Return the postings within `most_bits` of a probe's asker, or None if there may be over `most`."""
        ends = np.searchsorted(probes.keys >> PART_SHIFT, np.arange(PARTS + 1, dtype=u64))
        found = np.empty(most, i64)
        count = _matches(self.blocks, ends, probes.keys, probes.flipped, probes.askers, most_bits, found)
        return found[:count] if count >= 0 else None


@kernel
def _directory(block: Array1[u64], first_word: int, slots: int, shift: int, unit: int) -> Array1[u16]:
    """Return where each slot begins, in `unit`s, and then the end. Padding lets `word` read any two."""
    starts = np.empty(slots + 1, i64)
    for slot in range(slots + 1):
        starts[slot] = len(block)
    for at in range(len(block) - 1, -1, -1):  # Backwards, so that the first of a slot is written last.
        starts[min(u64((i64(block[at] >> WORD_SHIFT) - first_word) >> shift), u64(slots))] = at
    out, start = np.zeros(slots + 4, u16), len(block)
    for slot in range(slots, -1, -1):
        start = min(start, starts[slot])
        out[slot] = start // unit
    return out


@kernel
def _matches(
    blocks: Array2[i64],
    ends: Array1[i64],
    keys: Array1[u64],
    flipped: Array1[u8],
    askers: Array1[i64],
    most_bits: int,
    found: Out1[i64],
) -> int:
    """Write the matches, and return their number, or -1 if they do not fit.

    The probes of part p are those from `ends[p]` to `ends[p + 1]`.
    """
    count, spans = u64(0), np.zeros(len(keys) + AHEAD, u64)
    for at in range(len(blocks)):
        start, length, first_id = blocks[at, START], u64(blocks[at, LENGTH]), u64(blocks[at, FIRST_ID])
        directory, shift, unit = blocks[at, DIRECTORY], blocks[at, SHIFT], u64(blocks[at, UNIT])
        first_word = blocks[at, LOW] * _PART_WORDS
        probes = range(u64(ends[blocks[at, LOW]]), u64(ends[blocks[at, HIGH]]))
        for probe in probes:  # A span holds its slot's start, and above it the next slot's.
            spans[probe] = word(directory + 2 * (i64(keys[probe] >> WORD_SHIFT) - first_word >> shift), 0)
        for probe in probes:
            coming = start + 8 * i64(unit * (spans[probe + u64(AHEAD)] & _LOW_16))
            prefetch(coming)
            prefetch(coming + 64)
            prefetch(coming + 128)
            begin = (spans[probe] & _LOW_16) * unit
            end = max(min((spans[probe] >> u64(16) & _LOW_16) * unit + unit - u64(1), length), begin)
            if count + end - begin > len(found):
                return -1
            key, allowed = keys[probe], u64(most_bits - flipped[probe])
            known = (
                (u64(askers[probe]) << u64(ASKER_SHIFT))
                + (first_id << u64(IMAGE_SHIFT))
                + u64(flipped[probe])
            )
            for position in range(begin, end):
                difference = word(start, i64(position)) ^ key
                bits = popcount(difference >> u64(OFFSET_BITS))
                # A posting of another word counts as 64 bits away, which makes one branch of two.
                if max(bits, difference >> WORD_SHIFT << u64(6)) <= allowed:
                    found[count] = known + (((difference ^ key) & OFFSET_MASK) << u64(IMAGE_SHIFT)) + bits
                    count += u64(1)
    return int(i64(count))
