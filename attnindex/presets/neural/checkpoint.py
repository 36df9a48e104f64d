"""The files of a pretrained network: finding them, fetching them once, and telling them from others."""

import re
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import xxhash

from attnindex.errors import PresetError
from attnindex.extras import advice
from attnindex.presets.hub import download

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


def _cached(name: str, wanted: str | None) -> Path:
    """Return the model's folder in the Hugging Face cache. The network is used only if it is not there."""
    repository, _, revision = name.partition("@")
    for folder in _snapshots(repository):
        if folder.name == revision or (not revision and (wanted is None or fingerprint(folder) == wanted)):
            return folder
    failure = f"the model {name!r} is not a folder, and cannot be downloaded from Hugging Face"
    folder = download(repository, CONFIG, revision or None, failure).parent  # It is named for its commit.
    download(repository, WEIGHTS, folder.name, failure)
    return folder


def _snapshots(repository: str) -> list[Path]:
    """Return the cached revisions that have both files: that of `main`, which any program may move, first."""
    from huggingface_hub import constants

    root, main = Path(constants.HF_HUB_CACHE, f"models--{repository.replace('/', '--')}"), None
    with suppress(OSError):
        main = (root / "refs" / "main").read_text().strip()
    whole = [f for f in root.glob("snapshots/*") if (f / CONFIG).is_file() and (f / WEIGHTS).is_file()]
    return sorted(whole, key=lambda folder: (folder.name != main, -folder.stat().st_mtime))
