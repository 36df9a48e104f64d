"""Stress an index with kills, power cuts, damage and crowds. Exits with an error if anything goes wrong.

    python tools/stress.py kills --rounds 1000
    python tools/stress.py power --commits 100
    python tools/stress.py damage --files 2000
    python tools/stress.py crowd --writers 2 --readers 4 --images 1500

The seed fixes the images, the operations, the damage and the delays. The operating system decides the rest.
The writer is that of the installed attnindex, so run it in an edge wheel's environment too.
All but the crowds use the tests' toy preset, whose records are like real ones and cost nothing to make.
"""

import itertools
import multiprocessing
import os
import random
import re
import struct
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import click
import numpy as np

import attnindex
from attnindex import Index
from attnindex.store.lmdb import connection
from attnindex.store.lmdb.trees import BTree

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
import storage
import toy

# A fork starts at once, with everything imported, so that the time goes into the store.
PROCESSES = multiprocessing.get_context("fork")
GROUP = 3  # Images that a transaction adds together.
SECTOR = 512  # A disk writes this much whole or not at all.


def require(condition, message):
    if not condition:
        raise click.ClickException(message)


@click.group(help=__doc__)
def main():
    pass


# Kills


def operations(seed):
    """Yield the changes of one commit after another, as key -> number or None. None at all: compact."""
    chance = random.Random(seed)
    while True:
        count = chance.choices([1, GROUP, 0], [60, 38, 2])[0]
        keys = [f"k{number}" for number in chance.sample(range(100), count)]
        yield {key: chance.getrandbits(48) if chance.random() < 0.8 else None for key in keys}


def write_until_killed(path, seed, acknowledgements):
    index = Index.open(path)
    acknowledgements.send_bytes(b".")
    for changes in operations(seed):
        commit(index, changes)
        acknowledgements.send_bytes(b".")


def commit(index, changes):
    if not changes:
        index.compact()
    elif len(changes) == 1:
        change(index, changes)
    else:
        with index.transaction():
            change(index, changes)


def change(index, changes):
    for key, number in changes.items():
        if number is not None:
            mark = f"<mark {number}>" * (500 if number % 2 else 1)  # Half of them fill pages of their own.
            index.add(toy.picture(number), key=key, metadata={"number": number, "mark": mark})
        elif key in index:
            index.remove(key)


def changed(state, changes):
    return {key: number for key, number in (state | changes).items() if number is not None}


def numbers_in(index):
    return {key: index.get(key).metadata["number"] for key in index}


def marks_in(path):
    """Return the numbers of the images whose metadata is anywhere in a file."""
    return {int(mark) for mark in re.findall(rb"<mark (\d+)>", path.read_bytes())}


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
    """Hold each commit for a while, over kills and later commits. It must not change."""
    index = Index.open(path, readonly=True)
    while True:
        with index._store.reading():
            before = toy.content(index)
            time.sleep(0.2)
            require(toy.content(index) == before, "a commit changed under its reader")


@main.command()
@click.option("--rounds", default=1000, type=click.IntRange(2))
@click.option("--seed", default=0)
def kills(rounds, seed):
    """Kill a writer at random moments. All it acknowledged must be there, and no half of a commit."""
    toy.install()
    chance, state, commits = random.Random(seed), {}, 0
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "stress.attn")
        with Index.open(path) as index:
            index.remove(index.add(toy.picture(0)))
        bystander = PROCESSES.Process(target=keep_reading, args=(path,), daemon=True)
        for number in range(rounds):
            if number == rounds // 2:
                bystander.start()
            writer_seed = chance.getrandbits(64)
            acknowledged = kill_writer(path, writer_seed, chance.randrange(3), chance.uniform(0, 0.03))
            *done, last = itertools.islice(operations(writer_seed), acknowledged + 1)
            for changes in done:
                state = changed(state, changes)
            # Half the time, what the kill left is for the next writer to clear.
            with Index.open(path, readonly=bool(number % 2)) as index, index._store.reading():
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


# Power cuts


def power_operations(seed):
    """Yield changes as `operations` does, but with more removals and compactions, and with long keys.

    Few of those fit a page, so a removal often takes a separator with it, and needs a second commit.
    """
    chance, names = random.Random(seed), [f"k{number}".ljust(300, ".") for number in range(40)]
    yield {key: chance.getrandbits(48) for key in names}
    for number in itertools.count(1):
        keys = chance.sample(names, chance.choice([1, 1, GROUP, 2 * GROUP]) if number % 8 else 0)
        yield {key: chance.getrandbits(48) if chance.random() < 0.5 else None for key in keys}


@main.command(hidden=True)
@click.argument("path", type=Path)
@click.argument("commits", type=int)
@click.argument("seed", type=int)
def recorded_writer(path, commits, seed):
    toy.install()
    connection._DIRTY_BYTES = 2**18  # So that the larger transactions write pages before they commit.
    with (
        Index.open(path) as index,
        path.with_name("acknowledged").open("wb", buffering=0) as acknowledgements,
    ):
        for changes in itertools.islice(power_operations(seed), commits):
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
    command = [sys.executable, __file__, "recorded-writer", path, str(commits), str(seed)]
    subprocess.run(command, env=os.environ | settings, check=True)
    with log.open("rb") as events:
        for line in events:
            kind, offset, size, name = os.fsdecode(line[:-1]).split(" ", 3)
            yield kind, Path(name), int(offset), events.read(int(size))


@dataclass
class SimulatedFile:
    """What is surely on the disk, and the writes since the last sync. One without bytes sets the length."""

    durable: bytes = b""
    pending: list = field(default_factory=list)

    def content(self, survives=lambda: True):
        """Return the file with those of the pending sectors and lengths for which `survives` is true."""
        data = bytearray(self.durable)
        for offset, written in self.pending:
            if not written and survives():
                data = data[:offset].ljust(offset, b"\0")
            edges = [offset, *range(offset - offset % SECTOR + SECTOR, offset + len(written), SECTOR)]
            for start, stop in itertools.pairwise([*edges, offset + len(written)]) if written else ():
                if survives():
                    data += bytes(max(stop - len(data), 0))
                    data[start:stop] = written[start - offset : stop - offset]
        return bytes(data)

    def after_cut(self, chance):
        """Return the file with a subset of the pending writes: hardly any or nearly all, in runs or torn."""
        share, run, kept = chance.choice([0.05, 0.5, 0.5, 0.95]), chance.choice([1, 8, 64]), False

        def survives():
            nonlocal kept
            kept = chance.random() < share if chance.random() < 1 / run else kept
            return kept

        return self.content(survives)


def moments(events, path, start):
    """Before each sync and after each commit, yield how many returned, and the files that `path` may name."""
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


def examine_after_cut(path, states, chance):
    """A file must hold one of two states and no image that was removed before them, and go on erasing."""
    stored = {number for state in states for number in state.values()}
    require(marks_in(path) <= stored, "an image whose removal had returned is in the file")
    with Index.open(path, readonly=True) as index:
        require(not (problems := index.check()), str(problems))
        require((found := numbers_in(index)) in states, "a commit is lost or torn")
    with Index.open(path) as index:
        if not found:
            commit(index, found := {"first": 1})
        index.remove(key := chance.choice(sorted(found)))
        found = changed(found, {key: None})
        require(marks_in(path) == set(found.values()), "a removal after the cut left an image in the file")
        commit(index, {"new": 2})
        require(numbers_in(index) == found | {"new": 2} and not index.check(), "a later write went wrong")


@main.command()
@click.option("--commits", default=100, type=click.IntRange(1))
@click.option("--subsets", default=4, help="Files to make at each moment.")
@click.option("--seed", default=0)
def power(commits, subsets, seed):
    """Record a writer's calls, and open files made of any subset of the writes since the last sync.

    It needs Linux, and ziglang from the `wheels` extra to build the recorder.
    """
    toy.install()
    chance, cuts = random.Random(seed), 0
    states = list(
        itertools.accumulate(itertools.islice(power_operations(seed), commits), changed, initial={})
    )
    with tempfile.TemporaryDirectory() as folder:
        path, cut = Path(folder, "disk", "stress.attn").resolve(), Path(folder, "cut.attn")
        path.parent.mkdir()
        Index.open(path).close()
        for acknowledged, files in moments(record_writes(path, commits, seed), path, path.read_bytes()):
            for content in dict.fromkeys(file.after_cut(chance) for file in files for _ in range(subsets)):
                cut.write_bytes(content)
                try:
                    examine_after_cut(cut, states[acknowledged : acknowledged + 2], chance)
                except (click.ClickException, attnindex.Error) as error:
                    raise click.ClickException(
                        f"cut {cuts}, after {acknowledged} commits: {error}"
                    ) from error
                cuts += 1
    click.echo(
        f"{cuts} power cuts in {commits} commits: none lost or torn, nothing left unerased, every check clean"
    )


# Damage


def lived_in_index(path):
    """Make an index with branches in its trees, and with free pages that hold outdated copies."""
    with Index.open(path) as index:
        toy.fill(index, range(130))
        for seed in range(0, 12, 3):
            index.remove(f"k{seed}")
            index.add(toy.picture(1000 + seed), key=f"k{seed + 1}", metadata={"n": -seed})
        for seed in range(130, 134):
            toy.fill(index, [seed])


def spoil(data, size, trees, chance):
    """Damage a header page or a page of a tree, in one of the ways that disks and programs do."""
    in_header = chance.random() < 0.3
    number = chance.randrange(2) if in_header else chance.choice(chance.choice(trees))
    start = number * size
    lower, upper = (152, size) if in_header else struct.unpack_from("<HH", data, start + 12)
    kind = chance.choices(["bit", "bytes", "sector", "page", "cut"], [12, 3, 2, 3, 0.3])[0]
    if kind in ("bit", "bytes"):
        place = chance.randrange(lower)  # The page's own fields, or where its nodes are.
        if not in_header and chance.random() < 0.7:
            node = struct.unpack_from("<H", data, start + 16 + 2 * chance.randrange(lower // 2 - 8))[0]
            place = chance.choice([node + chance.randrange(24), chance.randrange(upper, size)]) % size
        for offset in range(start + place, start + min(place + (1 if kind == "bit" else 8), size)):
            data[offset] ^= 1 << chance.randrange(8) if kind == "bit" else chance.randrange(256)
    elif kind == "cut":
        del data[start + chance.randrange(size) :]
    else:
        length = size if kind == "page" else 512
        start += chance.choice([0, chance.randrange(size // length)]) * length
        other = chance.randrange(len(data) // size) * size
        data[start : start + length] = chance.choice(
            [bytes(length), b"\xff" * length, chance.randbytes(length), data[other : other + length]]
        )
    return f"{kind} in page {number}"


def questions(keys):
    """Return functions that ask an index about its content, each of which must be right or raise."""

    def candidates(index):
        with index._store.reading() as snapshot:
            return snapshot.sample(20).tolist(), [block.tobytes() for block in snapshot.postings.blocks]

    def lookup(key):
        return lambda index: key in index and (index.get(key), index.preview(key))

    filters = [{"toy": True}, {"n": 77}, {"n": {"$gte": 100}}]
    listings = [lambda index, where=where: index.keys(where=where) for where in filters]
    return [len, Index.keys, toy.content, candidates, *listings, *map(lookup, [*keys[::4], "k0", "k3"])]


def examine(path, asked, answers, images, repairs):
    """Use a damaged file in every way. Return what happened, or raise if an answer is wrong."""
    problems, answered = attnindex.check_file(path), 0
    with suppress(attnindex.StoreError), Index.open(path, readonly=True) as index:
        for question, answer in zip(asked, answers, strict=True):
            with suppress(attnindex.StoreError):
                require(question(index) == answer, "a wrong answer")
                answered += 1
    require(problems or answered == len(asked), "check() missed damage that a read found")
    outcome = Counter(found=bool(problems))

    if problems and repairs:
        repaired = path.with_name("repaired.attn")
        with suppress(attnindex.StoreError):
            report = attnindex.repair(path, repaired)
        require(repaired.exists() or not path.read_bytes()[152:], "repair() gave up")
        if repaired.exists():
            with Index.open(repaired) as index:
                saved = {key: index.get(key).metadata for key in index}
                require(not index.check(), "repair() wrote a damaged index")
            require(
                all(key in images and images[key][0].metadata == saved[key] for key in saved),
                "a wrong repair",
            )
            require(len(saved) == len(images) or report.failed, "repair() lost images in silence")
            outcome.update(repairs=1, saved=len(saved), whole=len(saved) == len(images))
            repaired.unlink()

    expected = {key: image[0].metadata for key, image in images.items()}
    with suppress(attnindex.StoreError), Index.open(path) as index:
        toy.fill(index, [500])
        expected["k500"] = {"n": 500, "toy": True}
        with index.transaction():
            for key in list(expected)[20:30]:
                index.remove(key)
                del expected[key]
        require({key: index.get(key).metadata for key in index} == expected, "a wrong answer after writing")
        require(problems or not index.check(), "a write brought out damage that check() had missed")
    return outcome


def examine_some(sound, numbers, seed, results):
    data, size, path = sound.read_bytes(), storage.page_size(sound), sound.with_name("damaged.attn")
    with Index.open(sound, readonly=True) as index:
        asked = questions(index.keys())
        answers, images = [question(index) for question in asked], toy.content(index)[0]
        with index._store.last_commit() as view:
            commit = view.commit
            trees = [commit.free, BTree(commit.pages, commit.header.tables), *map(commit.tree, commit.tables)]
            pages = [[page.number for page in tree.walk()] for tree in trees if tree.tree.depth]
    pages += [[tree[0] for tree in pages if len(tree) > 1]] * 3  # Roots that are branches.
    for number in numbers:
        damaged = bytearray(data)
        harm = spoil(damaged, size, pages, random.Random(f"{seed} {number}"))
        path.unlink(missing_ok=True)
        path.write_bytes(damaged)
        results.send(f"file {number} ({harm})")
        results.send(examine(path, asked, answers, images, number % 4 == 0))


@main.command()
@click.option("--files", default=2000, type=click.IntRange(1))
@click.option("--first", default=0, help="The number of the first file, to repeat a failure.")
@click.option("--page-size", type=click.Choice(["4096", "16384"]))
@click.option("--seed", default=0)
def damage(files, first, page_size, seed):
    """Damage header and tree pages. No use of the file may crash, hang or give a wrong answer."""
    toy.install()
    total, last = Counter(), "the start"
    with tempfile.TemporaryDirectory() as folder:
        sound = Path(folder, "sound.attn")
        if page_size:
            Index.open(sound).close()
            storage.repage(sound, int(page_size))
        lived_in_index(sound)
        images = len(Index.open(sound))
        receiver, sender = PROCESSES.Pipe(duplex=False)
        worker = PROCESSES.Process(
            target=examine_some, args=(sound, range(first, first + files), seed, sender), daemon=True
        )
        worker.start()
        sender.close()
        with suppress(EOFError):
            while True:
                require(receiver.poll(300), f"{last}: no end")
                if isinstance(message := receiver.recv(), str):
                    last = message
                else:
                    total += message
        worker.join()
        require(worker.exitcode == 0, f"{last}: exit code {worker.exitcode}")
    share = total["saved"] / max(total["repairs"] * images, 1)
    click.echo(
        f"{files} damaged files: no crash, no wrong answer. check() found {total['found']}; the rest were "
        f"harmless. {total['repairs']} repairs saved {share:.1%} of the images, and {total['whole']} saved "
        "them all, with every check clean"
    )


# Crowds


def picture(number):
    blocks = np.random.default_rng(number).integers(0, 256, (6, 8, 3), np.uint8)
    return blocks.repeat(8, axis=0).repeat(8, axis=1)


def new_index(folder):
    path = Path(folder, "stress.attn")
    with Index.open(path) as index:
        key = index.add(picture(0))
        index.query(picture(0))
        index.remove(key)
    return path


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
