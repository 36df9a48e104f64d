"""Downloading a model's file from Hugging Face, with nothing printed."""

import logging
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from attnindex.errors import PresetError


def download(repository: str, file: str, revision: str | None, failure: str) -> Path:
    """Return the file's place in the Hugging Face cache, or raise one line that starts with `failure`."""
    from huggingface_hub import hf_hub_download
    from tqdm import tqdm

    class NoBar(tqdm):
        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **{**options, "disable": True})

    try:
        with unlogged("huggingface_hub"):
            return Path(hf_hub_download(repository, file, revision=revision, tqdm_class=NoBar))
    except Exception as error:  # The hub's client lets the errors of its HTTP library through.
        raise PresetError(f"{failure}: {' '.join(str(error).split()) or type(error).__name__}") from error


@contextmanager
def unlogged(library: str) -> Iterator[None]:
    """Drop what this thread logs to the handler with which an imported `library` prints by itself."""
    thread = threading.get_ident()

    def of_others(record: logging.LogRecord) -> bool:
        return record.thread != thread

    with ExitStack() as stack:
        for handler in logging.getLogger(library).handlers:
            handler.addFilter(of_others)
            stack.callback(handler.removeFilter, of_others)
        yield
