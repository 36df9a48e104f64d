"""How far a verdict raises the score that an image has by its regions.

A verified image scores by its log-odds, so the one that agrees best comes first. Any other is lifted by
the product of three ramps, which were tuned for ranking. Each is a pair of inputs and outputs.
"""

import math

import numpy as np

from attnindex.matching.confidence import MIN_VERIFIED_LOG_ODDS
from attnindex.matching.thumbnails import QUERY_ATTENTION, STORED_ATTENTION
from attnindex.matching.verdict import MIN_GEOMETRY_LOG_ODDS, Verdict
from attnindex.matching.weights import MAX_LOG_ODDS

LOG_ODDS_RAMP = (-9, -6, -4, -2, -1, 1, 5), (0.03, 0.12, 0.3, 0.62, 0.82, 0.95, 1)
GEOMETRY_RAMP = (MIN_GEOMETRY_LOG_ODDS, -2.5), (0, 1)
ATTENTION_RAMP = (0, 0.8), (0, 1)  # The inliers' attention is low on a shared background.
STAND_IN_MARGIN = 2.0  # Log-odds stand in for the geometry, less this.
USUAL_SIZE = 5000  # Among more images chance gives more alignments, so the odds of their geometry fall.
MIN_VERIFIED_SCORE = 0.99
VERIFIED_SCORE_RAMP = (MIN_VERIFIED_LOG_ODDS, MAX_LOG_ODDS), (MIN_VERIFIED_SCORE, 0.995)
# The surest images rise further by their regions, so that a copy leads other views of its object.
MIN_SUREST_LOG_ODDS = MAX_LOG_ODDS - 0.001


def max_lift(log_odds: np.ndarray | float) -> np.ndarray:
    """Return the lift of verdicts with these log-odds, if nothing else holds it back."""
    return np.asarray(np.interp(log_odds, *LOG_ODDS_RAMP))


def lift_of(verdict: Verdict, size: int) -> float:
    """Return a verdict's lift, in 0..1, in an index of `size` images."""
    lift = float(max_lift(verdict.log_odds))
    if verdict.verified:
        return lift
    attention = verdict.measures[[QUERY_ATTENTION, STORED_ATTENTION]].max()
    # Where the detail agrees the alignment is no chance, so the log-odds stand in if they are much higher.
    geometry = max(verdict.geometry - math.log(max(size / USUAL_SIZE, 1)), verdict.log_odds - STAND_IN_MARGIN)
    return lift * float(np.interp(geometry, *GEOMETRY_RAMP) * np.interp(attention, *ATTENTION_RAMP))


def lifted(scores: np.ndarray, log_odds: np.ndarray, lifts: np.ndarray, strength: float) -> np.ndarray:
    """Return the scores after verdicts with these `log_odds` and `lifts`, given the preset's `strength`."""
    raised = scores + (MIN_VERIFIED_SCORE - scores).clip(0) * lifts * strength
    by_odds = np.interp(log_odds, *VERIFIED_SCORE_RAMP)
    by_odds = np.maximum(by_odds + (1 - by_odds) * scores * (log_odds >= MIN_SUREST_LOG_ODDS), scores)
    return rounded(np.where((log_odds >= MIN_VERIFIED_LOG_ODDS) & (strength > 0), by_odds, raised))


def rounded(scores: np.ndarray) -> np.ndarray:
    """Drop the digits that are rounding error, so that an image's score against itself is 1."""
    return scores.clip(0, 1).round(6)
