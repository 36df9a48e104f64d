"""Özyer's three ways to weight the 42 feature maps of stored images, and recomputing attention with them.

The query itself is always attended by plain Itti-Koch.
"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from attnindex.papers.ozyer.coarse_maps import conspicuities
from attnindex.papers.ozyer.region_growing import attention_value, refixate
from attnindex.search.batch import Batch
from attnindex.search.options import CompareOptions
from attnindex.vision.attention.feature_maps import FEATURE_OF_MAP
from attnindex.vision.attention.itti_koch import MIN_CONTRAST, fixations, normalisation_gains
from attnindex.vision.description import (
    FIRST_OBJECT,
    MAP_COUNT,
    MAX_MAP_VALUE,
    SCENE,
    UINT16_SCALE,
    Statistics,
)
from attnindex.vision.regions.segmentation import Segmentation

# A gain function maps the maxima and the local maxima of feature maps to a factor for each map.
Gains = Callable[[np.ndarray, np.ndarray], np.ndarray]

QUERY_FIXATIONS = 5  # This is the thesis' usual number. Each fixation raises the weight of its winning map.

_SAME_FEATURE = (FEATURE_OF_MAP[:, None] == FEATURE_OF_MAP).astype(float)
_MAP_SHARES = 1 / _SAME_FEATURE.sum(axis=1)  # Intensity, colour and orientation count alike, as in eq. 3.8.


def map_gains(
    statistics: Statistics,
    options: CompareOptions,
    segmentation: Segmentation | None,
    maxima: np.ndarray,
    local_maxima: np.ndarray,
) -> np.ndarray:
    """Return the factor on each feature map of stored images, under the `attention` option."""
    if options.attention == "itti-koch":
        return normalisation_gains(maxima, local_maxima)
    if options.attention == "bottom-up":  # Algorithm 1
        return reference_gains(statistics.maxima, maxima, local_maxima)
    if segmentation is None:
        raise ValueError(f"attention={options.attention!r} needs the picture of the query")
    if options.attention == "top-down-normalization":  # Algorithm 2
        return reference_gains(segmentation.attention.maps.maxima, maxima, local_maxima)
    weights = map_weights(segmentation, options.query_regions or QUERY_FIXATIONS)  # Algorithm 3
    return normalisation_gains(maxima, local_maxima) * weights


def reference_gains(reference: np.ndarray, maxima: np.ndarray, local_maxima: np.ndarray) -> np.ndarray:
    """Return (reference - local maxima)² for each map of each image, up to a factor for each feature.

    The difference is clipped at zero, or a map that is flat in the reference would be promoted for its
    clutter. The factors give each feature the range that it has under N(.), so that `MIN_CONTRAST` still
    tells a flat map. N(.) removes them from the conspicuity maps again. An image whose gains would all be
    zero keeps those of N(.).
    """
    plain = normalisation_gains(maxima, local_maxima)
    has_contrast = (reference > MIN_CONTRAST) & (maxima > MIN_CONTRAST)
    gains = np.maximum(reference - local_maxima, 0) ** 2 * has_contrast
    before, after = (plain * maxima) @ _SAME_FEATURE, (gains * maxima) @ _SAME_FEATURE
    return np.where(gains.any(axis=-1, keepdims=True), gains * before / np.maximum(after, 1e-30), plain)


def map_weights(segmentation: Segmentation, count: int) -> np.ndarray:
    """Return eq. 3.26: 1, plus the response in 0..1 of each map that won one of `count` fixations.

    Only what the user asks about is fixated: the inside of a box, and nothing that is ignored.
    """
    attention = segmentation.attention
    saliency = attention.saliency * segmentation.regions[SCENE].on_grid(attention.saliency.shape)
    responses, winners = attention.responses_at(fixations(saliency, count))
    weights = np.ones(MAP_COUNT)
    relative = responses / np.maximum(attention.maps.maxima, MIN_CONTRAST)
    for winner, response in zip(winners, relative, strict=True):
        weights[winner] = max(weights[winner], 1 + response[winner])
    return weights


def stored_peaks(stored: Sequence[Mapping[str, np.ndarray]]) -> np.ndarray:
    """Return the maxima and the mean local maxima of the feature maps, each with a row for each image."""
    peaks = np.array([[maps[name] for maps in stored] for name in ("maxima", "local_maxima")])
    return peaks * (MAX_MAP_VALUE / UINT16_SCALE)


def attend_by_responses(batch: Batch, attention: np.ndarray, gains_of: Gains) -> np.ndarray:
    """Scale each region's `attention` by how much the gains change its stored Itti-Koch response."""
    maxima, local_maxima = stored_peaks([batch.maps(image) for image in range(len(batch))])
    responses = batch.rows["responses"] * (maxima * _MAP_SHARES)[batch.owners]
    before = (responses * normalisation_gains(maxima, local_maxima)[batch.owners]).sum(axis=1)
    after = (responses * gains_of(maxima, local_maxima)[batch.owners]).sum(axis=1)
    return attention * (after + 1e-6) / (before + 1e-6)


def attend_by_maps(batch: Batch, gains_of: Gains, max_regions: int | None) -> np.ndarray:
    """Recompute each image's saliency map, and return the attention values of the regions fixated first.

    Each image gets at most `max_regions` fixated regions, if that is given. Its other rows get 0.
    """
    stored = [batch.maps(image) for image in range(len(batch))]
    maxima, local_maxima = stored_peaks(stored)
    gains = gains_of(maxima, local_maxima)
    saliency, features = np.zeros(len(batch.rows)), FEATURE_OF_MAP[batch.rows["winner"]]
    for shape in {arrays["levels"].shape[1:] for arrays in stored}:
        images = [image for image, arrays in enumerate(stored) if arrays["levels"].shape[1:] == shape]
        levels = np.stack([stored[image]["levels"] for image in images])
        for image, maps in zip(images, conspicuities(levels, maxima[images], gains[images]), strict=True):
            objects = slice(batch.offsets[image] + FIRST_OBJECT, batch.offsets[image + 1])
            count = objects.stop - objects.start
            masks = np.unpackbits(stored[image]["masks"], count=count * maps[0].size).view(bool)
            wanted = min(max_regions or count, count)
            saliency[objects] = refixate(maps, masks.reshape(count, *shape), features[objects], wanted)
    return attention_value(saliency)
