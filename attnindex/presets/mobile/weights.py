"""Loading MobileNet's weights: from Hugging Face or a folder for a new index, and later from the index."""

import hashlib
import os
from pathlib import Path

import xxhash

from attnindex.errors import PresetError
from attnindex.extras import needs
from attnindex.presets.hub import download
from attnindex.vision.network.mobilenet import quantise

# These are Ross Wightman's weights, under the Apache 2.0 licence. The projection is fitted to them, so no
# other weights can be used.
REPOSITORY = "timm/mobilenetv4_conv_small.e2400_r224_in1k"
COMMIT = "331fb803779522b685cf942e15f914fb6741c1eb"
FILE = "model.safetensors"
SHA256 = "7a7102ec18f62bbfb555b6fe829bbb5af749516b84174926c29ffdfdfc03aec4"
FINGERPRINT = "0e06ec03843740faad1f88185fb02d01"  # The XXH3-128 of the packed network.
MODEL = f"{REPOSITORY}@{COMMIT}@{FINGERPRINT}"
_MODEL_NAMES = (REPOSITORY, f"{REPOSITORY}@{COMMIT}", MODEL)


def packed_network(model: object) -> bytes:
    """Return the packed weights that an index stores.

    `model` is those bytes, or a folder with the checkpoint. With None or the model's name, the checkpoint is
    downloaded.
    """
    if model is not None and not isinstance(model, bytes | str | os.PathLike):
        raise TypeError(f'the model of the preset "mobile" is a folder, not {type(model).__name__}')
    packed = model if isinstance(model, bytes) else _from_checkpoint(model)
    if xxhash.xxh3_128_hexdigest(packed) != FINGERPRINT:
        raise PresetError(f'the network is not that of the preset "mobile", which is {REPOSITORY}')
    return packed


def _from_checkpoint(folder: str | os.PathLike[str] | None) -> bytes:
    with needs("mobile", 'making an index of the preset "mobile"'):
        from safetensors import safe_open

        if folder is None or (folder in _MODEL_NAMES and not Path(folder).is_dir()):
            failure = f"{REPOSITORY} cannot be downloaded, and no folder with its {FILE} was given"
            file = download(REPOSITORY, FILE, COMMIT, failure)
            if not _is_checkpoint(file):
                file = download(REPOSITORY, FILE, COMMIT, f"{file} is damaged; {failure}", again=True)
        else:
            file = Path(folder).expanduser() / FILE
    if not _is_checkpoint(file):
        raise PresetError(f"{file} is damaged, or is not the {FILE} of {REPOSITORY} at commit {COMMIT[:7]}")
    with safe_open(file, "numpy") as checkpoint:  # The classifier, two thirds of the file, is not loaded.
        return quantise(checkpoint.get_tensor)


def _is_checkpoint(file: Path) -> bool:
    """Return whether a file is the pinned checkpoint. No other file may be parsed."""
    try:
        with file.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest() == SHA256
    except OSError as error:
        raise PresetError(
            f"{file} cannot be read ({error.strerror}); the model is a folder with the {FILE} of {REPOSITORY}"
        ) from error
