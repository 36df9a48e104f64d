"""Killing a writer at random moments."""

import itertools
import random
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import click

from attnindex import Index
from tests.support import toy
from tests.support.storage import reading
from tools.stress.common import (
    FIRST_ID,
    IMAGES_PER_COMMIT,
    PROCESSES,
    changed,
    commit,
    marks_in,
    numbers_in,
    require,
)


def operations(seed):
    """Yield the changes of one commit after another, as `commit` takes them."""
    rng = random.Random(seed)
    while True:
        count = rng.choices([1, IMAGES_PER_COMMIT, 0], [60, 38, 2])[0]
        keys = [f"k{number}" for number in rng.sample(range(100), count)]
        yield {key: rng.getrandbits(48) if rng.random() < 0.8 else None for key in keys}


def write_until_killed(path, seed, acknowledgements):
    index = Index.open(path)
    acknowledgements.send_bytes(b".")
    for changes in operations(seed):
        commit(index, changes)
        acknowledgements.send_bytes(b".")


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


def keep_reading(path):
    """Hold a snapshot for a while, across kills and later commits, and require that it does not change."""
    index = Index.open(path, readonly=True)
    while True:
        with reading(index):
            before = toy.content(index)
            time.sleep(0.2)
            require(toy.content(index) == before, "a commit changed under its reader")


@click.command()
@click.option("--rounds", default=1000, type=click.IntRange(2))
@click.option("--seed", default=0)
def kills(rounds, seed):
    """Kill a writer at random moments. Every acknowledged commit must survive, and none may be torn."""
    toy.install()
    rng, state, commits = random.Random(seed), {}, 0
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "stress.attn")
        with toy.create(path, FIRST_ID) as index:
            index.remove(index.add(toy.picture(0)))
        bystander = PROCESSES.Process(target=keep_reading, args=(path,), daemon=True)
        for number in range(rounds):
            if number == rounds // 2:
                bystander.start()
            writer_seed = rng.getrandbits(64)
            acknowledged = kill_writer(path, writer_seed, rng.randrange(3), rng.uniform(0, 0.03))
            *done, last = itertools.islice(operations(writer_seed), acknowledged + 1)
            for changes in done:
                state = changed(state, changes)
            # Half the time, what the kill left is for the next writer to clear.
            with Index.open(path, readonly=bool(number % 2)) as index, reading(index):
                found = numbers_in(index)
                require(not (problems := index.check()), f"round {number}: {problems}")
            require(found in (state, changed(state, last)), f"round {number}: a commit is lost or torn")
            if number < rounds // 2 and not number % 2:
                require(marks_in(path) <= set(found.values()), f"round {number}: a removed image stays")
            state, commits = found, commits + acknowledged
        require(bystander.is_alive(), "a reader failed")
        bystander.kill()
        bystander.join()
        Index.open(path).compact()
        require(not list(Path(folder).glob(".*")), "a killed compaction left a file for good")
    click.echo(f"{rounds} kills, {commits} acknowledged commits: none lost, none torn, every check clean")
