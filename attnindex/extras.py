"""Telling the user which extra to install when a feature's library is missing."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec

from attnindex.errors import Error

PREBUILT = "attnindex._prebuilt"  # Only the edge wheel has this package, which holds its compiled kernels.


class MissingExtraError(Error, ImportError):
    """A feature needs a library that is not installed."""


def is_prebuilt() -> bool:
    spec = find_spec(PREBUILT)
    return spec is not None and spec.origin is not None  # An uninstall can leave an empty folder.


@cache
def has_pillow() -> bool:
    """Return whether Pillow is installed. The browser's wheel lacks it, and leaves decoding to the page."""
    return find_spec("PIL") is not None


def advice(extra: str, feature: str) -> str:
    """Return the line that tells a user how to install what `feature` needs."""
    if is_prebuilt():
        requirement = f"attnindex-edge[{extra}]"
    else:  # Here the libraries of "full" are plain dependencies.
        requirement = "attnindex" if extra == "full" else f"attnindex[{extra}]"
    return f"{feature} needs an extra: pip install '{requirement}'"


@contextmanager
def needs(extra: str, feature: str) -> Iterator[None]:
    """Within the block, turn the import of a missing library into a `MissingExtraError`."""
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] == __package__:
            raise
        raise MissingExtraError(advice(extra, feature), name=error.name) from error
