"""The fitted weights by which an alignment is judged, and the features that they multiply."""

import json
from collections.abc import Mapping
from functools import cache
from importlib.resources import files

import numpy as np

from attnindex.matching import agreement

Features = Mapping[str, np.ndarray]


def features(inlier_scores: np.ndarray, measures: np.ndarray) -> Features:
    """Return each feature's value for every alignment, given their rows of `agreement.measure`."""
    m = measures.T
    lightness, hue = m[agreement.CORRELATION].clip(0), m[agreement.HUE_CORRELATION]
    return {
        "bias": np.ones(len(measures)),
        "inlier_score": inlier_scores,
        "log_inlier_score": np.log(inlier_scores),
        "correlation": lightness,
        "hue_correlation": hue,
        # Nearly perfect correlations confirm an object that has few keypoints.
        "exactness": np.interp(np.minimum(lightness, hue), (0.85, 0.97), (0, 1)),
        # A small part of a picture has many places to choose from, so it fits one by chance more often.
        "log_stored_share": np.log(m[agreement.STORED_SHARE] + 0.02),
        "log_query_share": np.log(m[agreement.QUERY_SHARE] + 0.02),
        "coverage": m[agreement.COVERAGE],
        # A background is little attended in both pictures. An object may be in one, as on a crowded shelf.
        "log_attention": np.log(
            np.maximum(m[agreement.QUERY_ATTENTION], m[agreement.STORED_ATTENTION]).clip(max=1)
        ),
        "log_hue_error": np.log(m[agreement.HUE_ERROR] + 0.03),
        "log_attended_excess": np.log(
            (m[agreement.ATTENDED_ERROR] + 0.05) / (m[agreement.INLIER_ERROR] + 0.05)
        ),
    }


@cache
def fitted() -> dict[str, dict[str, float]]:
    """Return the weights of each question, by feature."""
    return json.loads((files(__package__) / "weights.json").read_bytes())


def weigh(question: str, values: Features) -> np.ndarray:
    weights = fitted()[question]
    return np.column_stack([values[name] for name in weights]) @ np.array(list(weights.values()))
