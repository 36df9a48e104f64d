"""Which edited copies `duplicates` finds, beside pHash.

    python -m bench.duplicates --originals photos --distinct shelves

Each original gets one synthetic copy, by each edit in turn. The distinct photos get none, and are best
different shots of the same things. `wrong` is the share of all images that are grouped with another photo.
"""

import argparse
import io
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import cycle
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from bench.labelled import add_all, displayed, photos_in, table, temporary_index

PHASH_BITS = 10  # Hashes that differ in no more of their 64 bits are copies.
COPY = " as "  # A copy's key is that of its original, this, and the name of its edit.


def _jpeg(photo: Image.Image, quality: int = 90) -> bytes:
    data = io.BytesIO()
    photo.save(data, "JPEG", quality=quality)
    return data.getvalue()


def _watermarked(photo: Image.Image) -> Image.Image:
    marked, (width, height) = photo.copy(), photo.size
    ImageDraw.Draw(marked).text((width // 8, height // 2), "SAMPLE", fill="white", font_size=width // 7)
    return marked


def _cropped(photo: Image.Image) -> Image.Image:
    """Keep three fifths of the area, off centre."""
    width, height = photo.size
    return photo.crop((width // 5, height // 8, width, height - height // 8))


EDITS: dict[str, Callable[[Image.Image], Image.Image]] = {
    "half size": lambda photo: photo.reduce(2),
    "JPEG quality 20": lambda photo: Image.open(io.BytesIO(_jpeg(photo, 20))),
    "watermark": _watermarked,
    "crop": _cropped,
    "turned": lambda photo: photo.transpose(Image.Transpose.ROTATE_90),
    "mirrored": ImageOps.mirror,
    "screenshot": lambda photo: ImageOps.pad(photo, (480, 960), color="#1e1e22"),
}


def phashes(images: Iterable[Image.Image]) -> np.ndarray:
    import imagehash

    return np.array([int(str(imagehash.phash(image)), 16) for image in images], np.uint64)


def hash_groups(hashes: np.ndarray) -> list[np.ndarray]:
    """Compare all pairs, and return the positions of each connected group."""
    near = [
        np.flatnonzero(np.bitwise_count(hashes[at:] ^ h) <= PHASH_BITS) + at for at, h in enumerate(hashes)
    ]
    rows = np.repeat(np.arange(len(hashes)), list(map(len, near)))
    _, groups = connected_components(coo_array((np.ones(len(rows)), (rows, np.concatenate(near)))))
    return [np.flatnonzero(groups == group) for group in np.flatnonzero(np.bincount(groups) > 1)]


def by_phash(images: Mapping[str, bytes]) -> list[list[str]]:
    keys, hashes = list(images), phashes(Image.open(io.BytesIO(data)) for data in images.values())
    return [[keys[at] for at in group] for group in hash_groups(hashes)]


def by_index(images: Mapping[str, bytes], *, previews: bool) -> list[Collection[str]]:
    with temporary_index(previews=previews) as index:
        add_all(index, images.items())
        return list(index.duplicates())


def judge(groups: Sequence[Collection[str]], originals: Mapping[str, str]) -> list[float | None]:
    """Return each edit's recall, and then `wrong`. `originals` has the photo that each key shows."""
    group_of = {key: number for number, group in enumerate(groups) for key in group}
    found: dict[str, list[bool]] = {edit: [] for edit in EDITS}
    for key, original in originals.items():
        if key != original:
            found[key.removeprefix(original + COPY)].append(group_of.get(key, -1) == group_of.get(original))
    mixed = sum(len(group) for group in groups if len({originals[key] for key in group}) > 1)
    return [*(float(np.mean(each)) if each else None for each in found.values()), mixed / len(originals)]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--originals", type=Path, required=True, metavar="DIR")
    parser.add_argument("--distinct", type=Path, metavar="DIR")
    asked = parser.parse_args(arguments)
    try:
        copied, distinct = photos_in(asked.originals), photos_in(asked.distinct) if asked.distinct else []
    except ValueError as error:
        parser.error(str(error))
    images = {str(file): file.read_bytes() for file in (*distinct, *copied)}
    originals = {key: key for key in images}
    for file, edit in zip(copied, cycle(EDITS)):
        key = f"{file}{COPY}{edit}"
        images[key], originals[key] = _jpeg(EDITS[edit](displayed(file))), str(file)
    methods = {
        "default": by_index(images, previews=True),
        "default, no previews": by_index(images, previews=False),
        "phash": by_phash(images),
    }
    rows = []
    for name, groups in methods.items():
        *recalls, wrong = judge(groups, originals)
        rows.append([name, *recalls, f"{wrong:.3f}"])
    print(table(["Recall", *EDITS, "wrong"], rows))


if __name__ == "__main__":
    main()
