"""The options by which a query is compared."""

from dataclasses import dataclass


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
