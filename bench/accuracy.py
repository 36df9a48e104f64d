"""Measure presets and their peers on labelled folders, and print Markdown tables.

    python -m bench.accuracy --data photos/ --peers phash histogram --ablation --hard grey cut

A folder holds one subfolder of images for each label, or `images/` and `labels.csv`.
"""

import argparse
from collections.abc import Iterator, Sequence
from functools import partial

from tqdm import tqdm

from attnindex import Error, Index
from attnindex.registry import NAMES
from bench.ablation import ABLATIONS, ablated
from bench.hard_cases import CASES, applies, plain
from bench.labelled import Labelled, Result, evaluate, indexed, measure, parse_with_folders, table
from bench.peers import PEERS, Ask, Vectors

MEASURES = {"map": "mAP", "p5": "P@5", "auc": "AUC", "found": "found"}


def results(data: Labelled, asked: argparse.Namespace) -> Iterator[tuple[str, Result]]:
    """Yield the name and the result of each row that was asked for and that applies to the folder."""
    cases = {"": plain} | {f", {name} query": CASES[name] for name in asked.hard if applies(name, data)}
    for preset in asked.presets:
        with indexed(data, preset=preset, model=asked.model if preset == "neural" else None) as index:
            for suffix, case in cases.items():
                yield preset + suffix, _measure(data, index, partial(case, data))
    for peer in asked.peers:
        vectors = Vectors(data, PEERS[peer])
        for suffix, case in cases.items():
            yield peer + suffix, vectors.measure(partial(case, data))
    for name in ABLATIONS if asked.ablation else ():
        with ablated(data, name) as index:
            yield f"default {name}", measure(data, index)


def _measure(data: Labelled, index: Index, ask: Ask) -> Result:
    def search(key):
        image, hint = ask(key)
        return index.query(image, len(data.labels), **hint)

    return evaluate(data, search)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--presets", nargs="*", choices=NAMES, default=["default"])
    parser.add_argument("--model", help="the model of the neural preset: a name or a folder")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=[])
    parser.add_argument("--ablation", action="store_true", help="take each part out of the default preset")
    parser.add_argument("--hard", nargs="+", choices=CASES, default=[], help="also ask with altered queries")
    parser.add_argument("--measures", nargs="+", choices=MEASURES, default=["map", "found"])
    asked = parse_with_folders(parser, arguments)
    try:
        columns = [dict(results(data, asked)) for data in tqdm(asked.folders, unit="folder", disable=None)]
    except (Error, ValueError) as error:
        parser.exit(1, f"{error}\n")
    names = dict.fromkeys(name for column in columns for name in column)
    for field in asked.measures:
        rows = [[name, *(getattr(column.get(name), field, None) for column in columns)] for name in names]
        if rows := [row for row in rows if any(value is not None for value in row[1:])]:
            print(table([MEASURES[field], *(data.name for data in asked.folders)], rows), end="\n\n")


if __name__ == "__main__":
    main()
