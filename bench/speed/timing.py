"""Timing rivals in turn, so that a change in the machine's load hits all alike."""

import time
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

Clock = Callable[[], float]


def seconds(work: Callable[..., object], *arguments: Any, clock: Clock = time.perf_counter) -> float:
    start = clock()
    work(*arguments)
    return clock() - start


def laps(
    items: Iterable[Any], *rivals: Callable[[Any], object], clock: Clock = time.perf_counter
) -> np.ndarray:
    """Return the milliseconds that each item (a row) takes each rival (a column)."""
    return 1e3 * np.array([[seconds(rival, item, clock=clock) for rival in rivals] for item in items])


def race(
    items: Iterable[Any], *rivals: Callable[[Any], object], clock: Clock = time.perf_counter
) -> list[float]:
    """Return each rival's median milliseconds over the items."""
    return np.median(laps(items, *rivals, clock=clock), axis=0).tolist()


def report(work: str, ours: float, peer: str, theirs: float, unit: str = "ms") -> None:
    print(f"{work}: {ours:,.2f} {unit}; {peer}: {theirs:,.2f} {unit}; ratio {ours / theirs:.2f}", flush=True)
