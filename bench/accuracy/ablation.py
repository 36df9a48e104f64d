"""The default preset, with one part taken out at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from unittest.mock import patch

import numpy as np

from attnindex import Index
from attnindex.presets.default.describer import DefaultDescriber
from attnindex.presets.default.matcher import DefaultMatcher
from attnindex.presets.table import PRESETS
from attnindex.search.spaces.greys import GreyAwareSpace
from attnindex.store import Snapshot
from attnindex.vision.regions.segmentation import Segmentation
from tools.datasets.indexes import indexed
from tools.datasets.labelled import Labelled


class WithoutAttention(DefaultDescriber):
    """Describes each picture as one evenly weighted region."""

    def segment_pixels(self, pixels: np.ndarray) -> Segmentation:
        seen = super().segment_pixels(pixels)
        return Segmentation.of(pixels, seen.attention, np.ones_like(seen.weights), [])


class WithoutStatistics(DefaultMatcher):
    """Centres descriptors on the built-in typical one, not on the collection's mean."""

    centre = DefaultMatcher.simhash.typical

    def space(self, snapshot: Snapshot, *, boxed: bool = False) -> GreyAwareSpace:
        usual = super().space(snapshot)
        return replace(usual, full=replace(usual.full, centre=self.centre))


class WithoutCentring(WithoutStatistics):
    """Compares descriptors as they are."""

    centre = np.zeros_like(WithoutStatistics.centre)


class WithoutTopDown(DefaultMatcher):
    """Leaves each region the significance that it has with no query."""

    temperature = box_temperature = np.inf


DEFAULT = PRESETS["default"]
ABLATIONS = {
    "without keypoints": DEFAULT._replace(keypoints=False),
    "without attention": DEFAULT._replace(describer=lambda: WithoutAttention),
    "without dataset statistics": DEFAULT._replace(matcher=WithoutStatistics),
    "without any centring": DEFAULT._replace(matcher=WithoutCentring),
    "without top-down attention": DEFAULT._replace(matcher=WithoutTopDown),
}


@contextmanager
def ablated(data: Labelled, name: str) -> Iterator[Index]:
    """Yield an index of the folder under one of `ABLATIONS`."""
    with patch.dict(PRESETS, default=ABLATIONS[name]), indexed(data) as index:
        yield index
