"""The default preset, with one part taken out at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from unittest.mock import patch

import numpy as np

from attnindex import Index
from attnindex.presets.default.matcher import DefaultMatcher
from attnindex.presets.default.preset import DefaultPreset
from attnindex.regions.percept import Percept
from attnindex.search.spaces.greys import GreyAwareSpace
from attnindex.store import Snapshot
from bench.labelled import Labelled, indexed


class WithoutAttention(DefaultPreset):
    """Describes each picture as one evenly weighted region."""

    def perceive(self, pixels: np.ndarray) -> Percept:
        seen = super().perceive(pixels)
        return Percept.of(pixels, seen.attention, np.ones_like(seen.weights), [])


class WithoutKeypoints(DefaultPreset):
    """Ranks by regions alone."""

    has_keypoints = False


class WithoutStatistics(DefaultMatcher):
    """Centres descriptors on the built-in typical one, not on the collection's mean."""

    centre = DefaultMatcher.sketch.typical

    def space(self, snapshot: Snapshot, *, boxed: bool = False) -> GreyAwareSpace:
        usual = super().space(snapshot)
        return replace(usual, full=replace(usual.full, centre=self.centre))


class WithoutCentring(WithoutStatistics):
    """Compares descriptors as they are."""

    centre = np.zeros_like(WithoutStatistics.centre)


class WithoutTopDown(DefaultMatcher):
    """Leaves each region the significance that it has with no query."""

    temperature = box_temperature = np.inf


ABLATIONS = {
    "without keypoints": (WithoutKeypoints, DefaultMatcher),
    "without attention": (WithoutAttention, DefaultMatcher),
    "without dataset statistics": (DefaultPreset, WithoutStatistics),
    "without any centring": (DefaultPreset, WithoutCentring),
    "without top-down attention": (DefaultPreset, WithoutTopDown),
}


@contextmanager
def ablated(data: Labelled, name: str) -> Iterator[Index]:
    """Yield an index of the folder under one of `ABLATIONS`."""
    preset, matcher = ABLATIONS[name]
    with (
        patch("attnindex.index.load_preset", return_value=preset()),
        patch("attnindex.retrieval.DefaultMatcher", matcher),
        indexed(data) as index,
    ):
        yield index
