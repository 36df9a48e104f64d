"""A rough cost for every image, from the Hamming distances between its code and the query's signs.

The first pass reads 128 of each region's 192 signs, and finds each image's closest pair of regions.
The second approximates the real score, for the few per cent of images that came closest.
"""

import numpy as np

from attnindex.description import ATTENDED, FIRST_OBJECT, SCENE
from attnindex.descriptors.sketch import SLOTS, WORDS
from attnindex.jit import kernel
from attnindex.search.code_rows import ROW_BYTES, popcount, prefetch, word
from attnindex.search.crops import CROP_PENALTY, FAINT_PENALTY, SCENE_PENALTY
from attnindex.search.significance import BOX_ATTENDED_SHARE, BOX_POWER, BOX_SCENE_SHARE
from attnindex.store import Snapshot

PROBES = 6  # The first pass compares only this many of the query's regions, the most significant.
SIGNS_PER_NAT = (
    2.0  # It adds this penalty to a distance for each factor of e that a region is less significant.
)
CROP_SIGNIFICANCE = 0.05  # The significance that it gives to the whole query as a tight crop.

SECOND_SHARE, SECOND_LEAST, SECOND_MOST = 0.04, 2000, 12_000  # How many images the second pass reads.
KEPT = 120  # It compares only the signs of the query's largest numbers; the others are mostly noise.
MAX_TEMPERATURE = 0.25  # It uses no gentler top-down attention than this, whatever the preset's.

# The cosine that a number of differing signs stands for; the slope is that of Gaussian vectors.
_COSINE = (1.07 * (1 - 2 * np.arange(KEPT + 1) / KEPT)).astype(np.float32)
_ATTENTION = ((np.arange(256) / 255) ** 2).astype(np.float32)  # What each stored attention byte stands for.
_NATS = -np.log(_ATTENTION.clip(1e-9))
_EXCLUDED = 127  # A penalty that rules a region out. Added to a distance of up to 128, it still fits a byte.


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
    codes = snapshot.codes
    assert codes.row_bytes == ROW_BYTES, "the codes are not those of a sketch"

    priority = np.where((np.arange(len(weights)) == 0) & crop, CROP_SIGNIFICANCE, weights)
    leading = np.resize(np.argsort(-priority, kind="stable"), PROBES)
    faint = -SIGNS_PER_NAT * np.log(priority[leading].clip(1e-9) / priority.max())
    probes = np.column_stack([signs[leading, :2], faint.round().astype(np.uint64)]).ravel()
    # A penalty for each attention byte, then for the scene and the attended region.
    penalties = np.concatenate([SIGNS_PER_NAT * power * _NATS + 0.5, [0, 0]]).astype(np.int64)
    penalties[[0] if shares[SCENE] else [0, 256 + SCENE]] = _EXCLUDED
    if scene:
        penalties[np.arange(len(penalties)) != 256 + SCENE] = _EXCLUDED
    rough, tally = np.empty(snapshot.count, np.uint8), np.zeros(256, np.int64)
    _min_hamming(codes.starts, codes.offsets, probes, penalties, not scene, rough, tally)

    second = min(max(SECOND_SHARE * snapshot.count, SECOND_LEAST), SECOND_MOST)
    chosen = np.flatnonzero(rough <= int(np.searchsorted(tally.cumsum(), second)))
    boost = np.exp((_COSINE - 1) / np.float32(min(temperature, MAX_TEMPERATURE)))
    priors = np.concatenate([_ATTENTION**power, shares], dtype=np.float32)
    costs = np.add(rough, 2, dtype=np.float32)  # Higher than any cost from the second pass.
    costs[chosen] = -_approximate_irm(
        codes.rows(chosen), signs, masks, weights.astype(np.float32), boost, priors, crop
    )
    return codes.ids, costs


@kernel
def _attention_byte(attention: np.uint64, slot: int) -> np.uint64:
    return (attention >> np.uint64(8 * (slot - FIRST_OBJECT))) & np.uint64(255)


@kernel
def _nearest(row: int, slot: int, probes: np.ndarray, count: int) -> np.int64:
    """Return the least penalised distance from one stored region to the first `count` probes."""
    a, b, best = word(row, 1 + slot * WORDS), word(row, 2 + slot * WORDS), np.uint64(255)
    for at in range(0, 3 * count, 3):
        best = min(best, popcount(a ^ probes[at]) + popcount(b ^ probes[at + 1]) + probes[at + 2])
    return np.int64(best)


@kernel
def _min_hamming(
    starts: np.ndarray,
    offsets: np.ndarray,
    probes: np.ndarray,
    penalties: np.ndarray,
    relative: bool,
    rough: np.ndarray,
    tally: np.ndarray,
) -> None:
    """Write each image's least penalised Hamming distance to `rough`, and count each distance in `tally`.

    `probes` has three words for each query region: 128 signs and its penalty. `penalties` is indexed by
    an object's attention byte, or by 256 plus `SCENE` or `ATTENDED`. If `relative`, the penalty of an
    image's strongest object is taken off those of all its objects.

    The loops have fixed bounds and no exits, so that they unroll: skipping absent regions costs more
    in mispredicted branches than it saves.
    """
    for block in range(len(starts)):
        for image in range(offsets[block], offsets[block + 1]):
            row = starts[block] + ROW_BYTES * (image - offsets[block])
            attention, objects = word(row, 1 + SLOTS * WORDS), np.int64(255)
            # A pair of two faint regions seldom decides, so fainter objects are compared with fewer probes.
            for slot in range(FIRST_OBJECT, 4):
                objects = min(
                    objects, _nearest(row, slot, probes, PROBES) + penalties[_attention_byte(attention, slot)]
                )
            for slot in range(4, 6):
                objects = min(
                    objects, _nearest(row, slot, probes, 3) + penalties[_attention_byte(attention, slot)]
                )
            for slot in range(6, SLOTS):
                objects = min(
                    objects, _nearest(row, slot, probes, 1) + penalties[_attention_byte(attention, slot)]
                )
            strongest = attention & np.uint64(255)
            nearest = max(objects - penalties[strongest] * (relative & (strongest > 0)), 0)
            nearest = min(nearest, _nearest(row, SCENE, probes, 1) + penalties[256 + SCENE])
            nearest = min(nearest, _nearest(row, ATTENDED, probes, 3) + penalties[256 + ATTENDED])
            rough[np.uint64(image)] = nearest
            tally[np.uint64(nearest)] += 1


@kernel
def _approximate_irm(
    rows: np.ndarray,
    signs: np.ndarray,
    masks: np.ndarray,
    weights: np.ndarray,
    boost: np.ndarray,
    priors: np.ndarray,
    crop: bool,
) -> np.ndarray:
    """Return the mean similarity of pairs under top-down attention, for the rows at these addresses.

    `masks` marks the signs to compare, and `boost` is the top-down factor for each number that differ.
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
        for region in range(len(weights) - 1, -1, -1):  # Region 0 is last: crops use its `counts`.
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
        crop_penalty = single(CROP_PENALTY) + single(SCENE_PENALTY) * max(_COSINE[counts[SCENE]], single(0))
        for slot in range(FIRST_OBJECT, SLOTS if crop else 0):
            faintness = single(FAINT_PENALTY) * _NATS[_attention_byte(attention, slot)]
            score = max(score, _COSINE[counts[slot]] - faintness - crop_penalty)
        scores[image] = score
    return scores
