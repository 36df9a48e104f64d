"""The cost of adding images, in time and on disk."""

import os
import time
from collections.abc import Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from functools import partial
from itertools import count
from pathlib import Path

import cv2
import imagehash
import numpy as np
from PIL import Image

from attnindex import Index
from attnindex.geometry.frozen.pictures import resize_to_grey
from attnindex.images import decode, read
from attnindex.presets.table import load_describer
from attnindex.vision.keypoints.extraction import STORED_EXTRACTION, find_keypoints
from bench.speed.collection import perturbed_copies
from bench.speed.timing import laps, race, report, seconds
from tools.datasets.indexes import temporary_index


def against_phash(scratch: Path, files: Sequence[Path]) -> None:
    large = [scratch / f"large-{number}.jpg" for number in range(8)]
    for file, copy in zip(files[:: max(len(files) // 8, 1)], large, strict=False):
        Image.open(file).convert("RGB").resize((4000, 3000), Image.Resampling.BICUBIC).save(copy, quality=92)
    with Index.open(scratch / "single.attn") as index:
        keys = map(str, count())
        for name, items in ("640 px", files), ("12 MP (enlarged)", [f for f in large if f.exists()] * 3):
            ours, theirs = race(
                items, lambda f: index.add(f, next(keys)), lambda f: imagehash.phash(Image.open(f))
            )
            report(f"add of a {name} JPEG", ours, "pHash", theirs)


def against_sift(files: Sequence[Path]) -> None:
    """Give both the same grey picture, and ask for as many keypoints as are stored."""
    side, limit = STORED_EXTRACTION.side, STORED_EXTRACTION.max_keypoints
    preset, sift = load_describer("default"), cv2.SIFT_create(limit)
    pictures = [decode(read(file), preset.side) for file in files]
    ours, theirs = race(
        [(picture, preset.segment(picture)) for picture in pictures],
        lambda seen: find_keypoints(seen[0], seen[1].pixels, seen[1].weights, STORED_EXTRACTION),
        lambda seen: sift.detectAndCompute(resize_to_grey(seen[0].pixels, side), None),
    )
    report(f"{limit} keypoints at {side} px", ours, "OpenCV's SIFT", theirs)


def workers(scratch: Path, files: Sequence[Path]) -> None:
    def add(number: int | None, executor: Executor | None, _: int) -> None:
        with Index.open(scratch / f"workers-{next(names)}.attn") as index:
            index.add_many(files, workers=number, executor=executor)

    names = count()
    with ProcessPoolExecutor(2) as pool:
        times = race(range(5), partial(add, 1, None), partial(add, None, None), partial(add, 2, pool))
    one, threads, processes = (1e3 * len(files) / ms for ms in times)
    report("add_many, with its defaults", threads, "1 worker", one, "images/s")
    report("add_many, a running pool of 2 processes", processes, "1 worker", one, "images/s")


def by_size(small: Path, large: Path, files: Sequence[Path]) -> None:
    """Add to copies. The mean is given too, since only some adds merge blocks of the inverted file."""
    with temporary_index(small) as few, temporary_index(large) as many:
        names = f"add into {len(many):,}", f"into {len(few):,}"
        os.sync()  # Or the first commit waits for the whole copy to reach the disk.
        times = laps(files, many.add, few.add)
    for name, (ours, theirs) in {"median": np.median(times, axis=0), "mean": times.mean(axis=0)}.items():
        report(f"{names[0]}, {name}", ours, names[1], theirs)


def stalls(scratch: Path, large: Path, files: Sequence[Path]) -> None:
    """Fill an empty index with as many durable commits as `large` has images, and give the slowest add.

    Describing does not depend on the index, so the records are ready-made, and its median time is added.
    """
    describer = load_describer("default")
    (describing,) = race(files, lambda file: describer.describe([decode(read(file), describer.side)]))
    with Index.open(large, readonly=True) as source, Index.open(scratch / "stalls.attn") as index:
        times = np.empty((2, len(source)))
        for number in range(len(source)):
            change, start = perturbed_copies(source, [number], range(number, number + 1)), time.process_time()
            times[:, number] = seconds(index._store.write, change), time.process_time() - start
    for clock, each in zip(("in all", "processor time"), 1e3 * times + describing, strict=True):
        report(f"slowest of {len(each):,} adds, {clock}", each.max(), "median", np.median(each))
        tenths = np.array_split(each, 10)
        report("  mean of the last tenth", tenths[-1].mean(), "of the first", tenths[0].mean())


def file_size(scratch: Path, files: Sequence[Path]) -> None:
    for previews in True, False:
        with Index.open(scratch / f"previews-{previews}.attn", previews=previews) as index:
            for file in files:
                index.add(file)
            each = index.info()["bytes"] / len(files) / 1000
        print(f"file size, {len(files)} single adds, previews={previews}: {each:.1f} KB an image", flush=True)
