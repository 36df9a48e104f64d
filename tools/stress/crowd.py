"""Several processes that write and query one file at once."""

import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import click
import numpy as np

from attnindex import Index
from tools.stress.common import IMAGES_PER_COMMIT, PROCESSES, require


def picture(number):
    blocks = np.random.default_rng(number).integers(0, 256, (6, 8, 3), np.uint8)
    return blocks.repeat(8, axis=0).repeat(8, axis=1)


def new_index(folder):
    """Make an empty index. Using it once loads the kernels, which the forked processes then inherit."""
    path = Path(folder, "stress.attn")
    with Index.open(path) as index:
        key = index.add(picture(0))
        index.query(picture(0))
        index.remove(key)
    return path


def write_groups(path, name, images, seed):
    with Index.open(path) as index:
        for first in range(0, images, IMAGES_PER_COMMIT):
            with index.transaction():
                for number in range(first, first + IMAGES_PER_COMMIT):
                    # The padding makes the file grow quickly, and so the map.
                    metadata = {"writer": name, "padding": bytes(30_000)}
                    index.add(picture((seed, name, number)), key=f"{name}/{number}", metadata=metadata)


def read_until(path, stop):
    queries = count = 0
    with Index.open(path, readonly=True) as index:
        while not queries or not stop.exists():
            before, count = count, len(index)
            require(count >= before and count % IMAGES_PER_COMMIT == 0, f"saw {count} images after {before}")
            hits = index.query(picture(queries), k=5)
            require(len(hits) >= min(count, 5), "a query missed a commit")
            require(all(hit.key.startswith(f"{hit.metadata['writer']}/") for hit in hits), "wrong metadata")
            queries += 1
    return queries


@click.command()
@click.option("--writers", default=2)
@click.option("--readers", default=4)
@click.option("--images", default=1500, help="For each writer.")
@click.option("--seed", default=0)
def crowd(writers, readers, images, seed):
    """Query from some processes while others write, and the map grows again and again."""
    images += -images % IMAGES_PER_COMMIT
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(writers + readers, PROCESSES) as pool:
        path, stop = new_index(folder), Path(folder, "stop")
        reading = [pool.submit(read_until, path, stop) for _ in range(readers)]
        try:
            for writing in [pool.submit(write_groups, path, name, images, seed) for name in range(writers)]:
                writing.result()
        finally:
            stop.touch()
        queries = sum(reader.result() for reader in reading)
        with Index.open(path) as index:
            require(len(index) == writers * images, f"{len(index)} of {writers * images} images are there")
            require(not (problems := index.check()), str(problems))
        megabytes = path.stat().st_size / 1e6
    click.echo(
        f"{writers * images} images, {queries} queries, grown to {megabytes:.0f} MB: no error, check clean"
    )
