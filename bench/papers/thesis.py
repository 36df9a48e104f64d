"""Make the comparisons of chapter 4 of Özyer's thesis on labelled folders.

python -m bench.papers.thesis --data DIR [DIR ...] [--tables attention grid]
"""

import argparse
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np

from attnindex import Index
from attnindex.images import decode, read
from attnindex.papers.ozyer.matcher import AbirMatcher
from attnindex.papers.ozyer.options import ATTENTIONS
from attnindex.vision.describer import WORKING_SIDE, resize_longer_side
from bench.measures import ranking_quality
from bench.options import parse_with_folders
from bench.papers import thesis_baselines as baselines
from tools.datasets.indexes import indexed
from tools.datasets.labelled import Labelled
from tools.markdown import table

RankFunction = Callable[[str], Sequence[str]]

# These are the thesis' settings on its two data sets, from sections 4.2 and 4.3.
STIM = {"attention": "bottom-up", "query_regions": 5, "stored_regions": 5}
SIVAL = {"attention": "top-down-weighting", "query_regions": 1, "stored_regions": 2}
GRID_STRIDE = 3  # The grid of region counts is slow, so it takes every third query.
FRESH_STRIDE = 10  # Extracting regions for each query is slower still, and takes every tenth.

# The thesis publishes these means of P@5 on STIM. Those in `sift` are of AUC on all of SIVAL.
PUBLISHED_ATTENTION = dict(zip(ATTENTIONS, (0.69, 0.76, 0.72, 0.76), strict=True))
PUBLISHED_FEATURES = {
    "colour": 0.71,
    "intensity": 0.48,
    "entropy": 0.65,
    "concatenation": 0.69,
    "integration": 0.76,
    "selection": 0.76,
}
PUBLISHED_SIGNIFICANCE = {"ap": 0.58, "rf-ipf": 0.57, "av-ipf": 0.57, "av": 0.76}


class Trial:
    """A labelled folder, its "abir" index, and its pictures at working size."""

    def __init__(self, data: Labelled, index: Index) -> None:
        self.data, self.index, self.keys = data, index, list(data.labels)
        self.pictures = [
            resize_longer_side(decode(read(data.path(key)), WORKING_SIDE).pixels, WORKING_SIDE)
            for key in self.keys
        ]

    def abir(self, **options: Any) -> RankFunction:
        def rank(key: str) -> list[str]:
            picture = self.pictures[self.keys.index(key)]
            return [hit.key for hit in self.index.query(picture, len(self.keys), **options)]

        return rank

    def baseline(self, make: Callable[..., baselines.ScoreFunction], *arguments: Any) -> RankFunction:
        score = make(self.pictures, *arguments)
        # Files are often listed by label, so ties must not fall in their order.
        ties = np.random.default_rng(0).permutation(len(self.keys))
        return lambda key: [self.keys[i] for i in np.lexsort((ties, -score(self.keys.index(key))))]

    def measure(self, rank: RankFunction, stride: int = 1) -> tuple[float, float, float]:
        """Return the mean precision in the first five, AUC, and milliseconds of processor time."""
        start, queries = time.process_time(), self.data.queries[::stride]
        _, p5, auc = np.mean([ranking_quality(self.data, key, rank(key)) for key in queries], axis=0).tolist()
        return p5, auc, 1e3 * (time.process_time() - start) / len(queries)


Row = tuple[str, float | None, Callable[[Trial], RankFunction]]


def compare(trials: Sequence[Trial], published: str, rows: Sequence[Row]) -> str:
    def cells(name: str, figure: float | None, make: Callable[[Trial], RankFunction]) -> Iterator[object]:
        yield from (name, figure)
        for trial in trials:
            p5, auc, _ = trial.measure(make(trial))
            yield from (p5, f"{auc:.3f}")

    columns = [f"{trial.data.name} {measure}" for trial in trials for measure in ("P@5", "AUC")]
    return table(["", f"thesis {published}", *columns], [list(cells(*row)) for row in rows])


def vary(option: str, published: dict[str, float | None], trials: Sequence[Trial]) -> str:
    rows = [(name, p5, partial(Trial.abir, **STIM | {option: name})) for name, p5 in published.items()]
    return compare(trials, "P@5", rows)


def segmentation(trials: Sequence[Trial]) -> str:
    rows = [
        ("normalised cuts", 0.62, lambda trial: trial.baseline(baselines.normalised_cuts, 5)),
        ("abir", 0.76, partial(Trial.abir, **STIM)),
    ]
    return compare(trials, "P@5", rows)


def sift(trials: Sequence[Trial]) -> str:
    counts = SIVAL["query_regions"], SIVAL["stored_regions"]
    rows = [
        ("SIFT", 0.632, lambda trial: trial.baseline(baselines.sift_matching)),
        ("reduced SIFT", 0.636, lambda trial: trial.baseline(baselines.sift_matching, counts)),
        ("SIFT map", 0.542, lambda trial: trial.baseline(baselines.sift_map_regions, counts)),
        ("abir", 0.677, partial(Trial.abir, **SIVAL)),
        ("abir, with its defaults", None, Trial.abir),
    ]
    return compare(trials, "AUC", rows)


def grid(trials: Sequence[Trial]) -> str:
    def cell(qr: int, dr: int) -> str:
        options = SIVAL | {"query_regions": qr, "stored_regions": dr}
        return " / ".join(f"{t.measure(t.abir(**options), GRID_STRIDE)[0]:.2f}" for t in trials)

    counts = range(1, 6)
    return table(
        [" / ".join(trial.data.name for trial in trials), *(f"QR={qr}" for qr in counts)],
        [[f"DR={dr}", *(cell(qr, dr) for qr in counts)] for dr in counts],
    )


def afresh(trials: Sequence[Trial]) -> str:
    def cells(trial: Trial, attention: str) -> list[object]:
        once = trial.abir(**STIM | {"attention": attention})
        fresh = trial.baseline(baselines.fresh_regions, attention, STIM["stored_regions"])
        pairs = zip(trial.measure(once, FRESH_STRIDE), trial.measure(fresh, FRESH_STRIDE), strict=True)
        texts = [f"{a:.{digits}f} / {b:.{digits}f}" for (a, b), digits in zip(pairs, (2, 3, 0), strict=True)]
        return [f"{trial.data.name}, {attention}", *texts]

    rows = [cells(trial, attention) for trial in trials for attention in ATTENTIONS[1:]]
    return table(["once / afresh", "P@5", "AUC", "ms a query"], rows)


TABLES: dict[str, tuple[str, Callable[[Sequence[Trial]], str]]] = {
    "attention": ("Table 4.1", partial(vary, "attention", PUBLISHED_ATTENTION)),
    "features": (
        "Table 4.7",
        partial(vary, "features", dict.fromkeys(AbirMatcher.features) | PUBLISHED_FEATURES),
    ),
    "significance": ("Table 4.10", partial(vary, "significance", PUBLISHED_SIGNIFICANCE)),
    "segmentation": ("Table 4.11", segmentation),
    "sift": ("Table 4.15", sift),
    "grid": ("Table 4.5, P@5 under top-down weighting", grid),
    "afresh": ("Regions described once, against extracted for every query", afresh),
}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    options = parse_with_folders(parser, arguments)
    if any(data.mode != "data" for data in options.folders):
        parser.error("the thesis queries with whole photos: use --data")
    with ExitStack() as stack:
        trials = [Trial(data, stack.enter_context(indexed(data, preset="abir"))) for data in options.folders]
        for name in options.tables:
            title, make = TABLES[name]
            print(f"## {name}: {title}\n\n{make(trials)}\n", flush=True)


if __name__ == "__main__":
    main()
