"""The fitted weights by which an alignment is judged, and the features that they multiply.

`tools/fit.py matches` writes weights.json. It holds the log-odds of three questions, each as a network with
one hidden layer:

geometry   Is the alignment more than chance would give among a few thousand images?
thumbnail  Is this the very object, going by keypoints and thumbnails?
detail     The same, going by the detail picture too.
"""

import json
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from attnindex.matching import differences, thumbnails

_OF_THUMBNAILS = (
    *("inliers", "correlation", "hue_correlation", "stored_share", "query_share", "coverage", "attention"),
    *("stored_attention", "hue_error", "attended_excess", "inlier_error", "overall_error"),
)
FEATURES = {
    "geometry": _OF_THUMBNAILS[:5],
    "thumbnail": _OF_THUMBNAILS,
    "detail": _OF_THUMBNAILS + differences.NAMES,
}
# Agreeing in detail tells against chance by this much. More would verify strangers that look right by luck.
AGREEMENT_ODDS = 2.8


def thumbnail_features(inlier_scores: np.ndarray, measures: np.ndarray) -> np.ndarray:
    """Return a row of `FEATURES["thumbnail"]` for each alignment, given its `compare_thumbnails`.

    All but the coverage are logarithms, since ratios matter: of counts, of errors, and of what a
    correlation lacks from 1.
    """
    m = measures.T
    # A background is little attended in both pictures. An object may be in one, as on a crowded shelf.
    attention = np.maximum(m[thumbnails.QUERY_ATTENTION], m[thumbnails.STORED_ATTENTION]).clip(max=1)
    columns = [
        inlier_scores,
        1 / (1.02 - m[thumbnails.CORRELATION].clip(0, 1)),
        1 / (1.02 - m[thumbnails.HUE_CORRELATION].clip(max=1)),
        m[thumbnails.STORED_SHARE] + 0.02,
        m[thumbnails.QUERY_SHARE] + 0.02,
        np.exp(m[thumbnails.COVERAGE]),
        attention + 0.02,
        m[thumbnails.STORED_ATTENTION].clip(max=1.5) + 0.05,
        m[thumbnails.HUE_ERROR] + 0.03,
        (m[thumbnails.ATTENDED_ERROR] + 0.05) / (m[thumbnails.INLIER_ERROR] + 0.05),
        m[thumbnails.INLIER_ERROR] + 0.05,
        m[thumbnails.OVERALL_ERROR] + 0.05,
    ]
    return np.log(columns).T


class Network(NamedTuple):
    """Log-odds from rows of features, of which `hidden` has a row for each."""

    hidden: np.ndarray
    hidden_bias: np.ndarray
    output: np.ndarray
    output_bias: float

    def __call__(self, features: np.ndarray) -> np.ndarray:
        units = features[..., : len(self.hidden)] @ self.hidden + self.hidden_bias
        return units.clip(0) @ self.output + self.output_bias


@cache
def fitted(question: str) -> Network:
    """Return the network for a question. A feature that the file does not name has no weight."""
    saved = json.loads((files(__package__) / "weights.json").read_bytes())[question]
    hidden = [saved["hidden"].get(name, [0.0] * len(saved["output"])) for name in FEATURES[question]]
    return Network(
        np.array(hidden), np.array(saved["hidden_bias"]), np.array(saved["output"]), saved["output_bias"]
    )


def unless_by_chance(log_odds: np.ndarray, geometry: np.ndarray | float) -> np.ndarray:
    """Lower the log-odds of the very object where its alignment may be chance. The two risks add up."""
    return -np.logaddexp(-log_odds, -geometry - AGREEMENT_ODDS)
