"""The default preset, with one part taken out at a time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from unittest.mock import patch

import numpy as np

from attnindex import Index
from attnindex.presets import Preset, load_preset
from attnindex.regions.percept import Percept
from bench.labelled import Labelled, indexed


def without_attention(preset: Preset) -> Preset:
    """Describe each picture as one evenly weighted region."""

    def perceive(pixels: np.ndarray) -> Percept:
        seen = preset.perceive(pixels)
        return Percept.of(pixels, seen.attention, np.ones_like(seen.weights), [])

    return replace(preset, perceive=perceive)


def without_statistics(preset: Preset) -> Preset:
    """Centre descriptors on the built-in typical one, not on the collection's mean."""
    return _centred(preset, preset.matching.sketch.typical)


def without_centring(preset: Preset) -> Preset:
    """Compare descriptors as they are."""
    return _centred(preset, np.zeros_like(preset.matching.sketch.typical))


def without_top_down(preset: Preset) -> Preset:
    """Leave each region the significance that it has with no query."""
    return replace(preset, matching=replace(preset.matching, temperature=np.inf, box_temperature=np.inf))


ABLATIONS: dict[str, Callable[[Preset], Preset]] = {
    "without attention": without_attention,
    "without dataset statistics": without_statistics,
    "without any centring": without_centring,
    "without top-down attention": without_top_down,
}


@contextmanager
def ablated(data: Labelled, name: str) -> Iterator[Index]:
    """Yield an index of the folder under one of `ABLATIONS`."""
    variant = ABLATIONS[name](load_preset("default"))
    with patch("attnindex.index._load_preset", return_value=variant), indexed(data) as index:
        yield index


def _centred(preset: Preset, centre: np.ndarray) -> Preset:
    def space(*arguments):
        usual = preset.matching.space(*arguments)
        return replace(usual, full=replace(usual.full, centre=centre))

    return replace(preset, matching=replace(preset.matching, space=space))
