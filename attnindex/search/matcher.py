"""What a preset decides about a search: where regions are compared, and how much each counts."""

import math
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Protocol

import numpy as np

from attnindex.search.batch import Batch
from attnindex.search.options import Options
from attnindex.search.significance import significances
from attnindex.store import Snapshot
from attnindex.vision.description import FIRST_OBJECT, UINT16_SCALE, Description
from attnindex.vision.descriptors.simhash import SimHash

SAME_COLOURS = 0.65  # The least cosine between the colour histograms of two views of one object.
FEW = 30  # Among more images than this, the best stranger scores higher.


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
    sure, sure_per_decade, sure_per_faintness
        `detect` takes a region for a stored object at a score of `sure`. The others are added for each
        tenfold growth past `FEW` images, and for each factor of e by which it is less likely to be an object.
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
    attended_share, attention_power = 0.5, 1.0
    temperature, box_temperature = 0.18, 0.07  # Gentle with no box, where scraps of background match too.
    lift = 0.8
    sure, sure_per_decade, sure_per_faintness = 0.85, 0.025, 0.01
    crops = False
    colours = slice(0)
    featureless_score = 1.0
    defaults = Options()
    features: tuple[str, ...] = ()

    def __init__(self, options: Options) -> None:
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
        return ours @ theirs >= SAME_COLOURS * np.linalg.norm(ours, axis=1) * np.linalg.norm(theirs)

    def sure_score(self, images: int, objectness: float) -> float:
        """Return the least score at which a region of this `objectness` is one of so many stored objects."""
        decades = math.log10(max(images / FEW, 1))
        return self.sure + self.sure_per_decade * decades - self.sure_per_faintness * math.log(objectness)

    def with_regions(self, description: Description, rows: np.ndarray) -> Description:
        """Return a stored description with only these of its regions."""
        return replace(description, regions=description.regions[rows])

    def prior(self, batch: Batch) -> np.ndarray:
        """Return each region's significance when there is no query."""
        return significances(batch, self.objects(batch, self.attention(batch)), self.attended_share)
