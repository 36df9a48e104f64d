"""A large synthetic collection: crops, composites and relightings of real photos."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from attnindex.images import decode, displayed_size, read
from tools.datasets.labelled import photos_in

SOURCE_SIDE, SIDE = 400, 320


class Photos(Sequence[np.ndarray]):
    """Files as pixels, each decoded when it is first needed."""

    def __init__(self, files: Sequence[Path]) -> None:
        self._files, self._decoded = files, {}

    def __len__(self) -> int:
        return len(self._files)

    def __getitem__(self, number: int) -> np.ndarray:
        if number not in self._decoded:
            self._decoded[number] = decode(read(self._files[number]), SOURCE_SIDE).pixels
        return self._decoded[number]


def photo_files(data: Path) -> list[Path]:
    """Return the photos in every `images` folder under `data`, or else all that are there."""
    files = photos_in(data.resolve())
    return [file for file in files if file.parent.name == "images"] or files


def typical_jpegs(data: Path, count: int) -> list[Path]:
    """Return up to `count` JPEGs, evenly spread, among those whose longer side is nearest 640 pixels."""
    jpegs = [file for file in photo_files(data) if file.suffix.lower() in (".jpg", ".jpeg")]
    gaps = np.array([abs(max(displayed_size(read(file))) - 640) for file in jpegs])
    nearest = np.flatnonzero(gaps <= np.sort(gaps)[:count][-1])
    return [jpegs[i] for i in nearest[:: max(len(nearest) // count, 1)][:count]]


def held_out(data: Path) -> list[Path]:
    """Return the photos of the labelled folders that have `queries`. No collection is made from them."""
    folders = [queries.parent for queries in data.resolve().glob("*/queries")]
    return [file for file in photo_files(data) if any(map(file.is_relative_to, folders))]


def load_photos(data: Path) -> Photos:
    """Return the photos that collections are made from."""
    return Photos(sorted(set(photo_files(data)) - set(held_out(data))))


def variation(photos: Sequence[np.ndarray], seed: int) -> np.ndarray:
    """Return a crop of one photo, with up to two ovals cut from others pasted in, under a new light."""
    random = np.random.default_rng(seed)
    picture = _crop(photos, random, SIDE, least=0.45)
    for _ in range(random.choice(3, p=[0.5, 0.3, 0.2])):
        part = _crop(photos, random, int(min(picture.shape[:2]) * random.uniform(0.3, 0.7)), least=0.3)
        height, width, _ = part.shape
        oval = np.zeros((height, width), np.uint8)
        cv2.ellipse(oval, ((width / 2, height / 2), (width, height), 0), 1, cv2.FILLED)
        top, left = (random.integers(room) for room in np.subtract(picture.shape[:2], oval.shape))
        cv2.copyTo(part, oval, picture[top : top + height, left : left + width])
    gains = random.uniform(0.75, 1.15) * random.uniform(0.93, 1.07, 3)
    curve = np.linspace(0, 1, 256)[:, None, None] ** random.uniform(0.75, 1.3) * gains
    return cv2.LUT(picture, (curve.clip(0, 1) * 255).astype(np.uint8))


def _crop(
    photos: Sequence[np.ndarray], random: np.random.Generator, side: int, *, least: float
) -> np.ndarray:
    """Return a slightly turned, perhaps mirrored crop whose longer side is `side`."""
    photo = photos[random.integers(len(photos))]
    whole = np.array(photo.shape[1::-1])
    extent = whole * np.minimum(random.uniform(least, 1) * random.uniform(0.85, 1.15, 2), 1)
    centre = extent / 2 + (whole - extent) * random.random(2)
    scale = side / extent.max()
    size = np.maximum(extent * scale, 4).astype(int)
    matrix = cv2.getRotationMatrix2D(centre.tolist(), random.uniform(-12, 12), scale)
    matrix[:, 2] += size / 2 - centre
    crop = cv2.warpAffine(photo, matrix, size.tolist(), borderMode=cv2.BORDER_REFLECT)
    return cv2.flip(crop, 1) if random.random() < 0.5 else crop
