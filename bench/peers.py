"""What a developer would otherwise use: one vector for each image, compared with all the others."""

from collections.abc import Callable
from functools import cache

import numpy as np

from attnindex import Hit
from attnindex.images import ImageInput, check_box, decode, displayed_size, read
from attnindex.presets.neural.dinov2 import Dinov2
from attnindex.presets.neural.preset import DEFAULT_MODEL
from attnindex.presets.preset import WORKING_SIDE, at_side
from bench.labelled import Box, Labelled, Result, evaluate

Peer = Callable[[np.ndarray], np.ndarray]
Ask = Callable[[str], tuple[ImageInput, dict]]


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


PEERS: dict[str, Peer] = {"phash": phash, "histogram": histogram, "dinov2": dinov2}


@cache
def _network() -> Dinov2:
    return Dinov2.find(DEFAULT_MODEL)


class Vectors:
    """A peer's vectors of a labelled folder."""

    def __init__(self, data: Labelled, peer: Peer) -> None:
        self.data, self.peer = data, peer
        self.stored = {data.path(key): self._vector(data.path(key)) for key in data.labels}

    def measure(self, ask: Ask) -> Result:
        """Give the peer the better of plain and centred cosines. A box query is its crop."""
        queries = {}
        for key in self.data.queries:
            image, hint = ask(key)
            known = image == self.data.path(key) and "box" not in hint
            queries[key] = self.stored[image] if known else self._vector(image, hint.get("box"))
        stored = np.array(list(self.stored.values()))
        results = [self._measure(stored, queries, centre) for centre in (0, stored.mean(axis=0))]
        return max(results, key=lambda result: result.map)._replace(found=None)

    def _measure(
        self, stored: np.ndarray, queries: dict[str, np.ndarray], centre: np.ndarray | int
    ) -> Result:
        keys, stored = list(self.data.labels), _unit(stored - centre)
        # Hashes often tie, and a folder's order would put the images of one label together.
        shuffled = np.random.default_rng(0).permutation(len(keys))

        def search(key: str) -> list[Hit]:
            scores = (stored @ _unit(queries[key] - centre)).round(9)
            order = np.lexsort((shuffled, -scores)).tolist()
            return [Hit(keys[i], float(scores[i]), (0, 0, 1, 1), {}, (1, 1)) for i in order]

        return evaluate(self.data, search)

    def _vector(self, image: ImageInput, box: Box | None = None) -> np.ndarray:
        source = read(image)
        inside = None if box is None else check_box(box, displayed_size(source))
        return _unit(self.peer(at_side(decode(source, WORKING_SIDE, inside).pixels, WORKING_SIDE)))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
