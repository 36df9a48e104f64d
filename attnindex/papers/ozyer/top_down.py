"""Özyer's three ways to weigh the 42 feature maps of stored images, and their use on region responses.

The query itself is always attended by plain Itti-Koch.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from attnindex.attention.feature_maps import FEATURE
from attnindex.attention.itti_koch import SILENCE, fixations, normalisation_gains
from attnindex.description import MAP_COUNT, MAP_RANGE, SCENE, UNIT
from attnindex.regions.percept import Percept
from attnindex.search.batch import Batch
from attnindex.search.matcher import Query
from attnindex.store import Snapshot

QUERY_FIXATIONS = 5  # The thesis' usual number; each raises the weight of its winning map.

_SAME_FEATURE = (FEATURE[:, None] == FEATURE).astype(float)
_EVEN = 1 / _SAME_FEATURE.sum(axis=1)  # Intensity, colour and orientation count alike, as in eq. 3.8.


def map_gains(snapshot: Snapshot, query: Query, maxima: np.ndarray, local_maxima: np.ndarray) -> np.ndarray:
    """Return the factor on each feature map of stored images, under the query's `attention` option."""
    options, percept = query.options, query.percept
    match options.attention:
        case "bottom-up":  # Algorithm 1
            return reference_gains(snapshot.statistics.maxima, maxima, local_maxima)
        case "top-down-normalization":  # Algorithm 2
            return reference_gains(percept.attention.maps.maxima, maxima, local_maxima)
        case "top-down-weighting":  # Algorithm 3
            weights = map_weights(percept, options.query_regions or QUERY_FIXATIONS)
            return normalisation_gains(maxima, local_maxima) * weights
        case _:
            return normalisation_gains(maxima, local_maxima)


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
        responses = maps.at(np.array([[stop.x, stop.y]]))[0] / np.maximum(maps.maxima, SILENCE)
        weights[stop.winner] = max(weights[stop.winner], 1 + responses[stop.winner])
    return weights


def stored_attention(batch: Batch) -> np.ndarray:
    """Return each region's attention value as it was described."""
    return batch.rows["attention"] / UNIT


def stored_peaks(kept: Sequence[Mapping[str, np.ndarray]]) -> np.ndarray:
    """Return the maxima and the mean local maxima of the feature maps, each with a row for each image."""
    return np.array([[maps[name] for maps in kept] for name in ("maxima", "local_maxima")]) * (
        MAP_RANGE / UNIT
    )


def attend_by_responses(snapshot: Snapshot, query: Query, batch: Batch) -> np.ndarray:
    """Scale each region's attention by how much the chosen map gains change its Itti-Koch response."""
    attention = stored_attention(batch)
    if query.options.attention in (None, "itti-koch"):
        return attention
    maxima, local_maxima = stored_peaks([batch.maps(image) for image in range(len(batch))])
    responses = batch.rows["responses"] * (maxima * _EVEN)[batch.owners]
    before = (responses * normalisation_gains(maxima, local_maxima)[batch.owners]).sum(axis=1)
    after = (responses * map_gains(snapshot, query, maxima, local_maxima)[batch.owners]).sum(axis=1)
    return attention * (after + 1e-6) / (before + 1e-6)
