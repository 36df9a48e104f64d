"""A described query, and the options by which it is compared."""

from dataclasses import dataclass

from attnindex.description import Description
from attnindex.images import Picture
from attnindex.regions.percept import Percept


@dataclass(frozen=True, eq=False)
class Query:
    """What is searched for. Scoring needs only the description, which may be that of a stored image.

    Attributes
    ----------
    boxed
        The user has marked the object: the description holds only it, and `picture` is the part around it.
    picture, percept
        What was described. Only `explain` and the thesis' top-down variants read them.
    """

    description: Description
    boxed: bool = False
    picture: Picture | None = None
    percept: Percept | None = None


@dataclass(frozen=True)
class Options:
    """How to compare; see `Index.query`. All but `focus` are variants, read only under `papers/`."""

    focus: str = "object"
    attention: str | None = None
    significance: str | None = None
    features: str | None = None
    query_regions: int | None = None
    stored_regions: int | None = None

    def __post_init__(self) -> None:
        if self.focus not in ("object", "scene"):
            raise ValueError(f"focus={self.focus!r}: it takes one of 'object', 'scene'")

    @property
    def has_variants(self) -> bool:
        return self != Options(self.focus)
