"""The pairs of images that share many keypoint signatures, found by sorting all signatures at once.

Close signatures mostly start with the same bits, so sorting brings them together, and each need only be
compared with the next few. The work then grows as the images do, whereas votes read ever longer lists.
"""

from collections.abc import Sequence

import numpy as np

from attnindex.vision.keypoints.signatures import MIRRORED_BITS

SIGNATURES = 120  # Of each image, the strongest. The others add time, and find no more copies.
NEIGHBOURS = 3  # In each sorted order. A larger group is joined through its members.
TURNS = 0, 22, 42  # Each order starts at another of the 64 bits, since any one may differ.
MOST_BITS = 10  # Signatures that differ in more are no match.
LEAST_MATCHES, MOST_PARTNERS = 4, 6  # A pair needs this many, and must be among either image's best.


def likely_pairs(signatures: Sequence[np.ndarray]) -> list[tuple[int, int]]:
    """Return positions in `signatures`, which has an array for each image; the likeliest pair comes first."""
    count, words = len(signatures), np.concatenate([np.empty(0, np.uint64), *signatures])
    owners = np.repeat(np.arange(count, dtype=np.int32), list(map(len, signatures)))
    found = [np.empty(0, np.int64)]
    keys = words & ~MIRRORED_BITS  # These bits are the same in the mirror.
    for turn in TURNS:
        order = np.argsort(keys << np.uint64(turn) | keys >> np.uint64(-turn % 64), kind="stable")
        ours, images = words[order], owners[order]
        for step in range(1, NEIGHBOURS + 1):
            differing = ours[step:] ^ ours[:-step]
            bits = np.minimum(np.bitwise_count(differing), np.bitwise_count(differing ^ MIRRORED_BITS))
            at = np.flatnonzero((bits <= MOST_BITS) & (images[step:] != images[:-step]))
            a, b = images[at].astype(np.int64), images[at + step]
            found.append(np.minimum(a, b) * count + np.maximum(a, b))
    codes, matches = np.unique(np.concatenate(found), return_counts=True)
    enough = matches >= LEAST_MATCHES
    likeliest = codes[enough][np.argsort(-matches[enough], kind="stable")]
    pairs = np.column_stack(np.divmod(likeliest, max(count, 1)))
    return pairs[(_earlier_uses(pairs.ravel()).reshape(-1, 2) < MOST_PARTNERS).any(axis=1)].tolist()


def _earlier_uses(images: np.ndarray) -> np.ndarray:
    """Return how often each item has come before."""
    order, uses = np.argsort(images, kind="stable"), np.empty(len(images), np.int64)
    uses[order] = np.arange(len(images)) - np.searchsorted(images[order], images[order])
    return uses
