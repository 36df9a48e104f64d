"""A preset that costs nothing, so that tests of the store can add thousands of images.

Its descriptions are as large as the default preset's, and depend only on the pixels and the preset's name.
"""

import zlib
from dataclasses import dataclass

import numpy as np
from PIL import Image

import attnindex.index
from attnindex.description import MAP_COUNT, Description, region_dtype

WIDTHS = {"default": 304, "other": 64}


@dataclass(frozen=True)
class ToyPreset:
    name: str
    model: str | None
    revision: int = 1
    side: int = 64
    batch: int = 1

    def describe(self, pictures):
        return [self._describe(picture.pixels) for picture in pictures]

    def _describe(self, pixels):
        random = np.random.default_rng(zlib.crc32(pixels.tobytes()))
        dtype = region_dtype(WIDTHS[self.name])
        regions = np.frombuffer(random.bytes(dtype.itemsize * int(random.integers(3, 11))), dtype)
        maps = {name: random.integers(0, 65535, MAP_COUNT, np.uint16) for name in ("maxima", "local_maxima")}
        return Description(regions, maps, random.integers(0, 256, WIDTHS[self.name] + 96, np.uint8))


def load(name, model=None):
    if name not in WIDTHS:
        raise ValueError(f"unknown preset {name!r}")
    return ToyPreset(name, model)


def install():
    """Use the toy presets for the rest of this process."""
    attnindex.index.load_preset = load


def picture(seed):
    return np.random.default_rng(seed).integers(0, 256, (12, 16, 3), np.uint8)


def save(path, seed):
    """Write a picture, and return its default key."""
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(picture(seed)).save(path, "PNG")
    return str(path)


def fill(index, seeds):
    return index.add_many(
        ((f"k{seed}", picture(seed), {"n": seed, "toy": True}) for seed in seeds), workers=1
    )


def content(index):
    """Return all that a query could depend on, by key."""
    with index._reading() as (snapshot, _):
        codes = {int(row[0]): row[1:].tobytes() for block in snapshot.codes.blocks for row in block}
        images = {}
        for image_id in snapshot.ids():
            entry, regions = snapshot.entry(image_id), snapshot.regions([image_id])[0]
            maps = {name: array.tolist() for name, array in snapshot.maps(image_id).items()}
            images[entry.key] = entry, regions.tobytes(), maps, codes[image_id], snapshot.preview(image_id)
        return images, snapshot.statistics.sums.tolist()
