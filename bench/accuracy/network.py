"""DINOv2's answers kept on disk, so that the neural preset and the one-vector peer share one pass."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from unittest.mock import patch

import numpy as np
import xxhash

from attnindex.presets.neural.dinov2 import Dinov2
from attnindex.presets.neural.network import Features


@contextmanager
def remembered(folder: Path) -> Iterator[None]:
    """Within the block, run a network only on pictures whose features are not yet in `folder`."""
    compute = Dinov2.__call__

    def recall(network: Dinov2, pictures: Sequence[np.ndarray]) -> list[Features]:
        files = [folder / network.fingerprint / f"{_digest(pixels)}.npz" for pixels in pictures]
        new = {file: pixels for file, pixels in zip(files, pictures, strict=True) if not file.exists()}
        for file, features in zip(new, compute(network, list(new.values())) if new else [], strict=True):
            _save(file, features)
        return [_load(file) for file in files]

    with patch.object(Dinov2, "__call__", recall):
        yield


def _digest(pixels: np.ndarray) -> str:
    return xxhash.xxh3_128_hexdigest(repr(pixels.shape).encode() + pixels.tobytes())


def _save(file: Path, features: Features) -> None:
    """Write half floats, 200 KB a picture. Only a whole file gets the name, as threads share the folder."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with NamedTemporaryFile(dir=file.parent, delete=False) as partial:
        np.savez(partial, *(part.astype(np.float16) for part in features))
    Path(partial.name).replace(file)


def _load(file: Path) -> Features:
    with np.load(file) as parts:
        return Features(*(part.astype(np.float32) for part in parts.values()))
