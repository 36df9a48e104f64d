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

from attnindex.matching import agreement, differences

_OF_THUMBNAILS = (
    *("inliers", "correlation", "hue_correlation", "stored_share", "query_share", "coverage", "attention"),
    *("stored_attention", "hue_error", "attended_excess", "inlier_error", "overall_error"),
)
FEATURES = {
    "geometry": _OF_THUMBNAILS[:5],
    "thumbnail": _OF_THUMBNAILS,
    "detail": _OF_THUMBNAILS + differences.NAMES,
}


def thumbnail_features(inlier_scores: np.ndarray, measures: np.ndarray) -> np.ndarray:
    """Return a row of `FEATURES["thumbnail"]` for each alignment, given its row of `agreement.measure`.

    All but the coverage are logarithms, since ratios matter: of counts, of errors, and of what a
    correlation lacks from 1.
    """
    m = measures.T
    # A background is little attended in both pictures. An object may be in one, as on a crowded shelf.
    attention = np.maximum(m[agreement.QUERY_ATTENTION], m[agreement.STORED_ATTENTION]).clip(max=1)
    columns = [
        inlier_scores,
        1 / (1.02 - m[agreement.CORRELATION].clip(0, 1)),
        1 / (1.02 - m[agreement.HUE_CORRELATION].clip(max=1)),
        m[agreement.STORED_SHARE] + 0.02,
        m[agreement.QUERY_SHARE] + 0.02,
        np.exp(m[agreement.COVERAGE]),
        attention + 0.02,
        m[agreement.STORED_ATTENTION].clip(max=1.5) + 0.05,
        m[agreement.HUE_ERROR] + 0.03,
        (m[agreement.ATTENDED_ERROR] + 0.05) / (m[agreement.INLIER_ERROR] + 0.05),
        m[agreement.INLIER_ERROR] + 0.05,
        m[agreement.OVERALL_ERROR] + 0.05,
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
