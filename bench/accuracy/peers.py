"""What a developer would otherwise use: one vector for each image, compared with all the others."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path

import numpy as np

from attnindex import Hit
from attnindex.geometry.frozen.pictures import resize_picture
from attnindex.images import ImageInput, check_box, decode, displayed_size, read
from attnindex.presets.default.describer import DefaultDescriber
from attnindex.presets.mobile.features import INPUT_SIDE, input_size
from attnindex.presets.mobile.weights import packed_network
from attnindex.presets.neural.describer import DEFAULT_MODEL
from attnindex.presets.neural.dinov2 import Dinov2
from attnindex.vision.describer import WORKING_SIDE, resize_longer_side
from attnindex.vision.network.mobilenet import MobileNet
from attnindex.vision.vectors import l2_normalise
from tools.datasets.labelled import Box

Peer = Callable[[np.ndarray], np.ndarray]


def phash(pixels: np.ndarray) -> np.ndarray:
    """Return the 64 bits as signs, whose cosine falls with the Hamming distance."""
    import imagehash
    from PIL import Image

    return imagehash.phash(Image.fromarray(pixels)).hash.ravel() * 2.0 - 1


def histogram(pixels: np.ndarray) -> np.ndarray:
    """Return the square roots of an 8 × 8 × 8 RGB histogram."""
    return np.sqrt(np.bincount((pixels.reshape(-1, 3) // 32) @ [64, 8, 1], minlength=512))


def dinov2(pixels: np.ndarray) -> np.ndarray:
    """Return the class token of the network that the neural preset uses, from the same input."""
    return _network()([pixels])[0].summary


def mobilenet(pixels: np.ndarray) -> np.ndarray:
    """Return the mean of the last map of the network that the mobile preset uses, from the same input."""
    return _mobilenet()(resize_picture(pixels, input_size(pixels.shape, INPUT_SIDE))).mean(axis=(0, 1))


PEERS: dict[str, Peer] = {"phash": phash, "histogram": histogram, "dinov2": dinov2, "mobilenet": mobilenet}


@cache
def _mobilenet() -> MobileNet:
    return MobileNet(packed_network(None))


@cache
def _network() -> Dinov2:
    return Dinov2.find(DEFAULT_MODEL)


class Ranking(ABC):
    """A peer that scores every stored image, behind as much of `Index.query` as the benchmarks use."""

    def __init__(self, files: Mapping[str, Path]) -> None:
        self.keys = list(files)
        # Hashes often tie, and a folder's order would put the images of one label together.
        self._shuffled = np.random.default_rng(0).permutation(len(files))

    def __len__(self) -> int:
        return len(self.keys)

    @abstractmethod
    def scores(self, image: ImageInput, box: Box | None) -> np.ndarray: ...

    def query(self, image: ImageInput, k: int, *, box: Box | None = None, focus: str = "object") -> list[Hit]:
        """A box query is its crop. A peer always sees the whole scene, and gives no boxes."""
        scores, nowhere = self.scores(image, box), (0, 0, 1, 1)
        order = np.lexsort((self._shuffled, -scores))[:k].tolist()
        return [Hit(self.keys[i], float(scores[i]), nowhere, {}, (1, 1), nowhere) for i in order]


class Vectors(Ranking):
    """Ranks by the cosine of a peer's vectors, from which their mean is taken if they are `centred`."""

    def __init__(self, files: Mapping[str, Path], peer: Peer, *, centred: bool) -> None:
        super().__init__(files)
        stored = np.array([_vector_of_file(peer, file, None) for file in files.values()])
        self._peer, self._centre = peer, stored.mean(axis=0) * centred
        self._stored = l2_normalise(stored - self._centre)

    def scores(self, image: ImageInput, box: Box | None) -> np.ndarray:
        vector = (_vector_of_file if isinstance(image, Path) else _vector)(self._peer, image, box)
        return (self._stored @ l2_normalise(vector - self._centre)).round(9)


def _vector(peer: Peer, image: ImageInput, box: Box | None) -> np.ndarray:
    """Give the peer the pixels from which the presets describe regions."""
    source = read(image)
    inside = None if box is None else check_box(box, displayed_size(source))
    picture = decode(source, DefaultDescriber.side, inside).reduced(WORKING_SIDE)
    return l2_normalise(peer(resize_longer_side(picture.pixels, WORKING_SIDE)).astype(float))


_vector_of_file = cache(_vector)
