"""A query, its options, and the stages by which a preset matches it."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Protocol, Self

import numpy as np

from attnindex.description import Description
from attnindex.descriptors.sketch import Sketch
from attnindex.images import Picture
from attnindex.regions.percept import Percept
from attnindex.search.batch import Batch
from attnindex.store import Snapshot

FOCUSES = ("object", "scene")
ATTENTIONS = ("itti-koch", "bottom-up", "top-down-normalization", "top-down-weighting")
SIGNIFICANCES = ("av", "ap", "rf-ipf", "av-ipf")


@dataclass(frozen=True)
class Options:
    """How to compare; see `Index.query`. None leaves the choice to the preset."""

    focus: str = "object"
    attention: str | None = None
    significance: str | None = None
    features: str | None = None
    query_regions: int | None = None
    stored_regions: int | None = None

    def checked(self, matching: "Matching", preset: str) -> Self:
        """Refuse what the preset cannot serve, and fill in its defaults."""
        offered = {
            "focus": FOCUSES,
            "attention": ATTENTIONS,
            "significance": SIGNIFICANCES,
            "features": matching.features,
        }
        for name, choices in offered.items():
            value = getattr(self, name)
            if value not in choices and (value is not None or name == "focus"):
                takes = f"one of {', '.join(map(repr, choices))}" if choices else "no value"
                raise ValueError(f"{name}={value!r}: under the preset {preset!r} it takes {takes}")
        for name in ("query_regions", "stored_regions"):
            if getattr(self, name) is not None and operator.index(getattr(self, name)) < 1:
                raise ValueError(f"{name} must be at least 1")
        for name in ("attention", "significance", "query_regions", "stored_regions"):
            if self.focus == "scene" and getattr(self, name) is not None:
                raise ValueError(f'{name} weighs regions, and focus="scene" matches none')
        unset = {
            name: value for name, value in vars(matching.defaults).items() if getattr(self, name) is None
        }
        return replace(self, **unset)


@dataclass(frozen=True, eq=False)
class Query:
    """A described query. If it is `boxed`, the user has located the object, and `picture` is around it."""

    picture: Picture
    percept: Percept
    description: Description
    boxed: bool
    options: Options

    @property
    def batch(self) -> Batch:
        return Batch.of(self.description)


class Space(Protocol):
    """Where regions are compared, given the collection and the query's options."""

    def vectors(self, batch: Batch) -> np.ndarray:
        """Return a float32 vector for each region, of length at most about 1; near ones are alike."""

    def similarities(self, batch: Batch, query: Batch, used: np.ndarray) -> np.ndarray:
        """Return (regions of `batch`, `used` regions of `query`) float32 similarities in -1..1."""


@dataclass(frozen=True)
class Matching:
    """The stages and settings of a preset's search.

    Attributes
    ----------
    space
        Makes the space from the collection, the options, and the query if there is one.
    attend
        Gives each region of a batch its attention value under the query's `attention` option, or 0 if
        it is not attended.
    value
        Gives the regions of a batch their attention values as they were when described.
    attended_share
        The significance of the region that holds everything attended; objects share the rest.
    temperature, box_temperature
        Top-down attention multiplies a region's significance by exp(similarity / temperature).
        Infinity leaves it as it is.
    shortlist
        How many images are ranked in full. The less of the score that the codes hold, the more it takes.
    crops
        Whether a query with no box is also read as a tight crop of an object.
    unsketched
        The `features` that the sketch says too little about to make a shortlist.
    repeating
        Ends an image's scan path when no count of regions is asked for: see `regions.growing.repeating`.
    """

    sketch: Sketch
    space: Callable[[Snapshot, Options, Query | None], Space]
    attend: Callable[[Snapshot, Query, Batch], np.ndarray]
    value: Callable[[Batch], np.ndarray]
    attended_share: float
    temperature: float
    box_temperature: float
    defaults: Options = field(default_factory=lambda: Options(significance="av"))
    features: tuple[str, ...] = ()
    crops: bool = False
    shortlist: int = 600
    unsketched: tuple[str, ...] = ()
    repeating: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray] | None = None
