"""The report of a bulk operation, and the counter of its progress."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

Progress = Callable[[int, int | None], object]


class Failure(NamedTuple):
    """An image or a folder that was skipped. `source` is its path, or else its key or position."""

    source: str
    reason: str


@dataclass(frozen=True)
class Report:
    """The keys that an operation added or replaced, left alone, moved to and removed, and what failed.

    `from_previews` lists the added keys whose images a rebuild had to describe from their previews.
    """

    added: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    moved: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    failed: list[Failure] = field(default_factory=list)
    from_previews: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        shown = {name: items for name, items in vars(self).items() if items or name != "from_previews"}
        return f"<Report: {', '.join(f'{len(items)} {name}' for name, items in shown.items())}>"


def failure(source: str, error: Exception) -> Failure:
    """Return the failure of `source`, with a reason that does not repeat its name."""
    reason = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
    return Failure(source, reason.removeprefix(f"{source}: "))


def damage_failure(key: str | None, image_id: int, error: Exception) -> Failure:
    """Return the failure of a stored image that is too damaged to be copied or described again."""
    return Failure(f"<image {image_id}>" if key is None else key, f"left out: {error}")


@dataclass
class ProgressCounter:
    """Counts finished items, and calls `progress` once for each. `total` is None if it is unknown."""

    progress: Progress | None = None
    total: int | None = None
    done: int = 0

    def add_to_total(self, count: int) -> None:
        if self.total is not None:
            self.total += count

    def step(self, count: int = 1) -> None:
        for _ in range(count):
            self.done += 1
            if self.progress:
                self.progress(self.done, self.total)
