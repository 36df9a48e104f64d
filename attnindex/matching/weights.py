"""The fitted weights by which an alignment is judged, and the features that they multiply.

`tools/fit.py verdict` writes weights.json. It holds the log-odds of five questions, each as a network with
one hidden layer:

geometry   Is the alignment more than chance would give among a few thousand images?
thumbnail  Is this the very object, going by keypoints and thumbnails?
detail     The same, going by the change map too.
rivals     Do two stored pictures show two different things?
contest    Is this one of two rivals the very object, going by the cells in which they differ?
"""

import json
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import NamedTuple

import numpy as np

from attnindex.matching import thumbnails
from attnindex.matching.colours import OBJECT_COLOUR_FEATURES
from attnindex.matching.evidence import CHANGE_FEATURES

_OF_THUMBNAILS = (
    *("inliers", "correlation", "hue_correlation", "stored_share", "query_share", "coverage", "attention"),
    *("stored_attention", "hue_error", "attended_excess", "inlier_error", "overall_error"),
)
FEATURES = {
    "geometry": _OF_THUMBNAILS[:5],
    "thumbnail": _OF_THUMBNAILS,
    "detail": (*_OF_THUMBNAILS, "guided_matches", *CHANGE_FEATURES, *OBJECT_COLOUR_FEATURES),
}
FEATURES["rivals"] = FEATURES["detail"]
FEATURES["contest"] = (
    *("lead", "lead_significance", "own_fit", "rival_fit"),
    *(f"{side}_{name}" for side in ("own", "rival") for name in ("same", "changed", "worst")),
    *("own_log_odds", "rival_log_odds", "rivalry", "mask_area", "resolution", "mask_in_view"),
)
# Agreeing in detail tells against chance by this much. More would verify strangers that look right by luck.
AGREEMENT_ODDS = 2.4
# Detail raises the thumbnails' log-odds by at most this, so a search knows which pairs it can skip.
MAX_DETAIL_GAIN = 5.0
MAX_LOG_ODDS = 6.0  # The fit has too few wrong pairs to tell higher ones apart.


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


def fitted(question: str) -> Network:
    """Return the network for a question."""
    return saved_networks()[question]


@cache
def saved_networks() -> dict[str, Network]:
    return read_networks(files(__package__) / "weights.json", FEATURES)


def read_networks(file: Traversable, features: Mapping[str, Sequence[str]]) -> dict[str, Network]:
    """Read networks by their names, given the `features` of each. One that is left out has no weight."""
    return {
        question: Network(
            hidden=np.array(
                [saved["hidden"].get(name, [0.0] * len(saved["output"])) for name in features[question]]
            ),
            hidden_bias=np.array(saved["hidden_bias"]),
            output=np.array(saved["output"]),
            output_bias=saved["output_bias"],
        )
        for question, saved in json.loads(file.read_bytes()).items()
    }


def sigmoid(log_odds: np.ndarray) -> np.ndarray:
    """Return the chances that have these log-odds, which may be infinite."""
    return np.asarray((1 + np.tanh(log_odds / 2)) / 2)


def upper_bound(geometry: np.ndarray | float, log_odds: np.ndarray | float) -> np.ndarray:
    """Return the most that detail can make of the two log-odds that keypoints and thumbnails give."""
    return np.asarray(
        np.minimum(geometry + AGREEMENT_ODDS, log_odds + MAX_DETAIL_GAIN).clip(max=MAX_LOG_ODDS)
    )


def unless_by_chance(log_odds: np.ndarray, geometry: np.ndarray | float) -> np.ndarray:
    """Lower the log-odds of the very object where its alignment may be chance. The two risks add up."""
    return -np.logaddexp(-log_odds, -geometry - AGREEMENT_ODDS)
