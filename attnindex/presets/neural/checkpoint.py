"""The files of a pretrained network: finding them, fetching them once, and telling them from others."""

import logging
import re
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import xxhash
from tqdm import tqdm

from attnindex.errors import PresetError
from attnindex.extras import advice

# Nothing else of a repository is fetched or read, so neither its code nor a pickle can run.
CONFIG, WEIGHTS = "config.json", "model.safetensors"

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*(@[0-9a-f]{40})?")  # With or without a commit.


def require_extra() -> None:
    if not all(map(find_spec, ("torch", "transformers"))):
        raise PresetError(f"{advice('neural', 'a DINOv2 model')}, or pass your own function as model=")


def is_hub_name(name: str) -> bool:
    return bool(_HUB_NAME.fullmatch(name)) and not Path(name).is_dir()


def find_checkpoint(name: str, wanted: str | None = None) -> Path:
    """Return the folder of a model, given that folder or a name on Hugging Face.

    Of the cached revisions of a name that gives none, one with the `wanted` fingerprint is preferred.
    """
    require_extra()
    if is_hub_name(name):
        return _cached(name, wanted)
    folder = Path(name)
    if not folder.is_dir():
        raise PresetError(f"there is no model folder {name}; if it has moved, pass its new place as model=")
    for file in CONFIG, WEIGHTS:
        if not (folder / file).is_file():
            raise PresetError(f"{folder} has no {file}; a model folder holds {CONFIG} and {WEIGHTS}")
    return folder


def fingerprint(folder: Path) -> str:
    """Hash the tensors, not their file, which differs from one `save_pretrained` to another."""
    from safetensors import SafetensorError, deserialize

    try:
        tensors = dict(deserialize((folder / WEIGHTS).read_bytes()))
    except (OSError, SafetensorError) as error:
        raise PresetError(f"{folder / WEIGHTS} cannot be read: {error}") from error
    digest = xxhash.xxh3_128()
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor['dtype']} {tensor['shape']}".encode())
        digest.update(tensor["data"])
    return digest.hexdigest()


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


class _NoBar(tqdm):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **{**options, "disable": True})


def _cached(name: str, wanted: str | None) -> Path:
    """Return the model's folder in the Hugging Face cache. The network is used only if it is not there."""
    from huggingface_hub import hf_hub_download

    repository, _, revision = name.partition("@")
    for folder in _snapshots(repository):
        if folder.name == revision or (not revision and (wanted is None or fingerprint(folder) == wanted)):
            return folder
    try:
        with unlogged("huggingface_hub"):
            config = hf_hub_download(repository, CONFIG, revision=revision or None, tqdm_class=_NoBar)
            folder = Path(config).parent  # It is named for its commit.
            hf_hub_download(repository, WEIGHTS, revision=folder.name, tqdm_class=_NoBar)
            return folder
    except Exception as error:  # The hub's client lets the errors of its HTTP library through.
        raise PresetError(
            f"the model {name!r} is not a folder, and cannot be downloaded from Hugging Face: {error}"
        ) from error


def _snapshots(repository: str) -> list[Path]:
    """Return the cached revisions that have both files: that of `main`, which any program may move, first."""
    from huggingface_hub import constants

    root, main = Path(constants.HF_HUB_CACHE, f"models--{repository.replace('/', '--')}"), None
    with suppress(OSError):
        main = (root / "refs" / "main").read_text().strip()
    whole = [f for f in root.glob("snapshots/*") if (f / CONFIG).is_file() and (f / WEIGHTS).is_file()]
    return sorted(whole, key=lambda folder: (folder.name != main, -folder.stat().st_mtime))
