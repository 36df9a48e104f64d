"""Reading the inverted file: the postings that are nearest to a query's signatures.

Each block of postings is sorted by word. When a process first meets a block, it makes a directory of where
each word begins, so that no list has to be searched for. The file is then read block by block, with the
query's words in order, so the processor can fetch the lists ahead. Directories follow from the blocks, and
are not stored: every format has them.
"""

from typing import NamedTuple

import numpy as np

from attnindex.jit import (
    Array1,
    Array2,
    Out1,
    Out2,
    helper,
    i32,
    i64,
    kernel,
    load_word,
    popcount,
    prefetch,
    u8,
    u16,
    u64,
)
from attnindex.store import Snapshot
from attnindex.store.postings import OFFSET_BITS, OFFSET_MASK, PARTITION_BITS, PARTITION_SHIFT, PARTITIONS
from attnindex.vision.keypoints.signatures import WORD_BITS

POSTINGS_PER_SLOT = 4  # A small block's directory has fewer slots than words: one for this many postings.
PREFETCH_DISTANCE = 6  # The list this far ahead of the one that is read is prefetched,
PREFETCH_LINES = 4  # for this many cache lines.
LISTS_PER_BATCH = 512  # This many are looked up in the directories before any is read, so the waits overlap.
MAX_HAMMING_DISTANCE = 10  # A posting that differs in more of a term's 52 bits is no match.

# A match is packed as query keypoint, image id and Hamming distance, from the highest bits down.
KEYPOINT_SHIFT = 48
IMAGE_SHIFT = 8
DISTANCE_MASK = 2**IMAGE_SHIFT - 1

# The columns of `blocks`. A slot is a word less the block's first, without its last `SHIFT` bits. The
# directory gives each slot's first posting in `UNIT`s, so that it fits 16 bits however long the block is.
START = 0
LENGTH = 1
FIRST_ID = 2
LOW = 3
HIGH = 4
DIRECTORY = 5
SHIFT = 6
UNIT = 7
_PROBE = 3  # A span is one list in one block: the first three of those columns, and its probe.

WORD_SHIFT = u64(64 - WORD_BITS)
_PART_WORDS = 2 ** (WORD_BITS - PARTITION_BITS)


class Probes(NamedTuple):
    """The lists that a query reads, in the order of their words.

    Attributes
    ----------
    keys
        The signature of the query keypoint, with the list's word in place of its own.
    flipped, askers
        The Hamming distance between those two words, and that keypoint's number.
    """

    keys: np.ndarray
    flipped: np.ndarray
    keypoints: np.ndarray

    def where(self, kept: np.ndarray) -> "Probes":
        return Probes(*(column[kept] for column in self))


class InvertedLists(NamedTuple):
    """A row for each block of postings, and the directories whose addresses those hold."""

    blocks: np.ndarray
    directories: dict[bytes, np.ndarray]

    @classmethod
    def of(cls, snapshot: Snapshot) -> "InvertedLists":
        """Return the lists of a snapshot. Only the blocks that have changed get new directories."""
        _, earlier = snapshot.cache.get("lists", (None, None))
        return snapshot.derived("lists", lambda: cls._read(snapshot, earlier.directories if earlier else {}))

    @classmethod
    def _read(cls, snapshot: Snapshot, known: dict[bytes, np.ndarray]) -> "InvertedLists":
        postings = snapshot.postings
        lows = postings.lows.clip(
            max=PARTITIONS - 1
        )  # Kernels check no index, and a file may come from anyone.
        highs = postings.highs.clip(lows + 1, PARTITIONS)
        words = (highs - lows) * _PART_WORDS
        shifts = np.log2(words * POSTINGS_PER_SLOT / postings.lengths.clip(1)).clip(0, 10).astype(i64)
        units, directories = postings.lengths // 2**16 + 1, dict[bytes, np.ndarray]()
        for at, name in enumerate(postings.checksums):
            if (directory := known.get(name)) is None:
                first, slots = int(lows[at]) * _PART_WORDS, int(words[at] >> shifts[at])
                directory = _directory(postings.blocks[at], first, slots, int(shifts[at]), int(units[at]))
            directories[name] = directory
        addresses = [directories[name].ctypes.data for name in postings.checksums]
        places = postings.starts, postings.lengths, postings.first_ids, lows, highs
        return cls(np.column_stack([*places, np.array(addresses, i64), shifts, units]), directories)

    def nearest(self, probes: Probes, voting: np.ndarray, count: int, room: int) -> np.ndarray | None:
        """Return each keypoint's `count` nearest postings, with their ties, keypoint by keypoint.

        Only those of the images that have a 1 in `voting` count. Returns None if `room` may not hold them.
        """
        ends = np.searchsorted(probes.keys >> PARTITION_SHIFT, np.arange(PARTITIONS + 1, dtype=u64))
        keypoints = int(probes.keypoints.max(initial=0)) + 1
        found, limits = np.empty(room, i64), np.full(keypoints, MAX_HAMMING_DISTANCE, i32)
        length = _matches(self.blocks, ends, *probes, voting, count, limits, found)
        return _group_by_keypoint(found[:length], limits) if length >= 0 else None


@kernel
def _directory(block: Array1[u64], first_word: int, slots: int, shift: int, unit: int) -> Array1[u16]:
    """Return where each slot begins, in `unit`s, and then the end. Padding lets `load_word` read any two."""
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
    keypoints: Array1[i64],
    voting: Array1[u8],
    wanted: int,
    limits: Out1[i32],
    found: Out1[i64],
) -> int:
    """Write the matches within their keypoints' `limits`, and return their number, or -1 if they do not fit.

    A limit falls as soon as the `wanted` number of matches are nearer. So it ends the same in any order of
    reading, and most postings fail one test. The probes of part p are those from `ends[p]` to `ends[p + 1]`.
    """
    count, block, spans = u64(0), 0, np.zeros((LISTS_PER_BATCH + len(keys) + PREFETCH_DISTANCE, 4), i64)
    by_bits, within = np.zeros((len(limits), MAX_HAMMING_DISTANCE + 1), i32), np.zeros(len(limits), i32)
    while block < len(blocks):
        block, lists = _find_spans(blocks, block, ends, keys, spans)
        for at in range(lists):
            for line in range(PREFETCH_LINES):
                prefetch(spans[at + PREFETCH_DISTANCE, START] + 64 * line)
            start, length, probe = spans[at, START], spans[at, LENGTH], u64(spans[at, _PROBE])
            if count + u64(length) > len(found):
                return -1
            key, keypoint = keys[probe], u64(keypoints[probe])
            allowed = i64(limits[keypoint]) - i64(flipped[probe])
            for position in range(length):
                difference = load_word(start, position) ^ key
                if i64(popcount(difference >> u64(OFFSET_BITS))) > allowed:
                    continue
                image = u64(spans[at, FIRST_ID]) + ((difference ^ key) & OFFSET_MASK)
                # A slot may hold other words too, and a damaged file any id.
                if difference >> WORD_SHIFT or image >= len(voting) or not voting[image]:
                    continue
                bits = popcount(difference >> u64(OFFSET_BITS)) + u64(flipped[probe])
                found[count] = keypoint << u64(KEYPOINT_SHIFT) | image << u64(IMAGE_SHIFT) | bits
                count += u64(1)
                by_bits[keypoint, bits] += 1
                within[keypoint] += 1
                while within[keypoint] - by_bits[keypoint, u64(limits[keypoint])] >= wanted:
                    within[keypoint] -= by_bits[keypoint, u64(limits[keypoint])]
                    limits[keypoint] -= 1
                    allowed -= 1
    return int(i64(count))


@helper
def _find_spans(
    blocks: Array2[i64], at: int, ends: Array1[i64], keys: Array1[u64], spans: Out2[i64]
) -> tuple[int, int]:
    """Write a row of `spans` for each list that is not empty, from block `at` on, until a batch is full.

    Returns the next block, and the number of rows.
    """
    count = u64(0)
    while at < len(blocks) and count < LISTS_PER_BATCH:
        start, length, first_id = blocks[at, START], blocks[at, LENGTH], blocks[at, FIRST_ID]
        directory, shift, unit = blocks[at, DIRECTORY], blocks[at, SHIFT], blocks[at, UNIT]
        first_word = blocks[at, LOW] * _PART_WORDS
        for probe in range(u64(ends[blocks[at, LOW]]), u64(ends[blocks[at, HIGH]])):
            # This holds the slot's start, and above it the next slot's.
            both = i64(load_word(directory + 2 * (i64(keys[probe] >> WORD_SHIFT) - first_word >> shift), 0))
            begin, end = (both & 0xFFFF) * unit, min((both >> 16 & 0xFFFF) * unit + unit - 1, length)
            spans[count, START], spans[count, LENGTH] = start + 8 * begin, end - begin
            spans[count, FIRST_ID], spans[count, _PROBE] = first_id, probe
            count += u64(end > begin)
        at += 1
    return at, int(i64(count))


@kernel
def _group_by_keypoint(matches: Array1[i64], limits: Array1[i32]) -> Array1[i64]:
    """Return the matches that are within their keypoints' last limits, in the order of the keypoints."""
    starts = np.zeros(len(limits) + 1, u64)
    for match in matches:
        keypoint = u64(match >> KEYPOINT_SHIFT)
        starts[keypoint + u64(1)] += u64(match & DISTANCE_MASK <= limits[keypoint])
    for at in range(len(limits)):
        starts[at + 1] += starts[at]
    kept = starts[len(limits)]
    out = np.empty(kept + u64(1), i64)  # The others are written to its last place, which needs no branch.
    for match in matches:
        keypoint = u64(match >> KEYPOINT_SHIFT)
        keep = match & DISTANCE_MASK <= limits[keypoint]
        out[starts[keypoint] if keep else kept] = match
        starts[keypoint] += u64(keep)
    return out[:kept]
