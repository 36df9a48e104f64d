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
    """The keys that an operation added or replaced, left alone, moved to and removed; and what failed.

    `from_previews` has those of `added` that a rebuild described from their previews.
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
    """Return the failure of `source`, with a reason that does not name it a second time."""
    reason = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
    return Failure(source, reason.removeprefix(f"{source}: "))


def left_out(key: str | None, image_id: int, error: Exception) -> Failure:
    """Return the failure of a stored image that is too damaged to be copied or described again."""
    return Failure(f"<image {image_id}>" if key is None else key, f"left out: {error}")


class Counter:
    """Tells `progress` of each item that is dealt with."""

    def __init__(self, progress: Progress | None, total: int | None) -> None:
        self._progress, self._total, self._done = progress, total, 0

    def expect(self, more: int) -> None:
        if self._total is not None:
            self._total += more

    def step(self) -> None:
        self._done += 1
        if self._progress:
            self._progress(self._done, self._total)
