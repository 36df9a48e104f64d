"""The presets and peers that a command line names, each holding a labelled folder among distractors."""

import argparse
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import xxhash

from attnindex import Error, Index
from attnindex.presets.table import PRESETS
from bench.accuracy.network import remembered
from bench.accuracy.peers import PEERS, Ranking, Vectors
from tools.datasets.indexes import add_all, indexed
from tools.datasets.labelled import Labelled, photos_in

Searcher = Index | Ranking


def new_parser(description: str) -> argparse.ArgumentParser:
    """Return a parser with the options that `contenders` reads."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--presets", nargs="*", choices=PRESETS, default=["default"])
    parser.add_argument("--model", help="the model of the neural preset: a name or a folder")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=[])
    parser.add_argument(
        "--work",
        type=Path,
        help="keeps distractors' indexes and the network's features; empty it when describing changes",
    )
    return parser


@contextmanager
def running(parser: argparse.ArgumentParser, asked: argparse.Namespace) -> Iterator[None]:
    """Give `asked` a work folder, keep the network's features in it, and end on bad input with its cause."""
    with tempfile.TemporaryDirectory() as scratch:
        asked.work = asked.work or Path(scratch)
        asked.work.mkdir(parents=True, exist_ok=True)
        try:
            with remembered(asked.work / "dinov2"):
                yield
        except (Error, OSError, ValueError) as error:
            parser.exit(1, f"{error}\n")


def contenders(
    data: Labelled, asked: argparse.Namespace, among: Path | None = None
) -> Iterator[tuple[str, list[Searcher]]]:
    """Yield each name with its variants, of which the best counts: a peer has plain and centred cosines.

    `among` is a folder of distractors, or an index of them, which only its own preset can use.
    """
    ready = among is not None and among.is_file()
    if ready and asked.peers:
        raise ValueError(f"{among}: peers need the distractors as a folder of photos")
    others = {} if among is None or ready else {str(file): file for file in photos_in(among.resolve())}
    for preset in asked.presets:
        options = {"preset": preset, "model": asked.model if preset == "neural" else None}
        start = among if ready else _distractors(others, asked.work, options) if others else None
        with indexed(data, start, **options) as index:
            yield preset, [index]
    files = others | {key: data.path(key) for key in data.labels}
    for peer in asked.peers:
        yield peer, [Vectors(files, PEERS[peer], centred=centred) for centred in (False, True)]


def _distractors(files: dict[str, Path], work: Path, options: dict) -> Path:
    """Return the path of an index of `files`. Those that an earlier run stored are not described again."""
    path = work / f"{options['preset']}-{xxhash.xxh32_hexdigest(repr((list(files), options)).encode())}.attn"
    with Index.open(path, previews=False, **options) as index:
        add_all(index, files.items())
    return path
