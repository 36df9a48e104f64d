"""A rough score for every image, from its code alone.

A first pass glances at part of each code for the one best pair of regions. A second pass over the few
per cent that look best imitates the real score. Both count signs that differ from the query's.
"""

from typing import Any

import numpy as np
from numba.extending import intrinsic

from attnindex.description import ATTENDED, FIRST_OBJECT, SCENE
from attnindex.descriptors.sketch import SLOTS, WORDS
from attnindex.jit import kernel
from attnindex.search.crops import DOUBT, FAINTNESS, SHARED_SCENE
from attnindex.store import Snapshot

KEPT = 38  # Of each 64 numbers, a query compares the largest; the signs of the rest are mostly noise.
GLANCED_REGIONS = 7  # Of the query; the first pass reads two words of each stored region.
SIGNS_PER_NAT = 1.8  # In the first pass, a region with 1/e of the significance counts as this much farther.
CROP_SIGNIFICANCE = 0.02  # What the first pass gives to the reading of the query as a crop.
FAINTEST = 7  # The first pass skips objects whose faintness alone makes them this many signs farther.
SECOND_SHARE, SECOND_LEAST, SECOND_MOST = 0.04, 2000, 12_000  # The images of the second pass.
WARMEST = 0.25  # The temperature of the second pass, under presets whose top-down attention is gentler.

# The cosine that a number of differing signs stands for; the slope is measured on Gaussian vectors.
_COSINE = (1.07 * (1 - 2 * np.arange(KEPT * WORDS + 1) / (KEPT * WORDS))).astype(np.float32)
_ATTENTION = ((np.arange(256) / 255) ** 2).astype(np.float32)  # What each stored attention byte stands for.
_NATS = -np.log(_ATTENTION.clip(1e-9))
_FAR = 255


def scan(
    snapshot: Snapshot,
    rotated: np.ndarray,
    weights: np.ndarray,
    *,
    scene: bool,
    temperature: float = 0.1,
    shares: tuple[float, float] = (0.02, 0.2),
    power: float = 0.5,
    crop: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Return all ids in order, and for each a cost that is lower for a likelier match.

    Parameters
    ----------
    rotated, weights
        The query's regions as `Sketch.rotate` gives them, and their significances.
    scene
        Compare with stored scenes alone.
    shares, power
        The significances of a stored scene and attended region. Objects share the rest, by their
        attention to this power.
    crop
        The first region is the whole query, and is also compared as a tight crop.
    """
    ranks = np.argsort(np.argsort(-abs(rotated).reshape(len(rotated), WORDS, 64)))
    largest = ranks.reshape(rotated.shape) < KEPT
    signs, masks = (np.packbits(bits, axis=1).view(np.uint64) for bits in (rotated > 0, largest))
    shares, power = ((1.0, 0.0), 1.0) if scene else (shares, power)
    blocks = list(snapshot.code_blocks())

    glanced = np.where((np.arange(len(weights)) == 0) & crop, CROP_SIGNIFICANCE, weights)
    leading = np.resize(np.argsort(-glanced, kind="stable"), GLANCED_REGIONS)
    handicaps = (-SIGNS_PER_NAT * np.log(glanced[leading].clip(1e-9))).round().astype(np.uint64)
    probes = np.column_stack([signs[leading, :2], masks[leading, :2], handicaps])
    faintness = (SIGNS_PER_NAT * power * _NATS).round().astype(np.int64)
    first, last = SCENE if scene or shares[SCENE] else ATTENDED, SCENE if scene else SLOTS - 1
    ids, rough, done = np.empty(snapshot.count, np.int64), np.empty(snapshot.count, np.uint8), 0
    tally = np.zeros(_FAR + 1, np.int64)
    for block in blocks:
        done = _glance(block, probes, faintness, first, last, ids, rough, tally, done)

    second = min(max(SECOND_SHARE * snapshot.count, SECOND_LEAST), SECOND_MOST)
    limit = int(np.searchsorted(tally.cumsum(), second))
    boost = np.exp((_COSINE - 1) / min(temperature, WARMEST))
    priors = np.concatenate([_ATTENTION**power, shares], dtype=np.float32)
    costs, weights, done = np.empty(snapshot.count, np.float32), weights.astype(np.float32), 0
    for block in blocks:
        done = _imitate(block, signs, masks, weights, boost, priors, crop, rough, limit, costs, done)
    return ids, costs


def _count_bits(_context: Any, word: Any) -> Any:
    return word(word), lambda _, builder, __, arguments: builder.ctpop(arguments[0])


_popcount: Any = intrinsic(_count_bits)


@kernel
def _attention_byte(word: np.uint64, slot: int) -> np.uint64:
    return (word >> np.uint64(8 * (slot - FIRST_OBJECT))) & np.uint64(255)


@kernel
def _glance(
    block: np.ndarray,
    probes: np.ndarray,
    faintness: np.ndarray,
    first: int,
    last: int,
    ids: np.ndarray,
    rough: np.ndarray,
    tally: np.ndarray,
    done: int,
) -> int:
    """Write the distance of each image's best pair. A probe is two words of signs, their masks, a handicap."""
    flat = probes.ravel()
    for image in range(len(block)):
        row = block[image]
        attention, nearest = row[1 + SLOTS * WORDS], np.int64(_FAR)
        strongest = faintness[_attention_byte(attention, FIRST_OBJECT)]
        for slot in range(first, last + 1):
            handicap = 0
            if slot >= FIRST_OBJECT:
                byte = _attention_byte(attention, slot)
                handicap = max(faintness[byte] - strongest, 0)
                if byte == 0 or handicap >= FAINTEST:
                    break
            a, b, best = row[1 + slot * WORDS], row[2 + slot * WORDS], np.uint64(_FAR)
            for at in range(0, 5 * GLANCED_REGIONS, 5):
                differing = _popcount((a ^ flat[at]) & flat[at + 2]) + _popcount(
                    (b ^ flat[at + 1]) & flat[at + 3]
                )
                best = min(best, differing + flat[at + 4])
            nearest = min(nearest, np.int64(best) + handicap)
        ids[done + image], rough[done + image] = row[0], nearest
        tally[nearest] += 1
    return done + len(block)


@kernel
def _imitate(
    block: np.ndarray,
    signs: np.ndarray,
    masks: np.ndarray,
    weights: np.ndarray,
    boost: np.ndarray,
    priors: np.ndarray,
    crop: bool,
    rough: np.ndarray,
    limit: int,
    costs: np.ndarray,
    done: int,
) -> int:
    """Write minus the mean similarity of pairs under top-down attention, or past `limit` the rough cost.

    `priors` holds the weight of each attention byte, then the shares of the scene and the attended region.
    """
    single = np.float32
    for image in range(len(block)):
        if rough[done + image] > limit:
            costs[done + image] = 2 + rough[done + image]
            continue
        row = block[image]
        attention, objects = row[1 + SLOTS * WORDS], single(0)
        for slot in range(FIRST_OBJECT, SLOTS):
            objects += priors[_attention_byte(attention, slot)]
        scale = (single(1) - priors[256 + SCENE] - priors[256 + ATTENDED]) / max(objects, single(1e-12))
        total, weighted, cropped, shared = single(1e-30), single(0), single(-2), single(0)
        for slot in range(SLOTS):
            byte = _attention_byte(attention, max(slot, FIRST_OBJECT))
            if slot >= FIRST_OBJECT and byte == 0:
                break
            prior = priors[byte] * scale if slot >= FIRST_OBJECT else priors[256 + slot]
            if slot == ATTENDED and objects == 0:
                prior = single(1) - priors[256 + SCENE]
            for region in range(len(weights)):
                differing = np.uint64(0)
                for word in range(WORDS):
                    differing += _popcount(
                        (row[1 + slot * WORDS + word] ^ signs[region, word]) & masks[region, word]
                    )
                joint = prior * weights[region] * boost[differing]
                total, weighted = total + joint, weighted + joint * _COSINE[differing]
                if region == 0 and slot == SCENE:
                    shared = single(SHARED_SCENE) * max(_COSINE[differing], single(0))
                elif region == 0 and slot >= FIRST_OBJECT:
                    cropped = max(cropped, _COSINE[differing] - single(FAINTNESS) * _NATS[byte])
        costs[done + image] = -max(weighted / total, cropped - shared - single(DOUBT) if crop else single(-2))
    return done + len(block)
