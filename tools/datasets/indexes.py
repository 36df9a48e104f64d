"""Temporary indexes of labelled folders."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from attnindex import Index
from tools.datasets.labelled import Labelled


@contextmanager
def temporary_index(start: Path | None = None, **options: Any) -> Iterator[Index]:
    """Yield an empty index, or a copy of the one at `start`. The options are those of `Index.open`."""
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "bench.attn"
        if start:
            shutil.copy(start, path)
        with Index.open(path, **{"previews": False, **options}) as index:
            yield index


def add_all(index: Index, items: Iterable[Any]) -> None:
    """As `add_many`, but a bad image ends the run, since the figures would be of another set."""
    if failed := index.add_many(items).failed:
        raise ValueError(f"{len(failed)} images cannot be read, such as {failed[0]}")


@contextmanager
def indexed(data: Labelled, start: Path | None = None, **options: Any) -> Iterator[Index]:
    """Yield a `temporary_index` with the folder's images in it, whose metadata lists their `labels`."""
    with temporary_index(start, **options) as index:
        names = {key: [label.name for label in labels] for key, labels in data.labels.items()}
        add_all(index, ((key, data.path(key), {"labels": names[key]}) for key in data.labels))
        yield index
