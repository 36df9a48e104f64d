"""Özyer's three ways to weigh the 42 feature maps, and their use on stored region responses."""

import numpy as np

from attnindex.attention.feature_maps import FEATURE
from attnindex.attention.itti_koch import SILENCE, fixations, normalisation_gains
from attnindex.description import MAP_COUNT, MAP_RANGE, UNIT
from attnindex.search.batch import Batch
from attnindex.search.query import Query
from attnindex.store import Snapshot

QUERY_FIXATIONS = 5  # The thesis' usual number; each raises the weight of its winning map.

_EVEN = 1 / np.bincount(FEATURE)[FEATURE]  # Intensity, colour and orientation count alike, as in eq. 3.8.


def map_gains(snapshot: Snapshot, query: Query, maxima: np.ndarray, local_maxima: np.ndarray) -> np.ndarray:
    """Return the factor on each feature map of stored images, under the query's `attention` option."""
    match query.options.attention:
        case "bottom-up":  # Algorithm 1
            return normalisation_gains(snapshot.statistics.maxima, local_maxima)
        case "top-down-normalization":  # Algorithm 2
            return normalisation_gains(query.percept.attention.maps.maxima, local_maxima)
        case "top-down-weighting":  # Algorithm 3
            return normalisation_gains(maxima, local_maxima) * map_weights(query)
        case _:
            return normalisation_gains(maxima, local_maxima)


def map_weights(query: Query) -> np.ndarray:
    """Return eq. 3.26: 1, plus the response of each map that won one of the query's fixations."""
    attention = query.percept.attention
    weights = np.ones(MAP_COUNT)
    for stop in fixations(attention, query.options.query_regions or QUERY_FIXATIONS):
        response = attention.maps.at(np.array([[stop.x, stop.y]]))[0, stop.winner]
        weights[stop.winner] = max(
            weights[stop.winner], 1 + response / max(attention.maps.maxima[stop.winner], SILENCE)
        )
    return weights


def stored_attention(batch: Batch) -> np.ndarray:
    """Return each region's attention value as it was described."""
    return batch.rows["attention"] / UNIT


def attend_by_responses(snapshot: Snapshot, query: Query, batch: Batch) -> np.ndarray:
    """Scale each region's attention by how much the chosen map gains change its Itti-Koch response."""
    attention = stored_attention(batch)
    if query.options.attention in (None, "itti-koch"):
        return attention
    maps = [batch.maps(image) for image in range(len(batch))]
    maxima, local_maxima = (
        np.array([m[name] for m in maps]) * (MAP_RANGE / UNIT) for name in ("maxima", "local_maxima")
    )
    responses = batch.rows["responses"] * (maxima * _EVEN)[batch.owners]
    before = (responses * normalisation_gains(maxima, local_maxima)[batch.owners]).sum(axis=1)
    after = (responses * map_gains(snapshot, query, maxima, local_maxima)[batch.owners]).sum(axis=1)
    return attention * (after + 1e-6) / (before + 1e-6)
