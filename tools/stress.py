"""Stress an index with kills and with crowds of processes. Exits with an error if anything is lost.

    python tools/stress.py kills --rounds 200
    python tools/stress.py crowd --writers 2 --readers 4 --images 1500

The seed fixes the images, the operations and the delays. The operating system decides the rest.
"""

import itertools
import multiprocessing
import random
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path

import click
import numpy as np

from attnindex import Index

# A fork starts at once, with its kernels compiled, so that the time goes into writing.
PROCESSES = multiprocessing.get_context("fork" if "fork" in multiprocessing.get_all_start_methods() else None)
GROUP = 3  # Images that a transaction adds together.


def picture(number):
    blocks = np.random.default_rng(number).integers(0, 256, (6, 8, 3), np.uint8)
    return blocks.repeat(8, axis=0).repeat(8, axis=1)


def require(condition, message):
    if not condition:
        raise click.ClickException(message)


def operations(seed):
    """Yield the changes of one commit after another, as key -> number or None. None at all: compact."""
    chance = random.Random(seed)
    while True:
        count = chance.choices([1, GROUP, 0], [60, 38, 2])[0]
        keys = [f"k{number}" for number in chance.sample(range(300), count)]
        yield {key: chance.randrange(2**32) if chance.random() < 0.8 else None for key in keys}


def write_until_killed(path, seed, acknowledgements):
    index = Index.open(path)
    acknowledgements.send_bytes(b".")
    for changes in operations(seed):
        if not changes:
            index.compact()
        elif len(changes) == 1:
            change(index, changes)
        else:
            with index.transaction():
                change(index, changes)
        acknowledgements.send_bytes(b".")


def change(index, changes):
    for key, number in changes.items():
        if number is not None:
            index.add(picture(number), key=key, metadata={"number": number})
        elif key in index:
            index.remove(key)


def changed(state, changes):
    return {key: number for key, number in (state | changes).items() if number is not None}


def kill_writer(path, seed, commits, delay):
    """Start a writer, kill it `delay` seconds after some `commits`, and count all it acknowledged."""
    receiver, sender = PROCESSES.Pipe(duplex=False)
    writer = PROCESSES.Process(target=write_until_killed, args=(path, seed, sender))
    writer.start()
    sender.close()
    for _ in range(1 + commits):  # The first message says that it is ready.
        receiver.recv_bytes()
    time.sleep(delay)
    require(writer.is_alive(), "the writer failed")
    writer.kill()
    writer.join()
    acknowledged = commits
    with receiver, suppress(EOFError):
        while receiver.recv_bytes():
            acknowledged += 1
    return acknowledged


def keep_open(path):
    index = Index.open(path, readonly=True)
    while True:
        index.keys()
        time.sleep(0.01)


def new_index(folder):
    path = Path(folder, "stress.attn")
    with Index.open(path) as index:
        key = index.add(picture(0))
        index.query(picture(0))
        index.remove(key)
    return path


@click.group(help=__doc__)
def main():
    pass


@main.command()
@click.option("--rounds", default=200, type=click.IntRange(1))
@click.option("--seed", default=0)
def kills(rounds, seed):
    """Kill a writer at random moments. All it acknowledged must be there, and no half of a commit."""
    chance, state, commits = random.Random(seed), {}, 0
    with tempfile.TemporaryDirectory() as folder:
        path = new_index(folder)
        bystander = PROCESSES.Process(target=keep_open, args=(path,), daemon=True)
        for number in range(rounds):
            # LMDB recovers in one way if no other process has the file open, and in another if one has.
            if number == rounds // 2:
                bystander.start()
            writer_seed = chance.getrandbits(64)
            acknowledged = kill_writer(path, writer_seed, chance.randrange(6), chance.uniform(0, 0.1))
            *done, last = itertools.islice(operations(writer_seed), acknowledged + 1)
            for changes in done:
                state = changed(state, changes)
            with Index.open(path) as index:
                found = {key: index.get(key).metadata["number"] for key in index}
                require(not (problems := index.check()), f"round {number}: {problems}")
            require(found in (state, changed(state, last)), f"round {number}: a commit is lost or torn")
            state, commits = found, commits + acknowledged
        require(bystander.is_alive(), "a reader failed")
        bystander.kill()
        bystander.join()
    click.echo(f"{rounds} kills, {commits} acknowledged commits: none lost, none torn, every check clean")


def write_groups(path, name, images, seed):
    with Index.open(path) as index:
        for first in range(0, images, GROUP):
            with index.transaction():
                for number in range(first, first + GROUP):
                    # The padding makes the file grow quickly, and so the map.
                    metadata = {"writer": name, "padding": bytes(30_000)}
                    index.add(picture((seed, name, number)), key=f"{name}/{number}", metadata=metadata)


def read_until(path, stop):
    queries = count = 0
    with Index.open(path, readonly=True) as index:
        while not queries or not stop.exists():
            before, count = count, len(index)
            require(count >= before and count % GROUP == 0, f"saw {count} images after {before}")
            hits = index.query(picture(queries), k=5)
            require(len(hits) >= min(count, 5), "a query missed a commit")
            require(all(hit.key.startswith(f"{hit.metadata['writer']}/") for hit in hits), "wrong metadata")
            queries += 1
    return queries


@main.command()
@click.option("--writers", default=2)
@click.option("--readers", default=4)
@click.option("--images", default=1500, help="For each writer.")
@click.option("--seed", default=0)
def crowd(writers, readers, images, seed):
    """Query from some processes while others write, and the map grows again and again."""
    images += -images % GROUP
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


if __name__ == "__main__":
    main()
