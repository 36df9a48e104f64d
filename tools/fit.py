"""Fit the package's weights again. docs/contributing.md lists the data that each fit needs.

python -m tools.fit matches OUTPUT.json --data DIR... --among DIR --photos DIR...
python -m tools.fit regions OUTPUT.json --data DIR...
python -m tools.fit signatures OUTPUT.npz --photos DIR...
python -m tools.fit projection OUTPUT.npz --photos DIR...
"""

import argparse
import pickle
import tempfile
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

from attnindex import Index
from tools.datasets.indexes import add_all
from tools.datasets.labelled import Labelled, photos_in
from tools.datasets.siblings import KINDS, Studio
from tools.fitting import matches, pairs


def collect(asked: argparse.Namespace, work: Path) -> list[pairs.Example]:
    """Return all examples. Each source's are kept in `work`, and taken from there the next time."""
    photos = [photo for folder in asked.photos for photo in photos_in(folder)]
    fonts = [font for folder in asked.fonts for font in sorted(folder.rglob("*.ttf"))]
    studio, grounds = Studio(photos[::2], fonts), Studio(photos[1::2], [])
    with Index.open(work / "distractors.attn", previews=False) as others:
        add_all(others, photos_in(asked.among))
        sources: dict[str, Callable[[], Iterable[pairs.Example]]] = {
            **{data.name: partial(pairs.real, data, others) for data in asked.data},
            **{
                f"{d.name} {make.__name__}": partial(make, d, grounds, 4 * asked.series)
                for d in asked.flat
                for make in (pairs.reprinted, pairs.recoloured)
            },
            **{kind: partial(pairs.synthetic, kind, studio, grounds, asked.series) for kind in KINDS},
            **{
                f"{f.resolve().name} strangers": partial(pairs.strangers, photos_in(f), others)
                for f in asked.strangers
            },
        }
        for name, source in sources.items():
            if not (work / name).exists():
                print(f"collecting {name}", flush=True)
                (work / name).write_bytes(pickle.dumps(list(source())))
    return [example for name in sources for example in pickle.loads((work / name).read_bytes())]


def fit_matches(asked: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        (work := asked.work or Path(scratch)).mkdir(parents=True, exist_ok=True)
        found = matches.Alignments(collect(asked, work))
    matches.write(matches.fit(found, found.folds >= 0), asked.output)
    print(matches.report(found))


def fit_regions(asked: argparse.Namespace) -> None:
    from tools.fitting import regions

    print(regions.fit_regions(asked.data, asked.output))


def fit_signatures(asked: argparse.Namespace) -> None:
    from tools.fitting import signatures

    signatures.fit_signatures(list(map(photos_in, asked.photos)), asked.output)


def fit_projection(asked: argparse.Namespace) -> None:
    from tools.fitting import projection

    photos = [photo for folder in asked.photos for photo in photos_in(folder)]
    print(projection.fit_projection(photos, asked.output, asked.model))


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands, adders = parser.add_subparsers(required=True), {}
    for run in fit_matches, fit_regions, fit_signatures, fit_projection:
        name = run.__name__.removeprefix("fit_")
        command = commands.add_parser(name)
        command.set_defaults(run=run)
        command.add_argument("output", type=Path)
        adders[name] = command.add_argument
    labelled, folders = {"type": Labelled.read, "nargs": "+"}, {"type": Path, "nargs": "+"}
    adders["regions"](
        "--data", **labelled, required=True, help="labelled folders with a box for every object"
    )
    for name in "signatures", "projection":
        adders[name]("--photos", **folders, required=True, help="folders of any photos")
    adders["projection"]("--model", type=Path, help="a folder with the network, if it is not to be fetched")
    add = adders["matches"]
    add("--data", **labelled, required=True, help="labelled folders, in which a label is one very object")
    add("--flat", **labelled, default=[], help="those whose references are flat, to photograph synthetically")
    add("--among", type=Path, required=True, help="a folder of a few thousand distractors")
    add("--strangers", **folders, default=[], help="folders of photos that hold none of the distractors")
    add("--photos", **folders, required=True, help="folders of photos for synthetic things and their grounds")
    add("--fonts", **folders, default=[], help="folders of TrueType fonts for them")
    add("--series", type=int, default=50, help="how many synthetic series of each kind")
    add("--work", type=Path, help="keeps the collected pairs; empty it when features change")
    asked = parser.parse_args(arguments)
    asked.run(asked)


if __name__ == "__main__":
    main()
