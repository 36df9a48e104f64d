"""Downloading a model's file from Hugging Face, with nothing printed."""

import logging
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from attnindex.errors import PresetError


def download(repository: str, file: str, revision: str | None, failure: str, *, again: bool = False) -> Path:
    """Return the file's path in the Hugging Face cache. An error is one line that starts with `failure`.

    With `again`, a cached copy is replaced. Deleting a damaged one would not do, as the cache keeps its
    content under a second name.
    """
    from huggingface_hub import hf_hub_download
    from tqdm import tqdm

    class NoBar(tqdm):
        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **{**options, "disable": True})

    try:
        with silenced_logs("huggingface_hub"), _silenced_warnings("huggingface_hub"):
            path = hf_hub_download(
                repository, file, revision=revision, force_download=again, tqdm_class=NoBar
            )
        return Path(path)
    except Exception as error:  # The hub's client lets the errors of its HTTP library through.
        raise PresetError(f"{failure}: {' '.join(str(error).split()) or type(error).__name__}") from error


@contextmanager
def _silenced_warnings(library: str) -> Iterator[None]:
    """Ignore a library's warnings. `catch_warnings` would also undo the filters that other threads add."""
    filters: Any = warnings.filters
    filters.insert(0, entry := ("ignore", None, Warning, re.compile(rf"{library}\b"), 0))
    try:
        yield
    finally:
        with suppress(ValueError):  # Another thread may have reset the filters.
            filters.remove(entry)


@contextmanager
def silenced_logs(library: str) -> Iterator[None]:
    """Silence this thread in the log handlers that an imported `library` has installed for itself."""
    thread = threading.get_ident()

    def is_from_other_thread(record: logging.LogRecord) -> bool:
        return record.thread != thread

    with ExitStack() as stack:
        for handler in logging.getLogger(library).handlers:
            handler.addFilter(is_from_other_thread)
            stack.callback(handler.removeFilter, is_from_other_thread)
        yield
