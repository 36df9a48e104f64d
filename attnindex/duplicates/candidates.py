"""Candidate pairs: the images that share many keypoint signatures, found by the sorted-neighbourhood method.

Signatures at a small Hamming distance mostly start with the same bits, so sorting brings them together, and
each need only be compared with the next few. The work then grows about linearly with the number of images,
whereas a vote for each image would read ever longer lists of the inverted file.
"""

from collections.abc import Sequence

import numpy as np

from attnindex.vision.keypoints.signatures import MIRRORED_BITS

SIGNATURES_PER_IMAGE = 120  # Only the strongest are used. The others add time, and find no more copies.
NEIGHBOURHOOD = 3  # A signature is compared with this many after it. Larger groups join through members.
BIT_ROTATIONS = 0, 22, 42  # Each sort starts at another of the 64 bits, since any one bit may differ.
MAX_HAMMING_DISTANCE = 10  # Signatures that differ in more bits do not match.
MIN_MATCHES = 4  # Two images with fewer matching signatures are not a candidate pair.
MAX_PARTNERS = 6  # A pair must be among this many best of one of its images, which bounds the comparisons.


def candidate_pairs(signatures: Sequence[np.ndarray]) -> list[tuple[int, int]]:
    """Return pairs of positions in `signatures`, which has an array for each image, most matches first."""
    count = len(signatures)
    flat = np.concatenate([np.empty(0, np.uint64), *signatures])
    owners = np.repeat(np.arange(count, dtype=np.int32), list(map(len, signatures)))
    matches = [np.empty(0, np.int64)]  # Each is packed as lower image * count + higher image.
    keys = flat & ~MIRRORED_BITS  # Mirroring a picture leaves these bits unchanged.
    for rotation in BIT_ROTATIONS:
        order = np.argsort(keys << np.uint64(rotation) | keys >> np.uint64(-rotation % 64), kind="stable")
        ordered, images = flat[order], owners[order]
        for step in range(1, NEIGHBOURHOOD + 1):
            differing = ordered[step:] ^ ordered[:-step]
            distances = np.minimum(np.bitwise_count(differing), np.bitwise_count(differing ^ MIRRORED_BITS))
            at = np.flatnonzero((distances <= MAX_HAMMING_DISTANCE) & (images[step:] != images[:-step]))
            a, b = images[at].astype(np.int64), images[at + step]
            matches.append(np.minimum(a, b) * count + np.maximum(a, b))
    packed_pairs, match_counts = np.unique(np.concatenate(matches), return_counts=True)
    enough = match_counts >= MIN_MATCHES
    ranked = packed_pairs[enough][np.argsort(-match_counts[enough], kind="stable")]
    pairs = np.column_stack(np.divmod(ranked, max(count, 1)))
    return pairs[(_occurrences_before(pairs.ravel()).reshape(-1, 2) < MAX_PARTNERS).any(axis=1)].tolist()


def _occurrences_before(values: np.ndarray) -> np.ndarray:
    """Return, for each element, how many earlier elements have the same value."""
    order, counts = np.argsort(values, kind="stable"), np.empty(len(values), np.int64)
    counts[order] = np.arange(len(values)) - np.searchsorted(values[order], values[order])
    return counts
