"""What a bulk operation did."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

Progress = Callable[[int, int | None], object]


class Failure(NamedTuple):
    """An image or a folder that was passed over. `source` is its path, or else its key or position."""

    source: str
    reason: str


@dataclass(frozen=True)
class Report:
    """The keys that an operation added or replaced, left alone, moved to and removed; and what failed."""

    added: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    moved: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    failed: list[Failure] = field(default_factory=list)

    def __repr__(self) -> str:
        return f"<Report: {', '.join(f'{len(items)} {name}' for name, items in vars(self).items())}>"


def failure(source: str, error: Exception) -> Failure:
    """Return the failure of `source`, with a reason that does not name it a second time."""
    reason = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
    return Failure(source, reason.removeprefix(f"{source}: "))


class Counter:
    """Tells `progress` of each item that is dealt with."""

    def __init__(self, progress: Progress | None, total: int | None) -> None:
        self._progress, self._total, self._done = progress, total, 0

    def step(self) -> None:
        self._done += 1
        if self._progress:
            self._progress(self._done, self._total)
