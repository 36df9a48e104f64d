"""A rough score for every image, from its code alone.

A first pass glances at part of each code for the one best pair of regions. A second pass over the few
per cent that look best imitates the real score. Both count signs that differ from the query's.
"""

import numpy as np

from attnindex.description import ATTENDED, FIRST_OBJECT, SCENE
from attnindex.descriptors.sketch import SLOTS, WORDS
from attnindex.jit import kernel
from attnindex.search.code_rows import ROW_BYTES, Codes, popcount, prefetch, word
from attnindex.search.crops import DOUBT, FAINTNESS, SHARED_SCENE
from attnindex.search.derived import derived
from attnindex.search.significance import BOX_ATTENDED_SHARE, BOX_POWER, BOX_SCENE_SHARE
from attnindex.store import Snapshot

PROBES = 6  # The query's most significant regions, which the first pass compares by two words.
SIGNS_PER_NAT = 2.0  # In the first pass, a region with 1/e of the significance counts as this much farther.
CROP_SIGNIFICANCE = 0.05  # What the first pass gives to the reading of the query as a crop.

SECOND_SHARE, SECOND_LEAST, SECOND_MOST = 0.04, 2000, 12_000  # The images of the second pass.
KEPT = 120  # There a query compares its largest numbers alone; the signs of the rest are mostly noise.
WARMEST = 0.25  # The temperature of the second pass, under presets whose top-down attention is gentler.

# The cosine that a number of differing signs stands for; the slope is that of Gaussian vectors.
_COSINE = (1.07 * (1 - 2 * np.arange(KEPT + 1) / KEPT)).astype(np.float32)
_ATTENTION = ((np.arange(256) / 255) ** 2).astype(np.float32)  # What each stored attention byte stands for.
_NATS = -np.log(_ATTENTION.clip(1e-9))
_FAR = 127  # A handicap that rules a region out. With the most signs that can differ, it fits a byte.


def scan(
    snapshot: Snapshot,
    rotated: np.ndarray,
    weights: np.ndarray,
    *,
    scene: bool,
    temperature: float = 0.1,
    shares: tuple[float, float] = (BOX_SCENE_SHARE, BOX_ATTENDED_SHARE),
    power: float = BOX_POWER,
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
    largest = np.argsort(np.argsort(-abs(rotated))) < KEPT
    signs, masks = (np.packbits(bits, axis=1).view(np.uint64) for bits in (rotated > 0, largest))
    shares = (1.0, 0.0) if scene else shares
    codes = derived(snapshot, "codes", lambda: Codes.of(snapshot))

    glanced = np.where((np.arange(len(weights)) == 0) & crop, CROP_SIGNIFICANCE, weights)
    leading = np.resize(np.argsort(-glanced, kind="stable"), PROBES)
    faint = -SIGNS_PER_NAT * np.log(glanced[leading].clip(1e-9) / glanced.max())
    probes = np.column_stack([signs[leading, :2], faint.round().astype(np.uint64)]).ravel()
    # A handicap for each attention byte, then for the scene and the attended region.
    handicaps = np.concatenate([SIGNS_PER_NAT * power * _NATS + 0.5, [0, 0]]).astype(np.int64)
    handicaps[[0] if shares[SCENE] else [0, 256 + SCENE]] = _FAR
    if scene:
        handicaps[np.arange(len(handicaps)) != 256 + SCENE] = _FAR
    rough, tally = np.empty(snapshot.count, np.uint8), np.zeros(256, np.int64)
    _glance(codes.starts, codes.offsets, probes, handicaps, not scene, rough, tally)

    second = min(max(SECOND_SHARE * snapshot.count, SECOND_LEAST), SECOND_MOST)
    chosen = np.flatnonzero(rough <= int(np.searchsorted(tally.cumsum(), second)))
    boost = np.exp((_COSINE - 1) / np.float32(min(temperature, WARMEST)))
    priors = np.concatenate([_ATTENTION**power, shares], dtype=np.float32)
    costs = np.add(rough, 2, dtype=np.float32)
    costs[chosen] = -_imitate(
        codes.rows(chosen), signs, masks, weights.astype(np.float32), boost, priors, crop
    )
    return codes.ids, costs


@kernel
def _attention_byte(attention: np.uint64, slot: int) -> np.uint64:
    return (attention >> np.uint64(8 * (slot - FIRST_OBJECT))) & np.uint64(255)


@kernel
def _nearest(row: int, slot: int, probes: np.ndarray, count: int) -> np.int64:
    a, b, best = word(row, 1 + slot * WORDS), word(row, 2 + slot * WORDS), np.uint64(255)
    for at in range(0, 3 * count, 3):
        best = min(best, popcount(a ^ probes[at]) + popcount(b ^ probes[at + 1]) + probes[at + 2])
    return np.int64(best)


@kernel
def _glance(
    starts: np.ndarray,
    offsets: np.ndarray,
    probes: np.ndarray,
    handicaps: np.ndarray,
    relative: bool,
    rough: np.ndarray,
    tally: np.ndarray,
) -> None:
    """Write the distance of each image's best pair. A probe is two words of signs and a handicap.

    Objects' handicaps can be `relative` to the strongest one's. The loops have fixed bounds and no
    exits, so that they unroll: skipping absent regions cost more in wrong branches than it saved.
    """
    for block in range(len(starts)):
        for image in range(offsets[block], offsets[block + 1]):
            row = starts[block] + ROW_BYTES * (image - offsets[block])
            attention, objects = word(row, 1 + SLOTS * WORDS), np.int64(255)
            # A pair of two faint regions seldom decides, so fainter objects meet fewer probes.
            for slot in range(FIRST_OBJECT, 4):
                objects = min(
                    objects, _nearest(row, slot, probes, PROBES) + handicaps[_attention_byte(attention, slot)]
                )
            for slot in range(4, 6):
                objects = min(
                    objects, _nearest(row, slot, probes, 3) + handicaps[_attention_byte(attention, slot)]
                )
            for slot in range(6, SLOTS):
                objects = min(
                    objects, _nearest(row, slot, probes, 1) + handicaps[_attention_byte(attention, slot)]
                )
            strongest = attention & np.uint64(255)
            nearest = max(objects - handicaps[strongest] * (relative & (strongest > 0)), 0)
            nearest = min(nearest, _nearest(row, SCENE, probes, 1) + handicaps[256 + SCENE])
            nearest = min(nearest, _nearest(row, ATTENDED, probes, 3) + handicaps[256 + ATTENDED])
            rough[np.uint64(image)] = nearest
            tally[np.uint64(nearest)] += 1


@kernel
def _imitate(
    rows: np.ndarray,
    signs: np.ndarray,
    masks: np.ndarray,
    weights: np.ndarray,
    boost: np.ndarray,
    priors: np.ndarray,
    crop: bool,
) -> np.ndarray:
    """Return the mean similarity of pairs under top-down attention, for the rows at these addresses.

    `priors` holds the weight of each attention byte, then the shares of the scene and the attended region.
    """
    single = np.float32
    scores = np.empty(len(rows), single)
    prior, counts = np.empty(SLOTS, single), np.empty(SLOTS, np.uint64)
    for image in range(len(rows)):
        row = rows[image]
        prefetch(rows[min(image + 4, len(rows) - 1)])  # These rows lie far apart.
        attention, objects = word(row, 1 + SLOTS * WORDS), single(0)
        for slot in range(FIRST_OBJECT, SLOTS):
            prior[slot] = priors[_attention_byte(attention, slot)]
            objects += prior[slot]
        rest = single(1) - priors[256 + SCENE] - priors[256 + ATTENDED]
        for slot in range(FIRST_OBJECT, SLOTS):
            prior[slot] *= rest / max(objects, single(1e-12))
        prior[SCENE], prior[ATTENDED] = priors[256 + SCENE], priors[256 + ATTENDED] + rest * (objects == 0)
        total, weighted = single(1e-30), single(0)
        for region in range(len(weights) - 1, -1, -1):  # The first comes last, to leave its counts.
            support, closeness = single(0), single(0)
            for slot in range(SLOTS):
                differing = np.uint64(0)
                for at in range(WORDS):
                    differing += popcount(
                        (word(row, 1 + slot * WORDS + at) ^ signs[region, at]) & masks[region, at]
                    )
                joint, counts[slot] = prior[slot] * boost[differing], differing
                support, closeness = support + joint, closeness + joint * _COSINE[differing]
            total, weighted = total + weights[region] * support, weighted + weights[region] * closeness
        score = weighted / total
        doubt = single(DOUBT) + single(SHARED_SCENE) * max(_COSINE[counts[SCENE]], single(0))
        for slot in range(FIRST_OBJECT, SLOTS if crop else 0):
            faintness = single(FAINTNESS) * _NATS[_attention_byte(attention, slot)]
            score = max(score, _COSINE[counts[slot]] - faintness - doubt)
        scores[image] = score
    return scores
