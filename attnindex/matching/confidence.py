"""Confidences, log-odds, and the threshold at which a hit is verified. This module needs no NumPy."""

import math

MIN_VERIFIED_CONFIDENCE = 0.7
MIN_VERIFIED_LOG_ODDS = math.log(MIN_VERIFIED_CONFIDENCE / (1 - MIN_VERIFIED_CONFIDENCE))


def confidence_of(log_odds: float) -> float:
    """Return a chance to six digits. It is rounded down, so that those of rivals sum to at most 1."""
    return math.floor((1 + math.tanh(log_odds / 2)) / 2 * 1e6) / 1e6


def log_odds_of(confidence: float) -> float:
    return math.log(max(confidence, 1e-9) / max(1 - confidence, 1e-9))
