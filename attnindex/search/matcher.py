"""What a preset decides about a search: where regions are compared, and how much each counts."""

import math
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Protocol

import numpy as np

from attnindex.search.batch import Batch
from attnindex.search.options import CompareOptions
from attnindex.search.significance import significances
from attnindex.store import Snapshot
from attnindex.vision.description import FIRST_OBJECT, UINT16_SCALE, Description
from attnindex.vision.descriptors.simhash import SimHash

MIN_COLOUR_COSINE = 0.65  # The least cosine between the colour histograms of two views of one object.
MAX_SMALL_INDEX = 30  # Among more images than this, the best stranger scores higher.


class Space(Protocol):
    """Where regions are compared, given the collection and the query's options."""

    def vectors(self, batch: Batch) -> np.ndarray:
        """Return a float32 vector for each region, of length at most about 1; near ones are alike."""

    def similarities(self, batch: Batch, query: Batch, used: np.ndarray) -> np.ndarray:
        """Return (regions of `batch`, `used` regions of `query`) float32 similarities in -1..1."""


class Matcher(ABC):
    """A preset's way to compare regions, under the `options` of one query.

    Attributes
    ----------
    shortlist
        How many candidates are scored. The less of the score that the codes hold, the more it takes.
    attended_share, attention_power
        The significance of the region that holds everything attended. Objects share the rest, by their
        attention to this power.
    temperature, box_temperature
        Top-down attention multiplies a region's significance by exp(similarity / temperature).
        Infinity leaves it as it is.
    lift
        The share of the way to 1 that a perfect alignment moves a score. Better regions need less.
    detect_score, sure_per_decade, sure_per_faintness
        `detect` takes a region for a stored object at this score. The other two are added for each tenfold
        growth past `MAX_SMALL_INDEX` images, and for each factor of e by which its objectness is below 1.
    crops
        Whether a query with no box is also compared as a tight crop of an object.
    colours
        The colour histogram within a descriptor that holds other things too.
    featureless_score
        The most that a blank query scores against anything but itself. Blank pictures have nearly the same
        descriptor, whatever their colour.
    defaults, features
        The variants that a paper's preset stands for, and the values of `features=` that it offers.
    """

    simhash: SimHash
    shortlist = 600
    attended_share = 0.5
    attention_power = 1.0
    temperature = 0.18  # It is gentle with no box, where scraps of background match too.
    box_temperature = 0.07
    lift = 0.8
    detect_score = 0.85
    detect_score_per_decade = 0.025
    detect_score_per_faintness = 0.01
    crops = False
    colours = slice(0)
    featureless_score = 1.0
    defaults = CompareOptions()
    features: tuple[str, ...] = ()

    def __init__(self, options: CompareOptions) -> None:
        unset = {name: value for name, value in vars(self.defaults).items() if getattr(options, name) is None}
        self.options = replace(options, **unset)
        if options.focus == "scene":  # Geometry speaks of objects.
            self.lift = 0.0

    @property
    def coded(self) -> bool:
        """Whether the stored codes stand for the features that are compared, and so can find candidates."""
        return self.options.features == self.defaults.features

    @abstractmethod
    def space(self, snapshot: Snapshot, *, boxed: bool = False) -> Space:
        """Return the space for this collection, and for a query that is `boxed` or not."""

    def attention(self, batch: Batch) -> np.ndarray:
        """Return each region's attention value, in 0..1."""
        return batch.rows["attention"] / UINT16_SCALE

    def objects(self, batch: Batch, attention: np.ndarray) -> np.ndarray:
        """Return `attention` for the objects that take part in a match, and 0 for all other rows."""
        return attention * (batch.positions >= FIRST_OBJECT)

    def share_colours(self, rows: np.ndarray, other: np.void) -> np.ndarray:
        """Return which regions could be the `other` by their colours. A like shape alone also scores high."""
        ours = self.simhash.numbers(rows["descriptor"])[:, self.colours].astype(float)
        theirs = self.simhash.numbers(other["descriptor"])[self.colours].astype(float)
        return ours @ theirs >= MIN_COLOUR_COSINE * np.linalg.norm(ours, axis=1) * np.linalg.norm(theirs)

    def min_detect_score(self, images: int, objectness: float) -> float:
        """Return the least score at which a region of this `objectness` is taken for one of `images`."""
        decades = math.log10(max(images / MAX_SMALL_INDEX, 1))
        return (
            self.detect_score
            + self.detect_score_per_decade * decades
            - self.detect_score_per_faintness * math.log(objectness)
        )

    def with_regions(self, description: Description, rows: np.ndarray) -> Description:
        """Return a stored description with only these of its regions."""
        return replace(description, regions=description.regions[rows])

    def prior(self, batch: Batch) -> np.ndarray:
        """Return each region's significance when there is no query."""
        return significances(batch, self.objects(batch, self.attention(batch)), self.attended_share)
