"""Özyer's three ways to weigh the 42 feature maps of stored images, and attending anew under them.

The query itself is always attended by plain Itti-Koch.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from attnindex.papers.ozyer.coarse_maps import conspicuities
from attnindex.papers.ozyer.region_growing import attention_value, revisit
from attnindex.search.batch import Batch
from attnindex.search.options import Options
from attnindex.vision.attention.feature_maps import FEATURE
from attnindex.vision.attention.itti_koch import SILENCE, fixations, normalisation_gains
from attnindex.vision.description import FIRST_OBJECT, MAP_COUNT, MAP_RANGE, SCENE, UNIT, Statistics
from attnindex.vision.regions.percept import Percept

Gains = Callable[[np.ndarray, np.ndarray], np.ndarray]  # From maxima and local maxima to a factor a map.

QUERY_FIXATIONS = 5  # The thesis' usual number; each raises the weight of its winning map.

_SAME_FEATURE = (FEATURE[:, None] == FEATURE).astype(float)
_EVEN = 1 / _SAME_FEATURE.sum(axis=1)  # Intensity, colour and orientation count alike, as in eq. 3.8.


def map_gains(
    statistics: Statistics,
    options: Options,
    percept: Percept | None,
    maxima: np.ndarray,
    local_maxima: np.ndarray,
) -> np.ndarray:
    """Return the factor on each feature map of stored images, under the `attention` option."""
    if options.attention == "itti-koch":
        return normalisation_gains(maxima, local_maxima)
    if options.attention == "bottom-up":  # Algorithm 1
        return reference_gains(statistics.maxima, maxima, local_maxima)
    if percept is None:
        raise ValueError(f"attention={options.attention!r} needs the picture of the query")
    if options.attention == "top-down-normalization":  # Algorithm 2
        return reference_gains(percept.attention.maps.maxima, maxima, local_maxima)
    weights = map_weights(percept, options.query_regions or QUERY_FIXATIONS)  # Algorithm 3
    return normalisation_gains(maxima, local_maxima) * weights


def reference_gains(reference: np.ndarray, maxima: np.ndarray, local_maxima: np.ndarray) -> np.ndarray:
    """Return (reference - local maxima)² for each map of each image, up to a factor for each feature.

    The difference is clipped at zero, or a map that is silent in the reference would be promoted for its
    clutter. N(.) takes the factors out of the conspicuity maps again; they give each feature the range
    that it has under N(.), so that one floor tells silence. An image that is silenced whole keeps N(.).
    """
    plain = normalisation_gains(maxima, local_maxima)
    gains = np.maximum(reference - local_maxima, 0) ** 2 * (reference > SILENCE) * (maxima > SILENCE)
    before, after = (plain * maxima) @ _SAME_FEATURE, (gains * maxima) @ _SAME_FEATURE
    return np.where(gains.any(axis=-1, keepdims=True), gains * before / np.maximum(after, 1e-30), plain)


def map_weights(percept: Percept, count: int) -> np.ndarray:
    """Return eq. 3.26: 1, plus the response in 0..1 of each map that won one of `count` fixations.

    Only what the user asks about is fixated: the inside of a box, and nothing that is ignored.
    """
    attention, maps = percept.attention, percept.attention.maps
    asked = percept.segments[SCENE].on_grid(attention.saliency.shape)
    weights = np.ones(MAP_COUNT)
    for stop in fixations(replace(attention, saliency=attention.saliency * asked), count):
        responses = attention.trace(np.array([[stop.x, stop.y]]))[0][0] / np.maximum(maps.maxima, SILENCE)
        weights[stop.winner] = max(weights[stop.winner], 1 + responses[stop.winner])
    return weights


def stored_peaks(kept: Sequence[Mapping[str, np.ndarray]]) -> np.ndarray:
    """Return the maxima and the mean local maxima of the feature maps, each with a row for each image."""
    peaks = np.array([[maps[name] for maps in kept] for name in ("maxima", "local_maxima")])
    return peaks * (MAP_RANGE / UNIT)


def attend_by_responses(batch: Batch, attention: np.ndarray, gains_of: Gains) -> np.ndarray:
    """Scale each region's `attention` by how much the gains change its stored Itti-Koch response."""
    maxima, local_maxima = stored_peaks([batch.maps(image) for image in range(len(batch))])
    responses = batch.rows["responses"] * (maxima * _EVEN)[batch.owners]
    before = (responses * normalisation_gains(maxima, local_maxima)[batch.owners]).sum(axis=1)
    after = (responses * gains_of(maxima, local_maxima)[batch.owners]).sum(axis=1)
    return attention * (after + 1e-6) / (before + 1e-6)


def attend_by_maps(batch: Batch, gains_of: Gains, most: int | None) -> np.ndarray:
    """Recompute each image's saliency map; return the attention value of the `most` regions fixated first."""
    kept = [batch.maps(image) for image in range(len(batch))]
    maxima, local_maxima = stored_peaks(kept)
    gains = gains_of(maxima, local_maxima)
    saliency, features = np.zeros(len(batch.rows)), FEATURE[batch.rows["winner"]]
    for shape in {arrays["levels"].shape[1:] for arrays in kept}:
        images = [image for image, arrays in enumerate(kept) if arrays["levels"].shape[1:] == shape]
        levels = np.stack([kept[image]["levels"] for image in images])
        for image, maps in zip(images, conspicuities(levels, maxima[images], gains[images]), strict=True):
            objects = slice(batch.offsets[image] + FIRST_OBJECT, batch.offsets[image + 1])
            count = objects.stop - objects.start
            masks = np.unpackbits(kept[image]["masks"], count=count * maps[0].size).view(bool)
            wanted = min(most or count, count)
            saliency[objects] = revisit(maps, masks.reshape(count, *shape), features[objects], wanted)
    return attention_value(saliency)
