"""A preset that costs nothing, so that tests of the store can add thousands of images.

Its descriptions are as large as the default preset's, and depend only on the pixels and the preset's name.
"""

import zlib
from dataclasses import dataclass
from pathlib import Path

import lmdb
import numpy as np
from PIL import Image

import attnindex.index
from attnindex.images import decode
from attnindex.store import Header, Recipe, Store
from attnindex.store.reader import forget_all
from attnindex.store.tables import with_checksum
from attnindex.vision.description import MAP_COUNT, Description, region_dtype
from attnindex.vision.keypoints.record import MAX_STORED_CELLS, MAX_STORED_KEYPOINTS, Keypoints

WIDTHS = {"default": 304, "other": 64}  # The bytes of a descriptor under each toy preset.


@dataclass(frozen=True)
class ToyDescriber:
    name: str
    model: str | None
    revision: int = 1
    side: int = 64
    batch: int = 1
    network_weights: bytes | None = None

    @property
    def keypoints(self):
        return self.name == "default"

    def describe(self, pictures):
        return [self._describe(picture.pixels) for picture in pictures]

    def describe_box(self, source, box):
        return self._describe(decode(source, self.side, box).pixels)

    def _describe(self, pixels):
        random = np.random.default_rng(zlib.crc32(pixels.tobytes()))
        dtype = region_dtype(WIDTHS[self.name])
        regions = np.frombuffer(random.bytes(dtype.itemsize * int(random.integers(3, 11))), dtype)
        maps = {name: random.integers(0, 65535, MAP_COUNT, np.uint16) for name in ("maxima", "local_maxima")}
        code = random.integers(0, 256, WIDTHS[self.name] + 96, np.uint8)
        if self.name != "default":
            return Description(regions, maps, code)
        return Description(regions, maps, code, keypoints(random), b"\0" + random.bytes(1999))


def keypoints(random):
    """Return random keypoints: mostly as many as fit, and now and then few or none."""
    count = min(int(random.integers(0, 8 * MAX_STORED_KEYPOINTS)), MAX_STORED_KEYPOINTS)
    signatures, places = (
        random.integers(0, 2**64, count, np.uint64),
        random.integers(0, 2**32, count, np.uint32),
    )
    colours = random.integers(1, 2**16, (4, MAX_STORED_CELLS // 4), np.uint16)
    return Keypoints((0, 0, 1, 1), (448, 336), signatures, places, colours, colours.astype(np.uint8), 255)


def load(name, model=None):
    if name not in WIDTHS:
        raise ValueError(f"unknown preset {name!r}")
    return ToyDescriber(name, model)


def install(set_attribute=setattr):
    """Use the toy presets: for the rest of this process, or until a `monkeypatch.setattr` is undone."""
    set_attribute(attnindex.index, "load_describer", load)


def create(path, first_id):
    """Open a new index whose ids start at `first_id`, so that a few adds fill and merge segments."""
    header = Header(Recipe("default", 1, None), previews=True, next_id=first_id)
    Store(path, readonly=False, new_header=lambda: header).close()
    return attnindex.index.Index.open(path)


def store_of(index):
    """Return an index's own `Store`. No other one can see the changes of its open transaction."""
    return index._store


def picture(seed):
    return np.random.default_rng(seed).integers(0, 256, (12, 16, 3), np.uint8)


def save(path, seed):
    """Write a picture, and return its default key."""
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(picture(seed)).save(path, "PNG")
    return str(path)


def fill(index, seeds):
    """Add an image under the key k<seed> for each seed."""
    return index.add_many(
        ((f"k{seed}", picture(seed), {"n": seed, "toy": True}) for seed in seeds), workers=1
    )


def content(index):
    """Return everything that a query could depend on: the images by key, and the statistics."""
    with store_of(index).reading() as snapshot:
        codes = {int(row[0]): row[1:].tobytes() for block in snapshot.codes.blocks for row in block}
        images = {}
        for image_id in snapshot.ids():
            entry, regions = snapshot.entry(image_id), snapshot.regions([image_id])[0]
            maps = {name: array.tolist() for name, array in snapshot.maps(image_id).items()}
            rest = codes[image_id], snapshot.preview(image_id), snapshot.packed_keypoints([image_id])
            images[entry.key] = entry, regions.tobytes(), maps, *rest
        return images, snapshot.statistics.sums.tolist()


def rewrite(index, table, key, change=lambda value: bytes([value[0] ^ 1]) + value[1:], *, seal=False):
    """Damage one record, by default by flipping a bit. With `seal`, its checksum is made to match."""
    path = index.info()["path"]
    with Store(path, readonly=True).reading() as snapshot:
        payload = bytes(snapshot.tables.get(table, key))
    value = with_checksum(table, key, change(payload)) if seal else change(with_checksum(table, key, payload))
    index.backup(f"{path}.damaged")
    with lmdb.open(f"{path}.damaged", subdir=False, lock=False, max_dbs=16, map_size=2**28) as environment:
        with environment.begin(environment.open_db(table), write=True) as transaction:
            transaction.put(key, value)
        environment.copy(f"{path}.compact", compact=True)
    Path(f"{path}.damaged").unlink()
    forget_all(path)  # Windows replaces no file that is mapped.
    Path(f"{path}.compact").replace(path)
