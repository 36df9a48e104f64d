"""Finding, downloading and fingerprinting the checkpoint of a pretrained network."""

import json
import re
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import xxhash

from attnindex.errors import PresetError
from attnindex.extras import advice
from attnindex.presets.hub import download

# No other file of a repository is downloaded or read, so neither its code nor a pickle can run.
CONFIG_FILE = "config.json"
WEIGHTS_FILE = "model.safetensors"

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*(@[0-9a-f]{40})?")  # The commit is optional.


def is_hub_name(name: str) -> bool:
    return bool(_HUB_NAME.fullmatch(name)) and not Path(name).is_dir()


def find_checkpoint(name: str, wanted: str | None = None) -> Path:
    """Return the folder of a model, given that folder or a name on Hugging Face.

    If the name has no commit, a cached revision with the `wanted` fingerprint is preferred.
    """
    if not all(map(find_spec, ("torch", "transformers"))):
        raise PresetError(f"{advice('neural', 'a DINOv2 model')}, or pass your own function as model=")
    if is_hub_name(name):
        return _cached(name, wanted)
    folder = Path(name)
    if not folder.is_dir():
        raise PresetError(f"there is no model folder {name}; if it has moved, pass its new place as model=")
    for file in CONFIG_FILE, WEIGHTS_FILE:
        if not (folder / file).is_file():
            raise PresetError(
                f"{folder} has no {file}; a model folder holds {CONFIG_FILE} and {WEIGHTS_FILE}"
            )
    return folder


def fingerprint(folder: Path) -> str:
    """Hash a checkpoint's tensors. The file itself differs from one `save_pretrained` to another."""
    from safetensors import SafetensorError, deserialize

    try:
        tensors = dict(deserialize((folder / WEIGHTS_FILE).read_bytes()))
    except (OSError, SafetensorError) as error:
        raise PresetError(f"{folder / WEIGHTS_FILE} cannot be read: {error}") from error
    digest = xxhash.xxh3_128()
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor['dtype']} {tensor['shape']}".encode())
        digest.update(tensor["data"])
    return digest.hexdigest()


def _cached(name: str, wanted: str | None) -> Path:
    """Return the model's folder in the Hugging Face cache. Download it only if it is missing or damaged."""
    repository, _, revision = name.partition("@")
    for folder in _snapshots(repository):
        if revision and folder.name != revision:
            continue
        found = _intact_fingerprint(folder)
        if found and wanted in (None, found):
            return folder
        # A commit has one content, so other weights there are damaged too. A snapshot is named by its commit.
        if revision or not found:
            failure = f"{folder} is damaged, and cannot be downloaded again from Hugging Face"
            for file in CONFIG_FILE, WEIGHTS_FILE:
                download(repository, file, folder.name, failure, again=True)
            if revision or wanted in (None, fingerprint(folder)):
                return folder
    failure = f"the model {name!r} is not a folder, and cannot be downloaded from Hugging Face"
    folder = download(repository, CONFIG_FILE, revision or None, failure).parent
    download(repository, WEIGHTS_FILE, folder.name, failure)
    return folder


def _intact_fingerprint(folder: Path) -> str | None:
    """Return a checkpoint's fingerprint, or None if either of its files cannot be parsed."""
    with suppress(OSError, ValueError):  # A PresetError is a ValueError.
        json.loads((folder / CONFIG_FILE).read_bytes())
        return fingerprint(folder)
    return None


def _snapshots(repository: str) -> list[Path]:
    """Return the cached revisions that have both files.

    The revision of `main` comes first, and then the newest. Any program that shares the cache may move
    `main`.
    """
    from huggingface_hub import constants

    root, main = Path(constants.HF_HUB_CACHE, f"models--{repository.replace('/', '--')}"), None
    with suppress(OSError):
        main = (root / "refs" / "main").read_text().strip()
    complete = [
        f for f in root.glob("snapshots/*") if (f / CONFIG_FILE).is_file() and (f / WEIGHTS_FILE).is_file()
    ]
    return sorted(complete, key=lambda folder: (folder.name != main, -folder.stat().st_mtime))
