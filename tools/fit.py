"""Fit the package's weights again. docs/contributing.md lists the data that each fit needs.

python -m tools.fit change OUTPUT.npz --data DIR... --photos DIR... --fonts DIR...
python -m tools.fit verdict OUTPUT.json --data DIR... --among DIR --photos DIR...
python -m tools.fit chances OUTPUT.json --preset NAME --data DIR... --among DIR --photos DIR...
python -m tools.fit regions OUTPUT.json --data DIR...
python -m tools.fit signatures OUTPUT.npz --photos DIR...
python -m tools.fit projection OUTPUT.npz --photos DIR...
"""

import argparse
import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tools.datasets.labelled import Labelled, photos_in, spaced
from tools.datasets.siblings import Studio


def _photos(folders: Sequence[Path]) -> list[Path]:
    return [photo for folder in folders for photo in photos_in(folder)]


def _fonts(folders: Sequence[Path]) -> list[Path]:
    return [font for folder in folders for font in sorted(folder.rglob("*.[ot]tf"))]


def collect_trials(asked: argparse.Namespace) -> Iterator[Any]:
    """Yield all trials. Each source's are kept in the work folder, and taken from there the next time."""
    from attnindex import Index
    from tools.datasets.indexes import add_all
    from tools.fitting import trials

    photos = _photos(asked.photos)
    studio, grounds = Studio(photos[::2], _fonts(asked.fonts)), Studio(photos[1::2], [])
    with Index.open(asked.work / "distractors.attn", previews=False) as others:
        add_all(others, photos_in(asked.among))
        sources: dict[str, Callable[[], Iterable[trials.Trial]]] = {}
        for data in asked.data:
            sources[data.name] = partial(trials.real, data, others)
            sources[f"{data.name} small"] = partial(trials.small, data)
        for shot, kinds in trials.SHOTS.items():
            for data in asked.flat:
                count = asked.series * (2 if shot is trials.CASUAL else 1)
                sources[f"{data.name}, {shot.name}"] = partial(trials.reprinted, data, grounds, count, shot)
            for kind in kinds:
                sources[f"{kind}, {shot.name}"] = partial(
                    trials.synthetic, kind, studio, grounds, asked.series, shot
                )
        for folder in asked.strangers:
            sources[f"{folder.resolve().parent.name} {folder.name} strangers"] = partial(
                trials.strangers, photos_in(folder), others
            )
        for name, source in sources.items():
            if not (kept := asked.work / name).exists():
                print(f"collecting {name}", flush=True)
                kept.write_bytes(pickle.dumps(list(source())))
            yield from pickle.loads(kept.read_bytes())


def fit_change(asked: argparse.Namespace) -> None:
    from tools.fitting import change, trials

    studio = Studio(_photos(asked.photos), _fonts(asked.fonts))
    real = (trial for data in asked.data for trial in trials.real(data, None))
    layers = change.fit_change(studio, real, asked.work, asked.pairs, asked.steps)
    np.savez_compressed(asked.output, layers=layers)


def fit_verdict(asked: argparse.Namespace) -> None:
    from tools.fitting import verdict

    print(verdict.fit_verdict(partial(collect_trials, asked), asked.output))


def fit_chances(asked: argparse.Namespace) -> None:
    from attnindex.search.identification import CHANCE_FEATURES, saved_chances
    from tools.datasets.indexes import add_all, temporary_index
    from tools.fitting import chances, networks

    if not (kept := asked.work / f"{asked.preset} answers").exists():
        editions = chances.of_editions(Studio(_photos(asked.photos), _fonts(asked.fonts)), asked.series)
        with temporary_index(preset=asked.preset, model=asked.model) as index:
            add_all(index, spaced(photos_in(asked.among), asked.distractors))
            families, distractors = [*map(chances.of_folder, asked.data), editions], index.keys()
            kept.write_bytes(
                pickle.dumps([a for each in families for a in chances.ask(index, each, distractors)])
            )
    answers = pickle.loads(kept.read_bytes())
    fitted = saved_chances() | {asked.preset: chances.fit(answers)}
    networks.write_networks(fitted, dict.fromkeys(fitted, CHANCE_FEATURES), asked.output)
    print(chances.report(answers))


def fit_regions(asked: argparse.Namespace) -> None:
    from tools.fitting import regions

    print(regions.fit_regions(asked.data, asked.output))


def fit_signatures(asked: argparse.Namespace) -> None:
    from tools.fitting import signatures

    signatures.fit_signatures(list(map(photos_in, asked.photos)), asked.output)


def fit_projection(asked: argparse.Namespace) -> None:
    from tools.fitting import projection

    print(projection.fit_projection(_photos(asked.photos), asked.output, asked.model))


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands, adders = parser.add_subparsers(required=True), {}
    for run in fit_change, fit_verdict, fit_chances, fit_regions, fit_signatures, fit_projection:
        name = run.__name__.removeprefix("fit_")
        command = commands.add_parser(name)
        command.set_defaults(run=run)
        command.add_argument("output", type=Path)
        adders[name] = command.add_argument
    labelled, folders = (
        {"type": partial(Labelled.read, mode=None), "nargs": "+"},
        {"type": Path, "nargs": "+"},
    )
    for name in "change", "verdict", "chances", "signatures", "projection":
        adders[name]("--photos", **folders, required=True, help="folders of any photos")
    for name in "change", "verdict", "chances":
        adders[name]("--fonts", **folders, default=[], required=name == "change", help="folders of fonts")
        adders[name]("--data", **labelled, required=True, help="labelled folders; a label is one very object")
        adders[name]("--work", type=Path, help="keeps what is generated, for the next run")
    adders["change"]("--pairs", type=int, default=60_000, help="how many synthetic pairs; each takes 85 KB")
    adders["change"]("--steps", type=int, default=10_000, help="how many batches to train on")
    adders["regions"](
        "--data", **labelled, required=True, help="labelled folders with a box for every object"
    )
    for name in "chances", "projection":
        adders[name]("--model", type=Path, help="a folder with the network, if it is not to be fetched")
    for name, series in ("verdict", 60), ("chances", 30):
        adders[name]("--among", type=Path, required=True, help="a folder of a few thousand distractors")
        adders[name]("--series", type=int, default=series, help="how many synthetic series of each kind")
    adders["chances"]("--preset", default="default", help="the other presets' networks are written unchanged")
    adders["chances"]("--distractors", type=int, default=4000, help="how many of those to use")
    add = adders["verdict"]
    add("--flat", **labelled, default=[], help="those whose references are flat, to photograph synthetically")
    add("--strangers", **folders, default=[], help="folders of photos that hold none of the distractors")
    return parser


def main(arguments: Sequence[str] | None = None) -> None:
    asked = parser().parse_args(arguments)
    with tempfile.TemporaryDirectory() as scratch:
        asked.work = getattr(asked, "work", None) or Path(scratch)
        asked.work.mkdir(parents=True, exist_ok=True)
        asked.run(asked)


if __name__ == "__main__":
    main()
