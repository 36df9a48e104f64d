"""Measure presets and their peers on labelled folders, and print Markdown tables.

    python -m bench.accuracy --data photos/ --peers phash histogram --ablation --hard grey cut

A folder holds one subfolder of images for each label, or `images/` and `labels.csv`.
"""

import argparse
from collections.abc import Callable, Iterator, Sequence

from tqdm import tqdm

from bench.accuracy.ablation import ABLATIONS, ablated
from bench.accuracy.contenders import Searcher, contenders, new_parser, running
from bench.accuracy.hard_cases import CASES, applies, plain
from bench.measures import Result, evaluate, measure
from bench.options import parse_with_folders
from tools.datasets.labelled import Labelled
from tools.markdown import table

MEASURES = {"map": "mAP", "p5": "P@5", "auc": "AUC", "found": "found"}


def results(data: Labelled, asked: argparse.Namespace) -> Iterator[tuple[str, Result]]:
    """Yield the name and the result of each row that was asked for and that applies to the folder."""
    cases = {"": plain} | {f", {name} query": CASES[name] for name in asked.hard if applies(name, data)}
    for name, variants in contenders(data, asked):
        for suffix, case in cases.items():
            best = max(
                (_measure(data, searcher, case) for searcher in variants), key=lambda result: result.map
            )
            yield name + suffix, best._replace(found=None) if name in asked.peers else best
    for name in ABLATIONS if asked.ablation else ():
        with ablated(data, name) as index:
            yield f"default {name}", measure(data, index)


def _measure(data: Labelled, searcher: Searcher, case: Callable) -> Result:
    def search(key):
        image, hint = case(data, key)
        return searcher.query(image, len(data.labels), **hint)

    return evaluate(data, search)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--ablation", action="store_true", help="take each part out of the default preset")
    parser.add_argument("--hard", nargs="+", choices=CASES, default=[], help="also ask with altered queries")
    parser.add_argument("--measures", nargs="+", choices=MEASURES, default=["map", "found"])
    asked = parse_with_folders(parser, arguments)
    with running(parser, asked):
        columns = [dict(results(data, asked)) for data in tqdm(asked.folders, unit="folder", disable=None)]
    names = dict.fromkeys(name for column in columns for name in column)
    for field in asked.measures:
        rows = [[name, *(getattr(column.get(name), field, None) for column in columns)] for name in names]
        if rows := [row for row in rows if any(value is not None for value in row[1:])]:
            print(table([MEASURES[field], *(data.name for data in asked.folders)], rows), end="\n\n")


if __name__ == "__main__":
    main()
