"""Using files whose header or tree pages are damaged."""

import random
import struct
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

import click

import attnindex
from attnindex import Index
from attnindex.store.lmdb.trees import BTree
from tests.support import storage, toy
from tools.stress.common import FIRST_ID, PROCESSES, require


def make_used_index(path):
    """Make an index with branches in its trees, and with free pages that hold outdated copies."""
    with toy.create(path, FIRST_ID) as index:
        toy.fill(index, range(130))
        for seed in range(0, 12, 3):
            index.remove(f"k{seed}")
            index.add(toy.picture(1000 + seed), key=f"k{seed + 1}", metadata={"n": -seed})
        for seed in range(130, 134):
            toy.fill(index, [seed])


def corrupt(data, size, trees, rng):
    """Damage a header page or a page of a tree, in one of the ways that disks and programs do."""
    in_header = rng.random() < 0.3
    number = rng.randrange(2) if in_header else rng.choice(rng.choice(trees))
    start = number * size
    lower, upper = (152, size) if in_header else struct.unpack_from("<HH", data, start + 12)
    kind = rng.choices(["bit", "bytes", "sector", "page", "cut"], [12, 3, 2, 3, 0.3])[0]
    if kind in ("bit", "bytes"):
        place = rng.randrange(lower)  # The page's own fields, or where its nodes are.
        if not in_header and rng.random() < 0.7:
            node = struct.unpack_from("<H", data, start + 16 + 2 * rng.randrange(lower // 2 - 8))[0]
            place = rng.choice([node + rng.randrange(24), rng.randrange(upper, size)]) % size
        for offset in range(start + place, start + min(place + (1 if kind == "bit" else 8), size)):
            data[offset] ^= 1 << rng.randrange(8) if kind == "bit" else rng.randrange(256)
    elif kind == "cut":
        del data[start + rng.randrange(size) :]
    else:
        length = size if kind == "page" else 512
        start += rng.choice([0, rng.randrange(size // length)]) * length
        other = rng.randrange(len(data) // size) * size
        data[start : start + length] = rng.choice(
            [bytes(length), b"\xff" * length, rng.randbytes(length), data[other : other + length]]
        )
    return f"{kind} in page {number}"


def questions(keys):
    """Return functions that ask an index about its content, each of which must be right or raise."""

    def candidates(index):
        with storage.reading(index) as snapshot:
            return snapshot.sample(20).tolist(), storage.postings_in(snapshot)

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


def examine_some(intact, numbers, seed, results):
    data, size, path = intact.read_bytes(), storage.page_size(intact), intact.with_name("damaged.attn")
    with Index.open(intact, readonly=True) as index:
        asked = questions(index.keys())
        answers, images = [question(index) for question in asked], toy.content(index)[0]
        with storage.last_commit(index) as commit:
            trees = [commit.free, BTree(commit.pages, commit.header.tables), *map(commit.tree, commit.tables)]
            pages = [[page.number for page in tree.walk()] for tree in trees if tree.info.depth]
    # The roots that are branches are chosen more often.
    pages += [[tree[0] for tree in pages if len(tree) > 1]] * 3
    for number in numbers:
        damaged = bytearray(data)
        harm = corrupt(damaged, size, pages, random.Random(f"{seed} {number}"))
        path.unlink(missing_ok=True)
        path.write_bytes(damaged)
        results.send(f"file {number} ({harm})")
        results.send(examine(path, asked, answers, images, number % 4 == 0))


@click.command()
@click.option("--files", default=2000, type=click.IntRange(1))
@click.option("--first", default=0, help="The number of the first file, to repeat a failure.")
@click.option("--page-size", type=click.Choice(["4096", "16384"]))
@click.option("--seed", default=0)
def damage(files, first, page_size, seed):
    """Damage header and tree pages. No use of the file may crash, hang or give a wrong answer."""
    toy.install()
    total, last = Counter(), "the start"
    with tempfile.TemporaryDirectory() as folder:
        intact = Path(folder, "intact.attn")
        if page_size:
            Index.open(intact).close()
            storage.repage(intact, int(page_size))
        make_used_index(intact)
        images = len(Index.open(intact))
        receiver, sender = PROCESSES.Pipe(duplex=False)
        worker = PROCESSES.Process(
            target=examine_some, args=(intact, range(first, first + files), seed, sender), daemon=True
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
