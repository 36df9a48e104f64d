"""The cost of adding images, in time and on disk."""

from collections.abc import Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from functools import partial
from itertools import count
from pathlib import Path

import imagehash
from PIL import Image

from attnindex import Index
from bench.speed.timing import race, report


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


def workers(scratch: Path, files: Sequence[Path]) -> None:
    def add(number: int, executor: Executor | None, _: int) -> None:
        with Index.open(scratch / f"workers-{next(names)}.attn") as index:
            index.add_many(files[:300], workers=number, executor=executor)

    names = count()
    with ProcessPoolExecutor(2) as pool:
        times = race(range(7), partial(add, 1, None), partial(add, 2, None), partial(add, 2, pool))
    one, threads, processes = (1e3 * len(files[:300]) / ms for ms in times)
    report("add_many, 2 workers", threads, "1 worker", one, "images/s")
    report("add_many, a running pool of 2 processes", processes, "1 worker", one, "images/s")


def by_size(small: Path, large: Path, files: Sequence[Path]) -> None:
    with Index.open(small) as few, Index.open(large) as many:
        names = f"add into {len(many):,}", f"into {len(few):,}"
        try:
            ours, theirs = race(files, many.add, few.add)
        finally:
            for index in few, many:
                with index.transaction():
                    for key in filter(index.__contains__, map(str, files)):
                        index.remove(key)
    report(names[0], ours, names[1], theirs)


def file_size(scratch: Path, files: Sequence[Path]) -> None:
    for previews in True, False:
        with Index.open(scratch / f"previews-{previews}.attn", previews=previews) as index:
            for file in files:
                index.add(file)
            each = index.info()["bytes"] / len(files) / 1000
        print(f"file size, {len(files)} single adds, previews={previews}: {each:.1f} KB an image", flush=True)
