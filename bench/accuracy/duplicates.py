"""Which copies `duplicates` finds, whether it keeps the original, and what it groups wrongly, beside pHash.

    python -m bench.accuracy.duplicates --originals photos --distinct shelves cards --documents 200

Each original gets one synthetic copy, by each edit in turn. The distinct photos get none, and are best
different shots of the same things. So are the synthetic documents, in series of five that share a layout.
`wrong` is the share of all images that are grouped with another picture. A figure in brackets is the share
found with the original first, if that differs; of a turned or mirrored pair, either may be first.
"""

import argparse
import io
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from tools.datasets.indexes import add_all, temporary_index
from tools.datasets.labelled import displayed, photos_in
from tools.datasets.siblings import Studio, document
from tools.markdown import table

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
    "enlarged": lambda photo: photo.reduce(2).resize((photo.width * 3 // 2, photo.height * 3 // 2)),
    "crop": _cropped,
    "turned": lambda photo: photo.transpose(Image.Transpose.ROTATE_90),
    "mirrored": ImageOps.mirror,
    "padded": lambda photo: ImageOps.pad(photo, (480, 960), color="#1e1e22"),
    "stretched": lambda photo: photo.resize((min(photo.size) * 3 // 4,) * 2),
    "watermark": _watermarked,
    "darker": lambda photo: photo.point(lambda level: level * 0.7),
}
EQUALS = "turned", "mirrored"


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


def by_phash(files: Mapping[str, Path]) -> list[list[str]]:
    keys, hashes = list(files), phashes(map(displayed, files.values()))
    return [[keys[at] for at in group] for group in hash_groups(hashes)]


def judge(groups: Sequence[Sequence[str]], originals: Mapping[str, str]) -> list[str | None]:
    """Return each edit's recall, and then `wrong`. `originals` has the picture that each key shows."""
    group_of = {key: group for group in groups for key in group}
    found: dict[str, list[tuple[bool, bool]]] = {edit: [] for edit in EDITS}
    for key, original in originals.items():
        if key != original:
            edit, group = key.removeprefix(original + COPY), group_of.get(key, ())
            together = original in group
            found[edit].append((together, together and (edit in EQUALS or group[0] == original)))
    shares = (np.mean(each, axis=0) if each else None for each in found.values())
    recalls = [
        None if s is None else f"{s[0]:.2f}" + (f" ({s[1]:.2f})" if s[1] < s[0] else "") for s in shares
    ]
    mixed = sum(len(group) for group in groups if len({originals[key] for key in group}) > 1)
    return [*recalls, f"{mixed / len(originals):.3f}"]


def timed(call: Callable[[], list[list[str]]]) -> tuple[list[list[str]], str]:
    start = time.process_time()
    return call(), f"{time.process_time() - start:.1f}"


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--originals", type=Path, required=True, metavar="DIR")
    parser.add_argument("--distinct", type=Path, nargs="+", default=[], metavar="DIR")
    parser.add_argument("--documents", type=int, default=0, help="how many synthetic ones to add")
    asked = parser.parse_args(arguments)
    try:
        copied = photos_in(asked.originals)
        distinct = [file for each in asked.distinct for file in photos_in(each)]
    except ValueError as error:
        parser.error(str(error))
    with tempfile.TemporaryDirectory() as scratch, temporary_index(previews=True) as index:
        for number in range(asked.documents):
            series, own = np.random.default_rng([number // 5, 0]), np.random.default_rng([number, 1])
            distinct.append(file := Path(scratch, f"document {number}.png"))
            document(Studio(copied, []), series, own).save(file)
        files = {str(file): file for file in (*distinct, *copied)}
        originals = {key: key for key in files}
        for number, (file, edit) in enumerate(zip(copied, cycle(EDITS))):
            key = f"{file}{COPY}{edit}"
            files[key], originals[key] = Path(scratch, f"{number}.jpg"), str(file)
            files[key].write_bytes(_jpeg(EDITS[edit](displayed(file))))
        add_all(index, files.items())
        methods = {
            match: timed(partial(index.duplicates, match=match, workers=1)) for match in ("copy", "edit")
        }
        methods["phash"] = timed(partial(by_phash, files))
    rows = [[name, *judge(groups, originals), seconds] for name, (groups, seconds) in methods.items()]
    print(table([f"Recall among {len(files):,}", *EDITS, "wrong", "seconds"], rows))


if __name__ == "__main__":
    main()
