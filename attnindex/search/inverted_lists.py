"""Reading the inverted file: the postings that are nearest to a query's signatures.

A word's list lies in one block of each segment. When a process first meets a block, it makes a directory of
where each word begins, so that no list has to be searched for. Directories follow from the blocks, and are
not stored.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from attnindex.jit import (
    Array1,
    Array2,
    Out1,
    Out2,
    helper,
    i64,
    kernel,
    load_word,
    popcount,
    prefetch,
    u8,
    u32,
    u64,
)
from attnindex.store import Snapshot
from attnindex.store.postings import GEOMETRY_BITS, LocatedSegment, Segment
from attnindex.vision.keypoints.record import TERM_MASK
from attnindex.vision.keypoints.signatures import WORD_BITS

MAX_HAMMING_DISTANCE = 10  # A posting that differs in more of a term's 52 bits is no match.
PREFETCH_DISTANCE = 6  # The span this far ahead of the one that is read is prefetched.
PREFETCH_BYTES = 2048  # The processor prefetches the rest of a longer span by itself.

# A match is packed as query keypoint, image id, the posting's geometry and Hamming distance, highest first.
KEYPOINT_SHIFT = 48
IMAGE_SHIFT = 16
GEOMETRY_SHIFT = 8
DISTANCE_MASK = 2**GEOMETRY_SHIFT - 1

WORD_SHIFT = u64(64 - WORD_BITS)

# The columns of `InvertedLists.rows`. The first two are the addresses of the segment's arrays.
_STARTS = 0
_DIRECTORY = 1
_FIRST_ID = 2
_LEVEL = 3
_PARTITION_BITS = 4

# The columns of a span, which is the part of one probe's list that lies in one segment.
_START = 0
_LENGTH = 1
_PROBE = 2
_SEGMENT = 3


class Probes(NamedTuple):
    """The lists that a query reads, in the order of its keypoints.

    Attributes
    ----------
    keys
        The signature of the query keypoint, with the list's word in place of its own.
    flipped, keypoints
        The Hamming distance between those two words, and that keypoint's number.
    """

    keys: np.ndarray
    flipped: np.ndarray
    keypoints: np.ndarray


class Directory(NamedTuple):
    """Where each word begins in a segment's blocks, with a row for each block and a last column for its end.

    `checksums` are those of the blocks that it was made from, if they are stored.
    """

    offsets: np.ndarray
    checksums: np.ndarray | None

    @classmethod
    def of(cls, located: LocatedSegment, earlier: "Directory | None" = None) -> "Directory":
        """Return a segment's directory. Rows are taken from an `earlier` one where the block is the same."""
        segment = located.segment
        if earlier is None or earlier.checksums is None or located.checksums is None:
            offsets = np.zeros((segment.partitions, (2**WORD_BITS >> segment.partition_bits) + 1), u32)
            changed = np.flatnonzero(located.lengths)
        elif len(changed := np.flatnonzero(located.checksums != earlier.checksums)):
            offsets = earlier.offsets.copy()  # Another thread may still be reading the earlier commit.
        else:
            return earlier
        _fill_directory(located.starts, located.lengths, changed, segment.partition_bits, offsets)
        return cls(offsets, located.checksums)


class InvertedLists:
    """Segments of postings with their directories. It is valid only while their snapshot is open."""

    def __init__(self, segments: Sequence[LocatedSegment], directories: Sequence[Directory]) -> None:
        self.segments, self.directories = segments, directories  # The addresses in `rows` point into these.
        rows = [
            (starts.ctypes.data, offsets.ctypes.data, each.ids.start, each.level, each.partition_bits)
            for (each, starts, *_), (offsets, _) in zip(segments, directories, strict=True)
        ]
        self.rows = np.array(rows, i64).reshape(-1, _PARTITION_BITS + 1)

    @classmethod
    def of(cls, snapshot: Snapshot) -> "InvertedLists":
        segments = snapshot.postings
        earlier: Mapping[Segment, Directory] = snapshot.cache.get("directories", (None, {}))[1]
        directories = snapshot.derived(
            "directories",
            lambda: {each.segment: Directory.of(each, earlier.get(each.segment)) for each in segments},
        )
        return cls(segments, list(directories.values()))

    def lengths(self) -> np.ndarray:
        """Return the number of postings of each word."""
        return sum((np.diff(each.offsets).ravel() for each in self.directories), np.zeros(2**WORD_BITS, u32))

    def nearest(self, probes: Probes, voting: np.ndarray, count: int, room: int) -> Iterator[np.ndarray]:
        """Yield each keypoint's `count` nearest postings with their ties, in the order of the keypoints.

        Only those of the images that have a 1 in `voting` count. A batch ends after the keypoint that brings
        it to `room` matches.
        """
        spans, longest = _find_spans(self.rows, probes.keys, probes.keypoints)
        done = 0
        while done < len(spans):
            found = np.empty(room + longest, i64)
            done, length = _matches(self.rows, spans, done, *probes, voting, count, room, found)
            yield found[:length]


@kernel
def _fill_directory(
    starts: Array1[i64], lengths: Array1[i64], partitions: Array1[i64], partition_bits: int, out: Out2[u32]
) -> None:
    """Write the rows of these partitions. They ascend within the block, even if a posting is out of order."""
    shift = WORD_SHIFT + u64(partition_bits)
    for partition in partitions:
        row, start, length = out[partition], starts[partition], lengths[partition]
        for word in range(len(row)):
            row[word] = length
        for at in range(length - 1, -1, -1):  # Backwards, so that a word's first posting is written last.
            row[load_word(start, at) >> shift] = at
        for word in range(len(row) - 2, -1, -1):
            row[word] = min(row[word], row[word + 1])


@kernel
def _find_spans(segments: Array2[i64], keys: Array1[u64], keypoints: Array1[i64]) -> tuple[Array2[i64], int]:
    """Return the spans that are not empty, and the most postings that those of one keypoint hold.

    All are looked up before any is read, so that the waits for memory overlap.
    """
    spans, count = np.empty((len(keys) * len(segments), 4), i64), u64(0)
    longest = postings = 0
    for probe in range(len(keys)):
        word = i64(keys[probe] >> WORD_SHIFT)
        postings *= keypoints[probe] == keypoints[max(probe - 1, 0)]
        for segment in range(len(segments)):
            partition = word >> WORD_BITS - segments[segment, _PARTITION_BITS]
            # This holds the word's offset, and above it the next word's.
            both = load_word(segments[segment, _DIRECTORY] + 4 * (word + partition), 0)
            begin, end = i64(both & u64(0xFFFF_FFFF)), i64(both >> u64(32))
            spans[count, _START] = i64(load_word(segments[segment, _STARTS], partition)) + 8 * begin
            spans[count, _LENGTH], spans[count, _PROBE], spans[count, _SEGMENT] = end - begin, probe, segment
            count += u64(end > begin)
            postings += int(end - begin)
        longest = max(longest, postings)
    return spans[:count], longest


@kernel
def _matches(
    segments: Array2[i64],
    spans: Array2[i64],
    at: int,
    keys: Array1[u64],
    flipped: Array1[u8],
    keypoints: Array1[i64],
    voting: Array1[u8],
    wanted: int,
    room: int,
    found: Out1[i64],
) -> tuple[int, int]:
    """Write the matches of the spans from `at` on. Return the next span, and the number of matches.

    A keypoint's limit on the distance falls as soon as the `wanted` number of its matches are nearer. So it
    ends the same in any order of reading, and most postings fail one test.
    """
    count, by_distance = u64(0), np.empty(MAX_HAMMING_DISTANCE + 1, i64)
    while at < len(spans) and count < room:
        keypoint, first, limit, within = keypoints[spans[at, _PROBE]], count, MAX_HAMMING_DISTANCE, 0
        for distance in range(len(by_distance)):
            by_distance[distance] = 0
        while at < len(spans) and keypoints[spans[at, _PROBE]] == keypoint:
            ahead = min(at + PREFETCH_DISTANCE, len(spans) - 1)
            for offset in range(0, min(8 * spans[ahead, _LENGTH] + 56, PREFETCH_BYTES), 64):
                prefetch(spans[ahead, _START] + offset)
            probe, segment = u64(spans[at, _PROBE]), u64(spans[at, _SEGMENT])
            key = (keys[probe] & TERM_MASK) << u64(segments[segment, _PARTITION_BITS])
            term_shift, flips = u64(segments[segment, _LEVEL] + GEOMETRY_BITS), int(i64(flipped[probe]))
            end = _keep_near(
                spans[at, _START], spans[at, _LENGTH], key, term_shift, limit - flips, found, count
            )
            base = keypoint << KEYPOINT_SHIFT | segments[segment, _FIRST_ID] << IMAGE_SHIFT
            for near in range(count, end):
                difference = u64(found[near])
                rest = i64(difference & (u64(1) << term_shift) - u64(1))
                image = u64(segments[segment, _FIRST_ID] + (rest >> GEOMETRY_BITS))
                if image < len(voting) and voting[image]:  # A damaged file may hold any id.
                    distance = int(i64(popcount(difference >> term_shift))) + flips
                    found[count] = base + (rest << GEOMETRY_SHIFT) + distance
                    by_distance[u64(distance)] += 1
                    count, within = count + u64(1), within + 1
            while within - by_distance[limit] >= wanted:
                within, limit = within - by_distance[limit], limit - 1
            at += 1
        end, count = count, first
        for near in range(first, end):
            found[count] = found[near]
            count += u64(found[near] & DISTANCE_MASK <= limit)
    return at, int(i64(count))


@helper
def _keep_near(
    start: int, length: int, key: u64, term_shift: u64, limit: int, out: Out1[i64], at: u64
) -> u64:
    """Write `posting ^ key` from `at` on, for the postings within `limit` bits of `key`. Return the end.

    The loop has no branch, since whether a posting is near cannot be predicted.
    """
    term = ~((u64(1) << term_shift) - u64(1))
    for position in range(length):
        difference = load_word(start, position) ^ key
        out[at] = difference
        at += u64(i64(popcount(difference & term)) <= limit)
    return at
