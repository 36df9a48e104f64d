"""A rough cost for every image, from the Hamming distances between its code and the query's signs.

The first pass reads 128 of each region's 192 signs, and finds each image's closest pair of regions.
The second approximates the real score, for the few per cent of images that came closest.
"""

import numpy as np

from attnindex.jit import (
    Array1,
    Array2,
    Out1,
    f32,
    helper,
    i64,
    kernel,
    load_word,
    popcount,
    prefetch,
    u8,
    u64,
)
from attnindex.search.crops import CROP_PENALTY, FAINT_PENALTY, SCENE_PENALTY
from attnindex.search.significance import BOX_ATTENDED_SHARE, BOX_POWER, BOX_SCENE_SHARE
from attnindex.store import Snapshot
from attnindex.vision.description import ATTENDED, FIRST_OBJECT, SCENE
from attnindex.vision.descriptors.simhash import CODE_WORDS, MAX_CODED_REGIONS, WORDS_PER_REGION

# A row is read in place, by its address in the map. These are positions in it, in 64-bit words: after the
# image's id come each region's signs, and then one word with a byte for each object's attention.
SIGNS_AT = 1
ATTENTION_AT = SIGNS_AT + MAX_CODED_REGIONS * WORDS_PER_REGION
ROW_BYTES = 8 * (1 + CODE_WORDS)
WHOLE_AT = 256  # The tables by attention byte have the entries of `SCENE` and `ATTENDED` from here on.

MAX_QUERY_REGIONS = 6  # The first pass compares only this many of the query's regions, the most significant.
SIGNS_PER_NAT = 2.0  # It adds this to a distance for each factor of e that a region is less significant.
CROP_SIGNIFICANCE = 0.05  # It gives this significance to the whole query as a tight crop.

NUM_COMPARED_SIGNS = 120  # The second pass compares the signs of the query's largest numbers alone.
MAX_TEMPERATURE = 0.25  # It uses no gentler top-down attention than this, whatever the preset's.

MIN_CLOSE_MATCHES = 10  # The codes rank well if this many images
MIN_CLOSE_SIMILARITY = 0.7  # come out at this similarity or more.

# The cosine that a number of differing signs stands for; the slope is that of Gaussian vectors.
_COSINE = (1.07 * (1 - 2 * np.arange(NUM_COMPARED_SIGNS + 1) / NUM_COMPARED_SIGNS)).astype(np.float32)
_ATTENTION = ((np.arange(256) / 255) ** 2).astype(np.float32)  # What each stored attention byte stands for.
_NATS = -np.log(_ATTENTION.clip(1e-9))
_EXCLUDED = 127  # A penalty that rules a region out. Added to a distance of up to 128, it still fits a byte.


def scan(
    snapshot: Snapshot,
    pool: np.ndarray | None,
    rotated: np.ndarray,
    weights: np.ndarray,
    *,
    num_rescanned: int,
    scene: bool,
    temperature: float = 0.1,
    shares: tuple[float, float] = (BOX_SCENE_SHARE, BOX_ATTENDED_SHARE),
    power: float = BOX_POWER,
    crop: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted ids in `pool`, or else all, and for each a cost that is lower for a better match.

    Parameters
    ----------
    rotated, weights
        The query's regions as `SimHash.rotate` gives them, and their significances.
    num_rescanned
        The second pass reads this many images, and those that tie with the last.
    scene
        Compare with stored scenes alone.
    shares, power
        The significances of a stored scene and attended region. Objects share the rest, by their
        attention to this power.
    crop
        The first region is the whole query, and is also compared as a tight crop.
    """
    largest = np.argsort(np.argsort(-abs(rotated))) < NUM_COMPARED_SIGNS
    signs, masks = (np.packbits(bits, axis=1).view(np.uint64) for bits in (rotated > 0, largest))
    shares = (1.0, 0.0) if scene else shares
    codes = snapshot.codes
    assert codes.row_bytes == ROW_BYTES, "the codes are not those of a SimHash"

    priority = np.where((np.arange(len(weights)) == 0) & crop, CROP_SIGNIFICANCE, weights)
    leading = np.resize(np.argsort(-priority, kind="stable"), MAX_QUERY_REGIONS)
    faint = -SIGNS_PER_NAT * np.log(priority[leading].clip(1e-9) / priority.max())
    probes = np.column_stack([signs[leading, :2], faint.round().astype(np.uint64)]).ravel()
    # A penalty for each attention byte, then for the scene and the attended region.
    penalties = np.concatenate([SIGNS_PER_NAT * power * _NATS + 0.5, [0, 0]]).astype(np.int64)
    penalties[[0] if shares[SCENE] else [0, WHOLE_AT + SCENE]] = _EXCLUDED
    if scene:
        penalties[np.arange(len(penalties)) != WHOLE_AT + SCENE] = _EXCLUDED
    if pool is None:
        ids, starts, offsets = codes.ids, codes.starts, codes.offsets
    else:  # Each row is a block of its own.
        ids, starts, offsets = pool, codes.rows(np.searchsorted(codes.ids, pool)), np.arange(len(pool) + 1)
    rough, tally = np.empty(len(ids), np.uint8), np.zeros(256, np.int64)
    _min_hamming(starts, offsets, probes, penalties, not scene, rough, tally)

    boost = np.exp((_COSINE - 1) / np.float32(min(temperature, MAX_TEMPERATURE)))
    priors = np.concatenate([_ATTENTION**power, shares], dtype=np.float32)
    costs = np.add(rough, 2, dtype=np.float32)  # These are higher than any cost from the second pass.
    chosen = np.flatnonzero(rough <= int(np.searchsorted(tally.cumsum(), num_rescanned)))
    rows = codes.rows(chosen) if pool is None else starts[chosen]
    costs[chosen] = -_approximate_irm(rows, signs, masks, weights.astype(np.float32), boost, priors, crop)
    return ids, costs


def has_close_matches(costs: np.ndarray) -> bool:
    """Whether some images stand well clear of the rest. Among many weak matches, the codes rank poorly."""
    return int(np.count_nonzero(costs < -MIN_CLOSE_SIMILARITY)) >= MIN_CLOSE_MATCHES


@helper
def _attention_byte(attention: np.uint64, slot: int) -> np.uint64:
    return (attention >> np.uint64(8 * (slot - FIRST_OBJECT))) & np.uint64(255)


@helper
def _min_distance(row: int, slot: int, probes: Array1[u64], count: int) -> np.int64:
    """Return the least penalised distance from one stored region to the first `count` probes."""
    signs, best = SIGNS_AT + slot * WORDS_PER_REGION, np.uint64(255)
    a, b = load_word(row, signs), load_word(row, signs + 1)
    for at in range(0, 3 * count, 3):
        best = min(best, popcount(a ^ probes[at]) + popcount(b ^ probes[at + 1]) + probes[at + 2])
    return np.int64(best)


@kernel
def _min_hamming(
    starts: Array1[i64],
    offsets: Array1[i64],
    probes: Array1[u64],
    penalties: Array1[i64],
    relative: bool,
    rough: Out1[u8],
    tally: Out1[i64],
) -> None:
    """Write each image's least penalised Hamming distance to `rough`, and count each distance in `tally`.

    `probes` has three words for each query region: 128 signs and its penalty. `penalties` is indexed by
    an object's attention byte, or by `WHOLE_AT` plus `SCENE` or `ATTENDED`. If `relative`, the penalty of an
    image's strongest object is taken off those of all its objects.

    The loops have fixed bounds and no exits, so that they unroll: skipping absent regions costs more
    in mispredicted branches than it saves.
    """
    for block in range(len(starts)):
        for image in range(offsets[block], offsets[block + 1]):
            row = starts[block] + ROW_BYTES * (image - offsets[block])
            attention, objects = load_word(row, ATTENTION_AT), np.int64(255)
            # A pair of two faint regions seldom decides, so fainter objects are compared with fewer probes.
            for slot in range(FIRST_OBJECT, 4):
                objects = min(
                    objects,
                    _min_distance(row, slot, probes, MAX_QUERY_REGIONS)
                    + penalties[_attention_byte(attention, slot)],
                )
            for slot in range(4, 6):
                objects = min(
                    objects, _min_distance(row, slot, probes, 3) + penalties[_attention_byte(attention, slot)]
                )
            for slot in range(6, MAX_CODED_REGIONS):
                objects = min(
                    objects, _min_distance(row, slot, probes, 1) + penalties[_attention_byte(attention, slot)]
                )
            strongest = attention & np.uint64(255)
            nearest = max(objects - penalties[strongest] * (relative & (strongest > 0)), 0)
            nearest = min(nearest, _min_distance(row, SCENE, probes, 1) + penalties[WHOLE_AT + SCENE])
            nearest = min(nearest, _min_distance(row, ATTENDED, probes, 3) + penalties[WHOLE_AT + ATTENDED])
            rough[np.uint64(image)] = nearest
            tally[np.uint64(nearest)] += 1


@kernel(reorder=True)
def _approximate_irm(
    rows: Array1[i64],
    signs: Array2[u64],
    masks: Array2[u64],
    weights: Array1[f32],
    boost: Array1[f32],
    priors: Array1[f32],
    crop: bool,
) -> Array1[f32]:
    """Return the mean similarity of pairs under top-down attention, for the rows at these addresses.

    `masks` marks the signs to compare, and `boost` is the top-down factor for each number that differ.
    `priors` holds the weight of each attention byte, then the shares of the scene and the attended region.
    """
    scores = np.empty(len(rows), f32)
    prior, counts = np.empty(MAX_CODED_REGIONS, f32), np.empty(MAX_CODED_REGIONS, np.uint64)
    for image in range(len(rows)):
        row = rows[image]
        for line in range(0, ROW_BYTES, 64):  # These rows lie far apart.
            prefetch(rows[min(image + 4, len(rows) - 1)] + line)
        attention, objects = load_word(row, ATTENTION_AT), f32(0)
        for slot in range(FIRST_OBJECT, MAX_CODED_REGIONS):
            prior[slot] = priors[_attention_byte(attention, slot)]
            objects += prior[slot]
        rest = f32(1) - priors[WHOLE_AT + SCENE] - priors[WHOLE_AT + ATTENDED]
        for slot in range(FIRST_OBJECT, MAX_CODED_REGIONS):
            prior[slot] *= rest / max(objects, f32(1e-12))
        prior[SCENE], prior[ATTENDED] = (
            priors[WHOLE_AT + SCENE],
            priors[WHOLE_AT + ATTENDED] + rest * (objects == 0),
        )
        total, weighted = f32(1e-30), f32(0)
        for region in range(len(weights) - 1, -1, -1):  # Region 0 is last: crops use its `counts`.
            mass, closeness = f32(0), f32(0)
            for slot in range(MAX_CODED_REGIONS):
                differing = np.uint64(0)
                for at in range(WORDS_PER_REGION):
                    differing += popcount(
                        (load_word(row, SIGNS_AT + slot * WORDS_PER_REGION + at) ^ signs[region, at])
                        & masks[region, at]
                    )
                joint, counts[slot] = prior[slot] * boost[differing], differing
                mass, closeness = mass + joint, closeness + joint * _COSINE[differing]
            total, weighted = total + weights[region] * mass, weighted + weights[region] * closeness
        score = weighted / total
        crop_penalty = f32(CROP_PENALTY) + f32(SCENE_PENALTY) * max(_COSINE[counts[SCENE]], f32(0))
        for slot in range(FIRST_OBJECT, MAX_CODED_REGIONS if crop else 0):
            faintness = f32(FAINT_PENALTY) * _NATS[_attention_byte(attention, slot)]
            score = max(score, _COSINE[counts[slot]] - faintness - crop_penalty)
        scores[image] = score
    return scores
