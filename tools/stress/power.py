"""Simulated power cuts: files made of any subset of the writes since the last sync."""

import itertools
import os
import random
import subprocess
import sys
import tempfile
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import click

import attnindex
from attnindex import Index
from attnindex.store.lmdb import connection
from tests.support import toy
from tools.stress.common import FIRST_ID, IMAGES_PER_COMMIT, changed, commit, marks_in, numbers_in, require

SECTOR_BYTES = 512  # A disk writes this much whole or not at all.


def operations(seed):
    """Yield the changes of one commit after another, with many removals and compactions, and long keys.

    Few such keys fit in a page, so a removal often takes a separator with it, and needs a second commit.
    """
    rng, names = random.Random(seed), [f"k{number}".ljust(300, ".") for number in range(40)]
    yield {key: rng.getrandbits(48) for key in names}
    for number in itertools.count(1):
        keys = rng.sample(
            names, rng.choice([1, 1, IMAGES_PER_COMMIT, 2 * IMAGES_PER_COMMIT]) if number % 8 else 0
        )
        yield {key: rng.getrandbits(48) if rng.random() < 0.5 else None for key in keys}


@click.command(hidden=True)
@click.argument("path", type=Path)
@click.argument("commits", type=int)
@click.argument("seed", type=int)
def recorded_writer(path, commits, seed):
    toy.install()
    connection.MAX_DIRTY_BYTES = 2**18  # This makes the larger transactions spill pages before they commit.
    with (
        Index.open(path) as index,
        path.with_name("acknowledged").open("wb", buffering=0) as acknowledgements,
    ):
        for changes in itertools.islice(operations(seed), commits):
            commit(index, changes)
            acknowledgements.write(b".")


def record_writes(path, commits, seed):
    """Run a writer, and yield what it asked of the system: the kind, file, offset and bytes of each call."""
    recorder, log = path.parent.with_name("recorder.so"), path.parent.with_name("log")
    source = Path(__file__).with_name("record_writes.c")
    subprocess.run(
        [sys.executable, "-m", "ziglang", "cc", "-shared", "-O1", source, "-o", recorder], check=True
    )
    settings = {"LD_PRELOAD": str(recorder), "WRITES_FOLDER": str(path.parent), "WRITES_LOG": str(log)}
    command = [sys.executable, "-m", "tools.stress", "recorded-writer", path, str(commits), str(seed)]
    subprocess.run(command, env=os.environ | settings, check=True)
    with log.open("rb") as events:
        for line in events:
            kind, offset, size, name = os.fsdecode(line[:-1]).split(" ", 3)
            yield kind, Path(name), int(offset), events.read(int(size))


@dataclass
class SimulatedFile:
    """The durable bytes of a file, and the writes since the last sync. An empty write sets the length."""

    durable: bytes = b""
    pending: list = field(default_factory=list)

    def content(self, survives=lambda: True):
        """Return the file with those of the pending sectors and lengths for which `survives` is true."""
        data = bytearray(self.durable)
        for offset, written in self.pending:
            if not written and survives():
                data = data[:offset].ljust(offset, b"\0")
            edges = [
                offset,
                *range(offset - offset % SECTOR_BYTES + SECTOR_BYTES, offset + len(written), SECTOR_BYTES),
            ]
            for start, stop in itertools.pairwise([*edges, offset + len(written)]) if written else ():
                if survives():
                    data += bytes(max(stop - len(data), 0))
                    data[start:stop] = written[start - offset : stop - offset]
        return bytes(data)

    def after_cut(self, rng):
        """Return the file with a random subset of the pending sectors, scattered or in runs."""
        share, run, kept = rng.choice([0.05, 0.5, 0.5, 0.95]), rng.choice([1, 8, 64]), False

        def survives():
            nonlocal kept
            kept = rng.random() < share if rng.random() < 1 / run else kept
            return kept

        return self.content(survives)


def crash_points(events, path, start):
    """Before each sync and after each commit, yield the commits so far and the files that may be `path`."""
    files, replaced, acknowledged = defaultdict(SimulatedFile, {path: SimulatedFile(start)}), [], 0
    for kind, name, offset, data in events:
        if name.name == "acknowledged":
            acknowledged += 1
            yield acknowledged, [files[path], *replaced]
        elif kind == "rename":
            replaced.append(files[path])
            files[Path(os.fsdecode(data))] = files.pop(name)
        elif kind == "sync":
            yield acknowledged, [files[path], *replaced]
            if name == path.parent:
                replaced = []
            files[name] = SimulatedFile(files[name].content())
        else:
            files[name].pending.append((offset, data))
            if kind == "write-through":  # This write alone is durable when it returns.
                yield acknowledged, [files[path], *replaced]
                files[name].durable = SimulatedFile(files[name].durable, [(offset, data)]).content()
    require(files[path].content() == path.read_bytes(), "the recorder missed a write")


def examine_after_cut(path, states, rng):
    """Require that a file holds one of two states and no image removed earlier, and that it still erases."""
    stored = {number for state in states for number in state.values()}
    require(marks_in(path) <= stored, "an image whose removal had returned is in the file")
    with Index.open(path, readonly=True) as index:
        require(not (problems := index.check()), str(problems))
        require((found := numbers_in(index)) in states, "a commit is lost or torn")
    with Index.open(path) as index:
        if not found:
            commit(index, found := {"first": 1})
        index.remove(key := rng.choice(sorted(found)))
        found = changed(found, {key: None})
        require(marks_in(path) == set(found.values()), "a removal after the cut left an image in the file")
        commit(index, {"new": 2})
        require(numbers_in(index) == found | {"new": 2} and not index.check(), "a later write went wrong")


@click.command()
@click.option("--commits", default=100, type=click.IntRange(1))
@click.option("--subsets", default=4, help="Files to make at each moment.")
@click.option("--seed", default=0)
def power(commits, subsets, seed):
    """Record a writer's calls, and open files made of any subset of the writes since the last sync.

    It needs Linux, and ziglang from the `wheels` extra to build the recorder.
    """
    toy.install()
    rng, cuts = random.Random(seed), 0
    states = list(itertools.accumulate(itertools.islice(operations(seed), commits), changed, initial={}))
    with tempfile.TemporaryDirectory() as folder:
        path, cut = Path(folder, "disk", "stress.attn").resolve(), Path(folder, "cut.attn")
        path.parent.mkdir()
        toy.create(path, FIRST_ID).close()
        for acknowledged, files in crash_points(record_writes(path, commits, seed), path, path.read_bytes()):
            for content in dict.fromkeys(file.after_cut(rng) for file in files for _ in range(subsets)):
                cut.write_bytes(content)
                try:
                    examine_after_cut(cut, states[acknowledged : acknowledged + 2], rng)
                except (click.ClickException, attnindex.Error) as error:
                    raise click.ClickException(
                        f"cut {cuts}, after {acknowledged} commits: {error}"
                    ) from error
                cuts += 1
    click.echo(
        f"{cuts} power cuts in {commits} commits: none lost or torn, nothing left unerased, every check clean"
    )
