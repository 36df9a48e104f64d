"""From a JPEG to an answer: `identify` beside MobileNet's embedding in ONNX Runtime, searched with FAISS."""

import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import faiss
import numpy as np
from PIL import Image, ImageOps

from attnindex import Index
from attnindex.vision.network.imagenet import normalised
from attnindex.vision.network.mobilenet import OUTPUT_CHANNELS
from attnindex.vision.vectors import l2_normalise
from bench.speed.network import checkpoint, in_onnx_runtime
from bench.speed.timing import race, report
from bench.speed.variations import variation
from tools.datasets.indexes import add_all, temporary_index
from tools.datasets.labelled import Labelled, photos_in

SIDE = 224  # The network was trained at this size.
MAX_FALSE_SHARE = 0.02  # The peer gets the best cut-off that answers no more of the strangers than this.


class Embedder:
    """The mean of the network's last feature map, as a unit vector."""

    def __init__(self) -> None:
        self._network = in_onnx_runtime(checkpoint(), SIDE)

    def of_image(self, image: Image.Image) -> np.ndarray:
        pixels = np.asarray(image.convert("RGB").resize((SIDE, SIDE), Image.Resampling.BILINEAR))
        planes = np.ascontiguousarray(normalised(pixels).transpose(2, 0, 1)[None])
        return l2_normalise(self._network(planes).mean(axis=(0, 1)))

    def of_file(self, file: Path) -> np.ndarray:
        with Image.open(file) as image:
            image.draft("RGB", (SIDE, SIDE))
            return self.of_image(ImageOps.exif_transpose(image))


def among_photos(sets: Sequence[Labelled], folder: Path) -> None:
    embedder, files = Embedder(), photos_in(folder)
    with temporary_index() as index:
        add_all(index, files)
        compare(sets, index, embedder, np.array([embedder.of_file(file) for file in files]))


def among_variations(sets: Sequence[Labelled], collection: Path, photos: Sequence[np.ndarray]) -> None:
    """The peer's vectors are kept beside the collection."""
    embedder, kept = Embedder(), collection.with_suffix(".npy")
    with temporary_index(collection) as index:
        if not kept.exists():
            pictures = (Image.fromarray(variation(photos, number)) for number in range(len(index)))
            np.save(kept, np.array([embedder.of_image(each) for each in pictures], np.float16))
        compare(sets, index, embedder, np.load(kept).astype(np.float32))


def compare(sets: Sequence[Labelled], index: Index, embedder: Embedder, distractors: np.ndarray) -> None:
    """Add all sets to both sides, which hold the same distractors, and ask each set's queries."""
    labels, flat = [""] * len(distractors), faiss.IndexFlatIP(OUTPUT_CHANNELS)
    centre = distractors.mean(axis=0)  # Centring makes the peer more accurate, and costs nothing.
    flat.add(l2_normalise(distractors - centre))
    for data in sets:
        named = {key: f"{data.name}/{data.wanted(key)}" for key in data.labels}
        add_all(index, ((f"{data.name}/{key}", data.path(key), {"label": named[key]}) for key in named))
        flat.add(l2_normalise(np.array([embedder.of_file(data.path(key)) for key in named]) - centre))
        labels += named.values()
    report(
        f"bytes an image, among {len(index):,}",
        index.info()["bytes"] / len(index),
        "FAISS",
        flat.code_size,
        "B",
    )

    def nearest(photo: Path, count: int = 1) -> list[tuple[str, float]]:
        scores, rows = flat.search(l2_normalise(embedder.of_file(photo) - centre)[None], count)
        return [(labels[row], score) for row, score in zip(rows[0], scores[0], strict=True)]

    for data in sets:
        asked = [(each.photo, f"{data.name}/{each.label}") for each in data.questions]
        ours, theirs = _identified(index, asked), _thresholded(nearest, asked, labels)
        times = race(
            [photo for photo, _ in asked],
            lambda photo: index.identify(photo, group_by="label"),
            nearest,
            clock=time.process_time,
        )
        report(f"identify of {data.name}", times[0], "MobileNet and FAISS", times[1])
        for name, (first, right, false) in ("identify", ours), ("MobileNet and FAISS", theirs):
            print(
                f"  {name}: first {first:.2f}, answered rightly {right:.2f}, strangers {false:.2f}",
                flush=True,
            )


def _identified(index: Index, asked: Iterable[tuple[Path, str]]) -> np.ndarray:
    """Return the shares of right first hits, of right answers, and of answers with the object hidden."""
    outcomes = []
    for photo, label in asked:
        answer = index.identify(photo, group_by="label")
        stranger = index.identify(photo, group_by="label", where={"label": {"$ne": label}})
        hit = answer.candidates[0] if answer.candidates else index.query(photo, 1)[0]
        is_right, answered = hit.metadata.get("label") == label, ("sure", "likely")
        outcomes.append([is_right, is_right and answer.status in answered, stranger.status in answered])
    return np.mean(outcomes, axis=0)


def _thresholded(
    nearest: Callable[[Path, int], list[tuple[str, float]]],
    asked: Iterable[tuple[Path, str]],
    labels: list[str],
) -> np.ndarray:
    """As `_identified`. The cut-off is chosen on these very queries, which favours the peer."""
    rows = []
    for photo, label in asked:
        found = nearest(photo, labels.count(label) + 1)
        rows.append(
            [found[0][0] == label, found[0][1], next(score for name, score in found if name != label)]
        )
    is_right, scores, strangers = np.transpose(rows)
    cut = np.sort(strangers)[::-1][int(MAX_FALSE_SHARE * len(strangers))]
    return np.mean([is_right, is_right * (scores > cut), strangers > cut], axis=1)
