"""A rough score for every image, from its code alone."""

from typing import Any

import numpy as np
from numba.extending import intrinsic

from attnindex.description import ATTENDED, FIRST_OBJECT, SCENE
from attnindex.descriptors.sketch import SLOTS, WORDS
from attnindex.jit import kernel
from attnindex.store import Snapshot

KEPT_SIGNS = 192  # A query compares its largest 3/5 of the numbers; the signs of the rest are mostly noise.


@intrinsic
def _popcount(_context: Any, word: Any) -> Any:
    return word(word), lambda _, builder, __, arguments: builder.ctpop(arguments[0])


def scan(
    snapshot: Snapshot, rotated: np.ndarray, weights: np.ndarray, *, scene: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return all ids in order, and for each a cost that is lower for a likelier match.

    The cost sums, with `weights`, the signs on which each `rotated` query vector differs from the
    nearest region of the image, or from its scene.
    """
    largest = np.argsort(np.argsort(-abs(rotated), axis=1), axis=1) < KEPT_SIGNS
    signs, masks = (np.packbits(bits, axis=1).view(np.uint64) for bits in (rotated > 0, largest))
    ids, costs = np.empty(snapshot.count, np.int64), np.empty(snapshot.count, np.float32)
    first, last = (SCENE, SCENE) if scene else (ATTENDED, SLOTS - 1)
    weights, done = weights.astype(np.float32), 0
    for block in snapshot.code_blocks():
        done = _scan_block(block, signs, masks, weights, first, last, ids, costs, done)
    return ids, costs


@kernel
def _scan_block(
    block: np.ndarray,
    signs: np.ndarray,
    masks: np.ndarray,
    weights: np.ndarray,
    first: int,
    last: int,
    ids: np.ndarray,
    costs: np.ndarray,
    done: int,
) -> int:
    for image in range(len(block)):
        row, cost = block[image], np.float32(0)
        for vector in range(len(weights)):
            nearest = np.uint64(1 << 20)
            for slot in range(first, last + 1):
                if slot >= FIRST_OBJECT and not (row[-1] >> np.uint64(8 * (slot - FIRST_OBJECT))) & np.uint64(
                    255
                ):
                    break
                differing = np.uint64(0)
                for word in range(WORDS):
                    differing += _popcount(
                        (row[1 + slot * WORDS + word] ^ signs[vector, word]) & masks[vector, word]
                    )
                nearest = min(nearest, differing)
            cost += weights[vector] * np.float32(nearest)
        ids[done + image], costs[done + image] = row[0], cost
    return done + len(block)
