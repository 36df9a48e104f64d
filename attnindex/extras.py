"""What is installed: the compiled library, and the extras. A feature whose extra is missing names it."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from pathlib import Path

from attnindex.errors import Error

PREBUILT = "attnindex._prebuilt"  # Where a wheel has compiled kernels, this package holds their library.


class MissingExtraError(Error, ImportError):
    """A feature needs a library that is not installed."""


@cache
def is_prebuilt() -> bool:
    """Return whether the package `PREBUILT` can be imported.

    Python that is started in a checkout imports the source there, and not the copy that pip installed from
    it. That source is then given the installed library, since it has no numba to compile with.
    """
    spec = find_spec(PREBUILT)
    if spec is not None and spec.origin is not None:  # An uninstall can leave an empty folder.
        return True
    spec = PathFinder.find_spec(PREBUILT, [str(Path(folder, "attnindex")) for folder in sys.path])
    if spec is None or spec.origin is None:
        return False
    sys.modules[PREBUILT] = module_from_spec(spec)  # Its __init__.py holds no code.
    return True


@cache
def has_pillow() -> bool:
    """Return whether Pillow is installed. The browser's wheel lacks it, and leaves decoding to the page."""
    return find_spec("PIL") is not None


def advice(extra: str, feature: str) -> str:
    """Return the line that tells a user how to install what `feature` needs."""
    quote = '"' if sys.platform == "win32" else "'"  # cmd.exe would pass single quotes on to pip.
    return f"{feature} needs an extra: pip install {quote}attnindex[{extra}]{quote}"


@contextmanager
def needs(extra: str, feature: str) -> Iterator[None]:
    """Within the block, turn the import of a missing library into a `MissingExtraError`."""
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] == __package__:
            raise
        raise MissingExtraError(advice(extra, feature), name=error.name) from error
