"""Whether a photo finds its object among distractors, and whether a stranger is turned away.

    python -m bench.accuracy.recognition --data books --among others --peers dinov2 --sift --scores

top-1     The first hit holds the query's object.
accepted  It is also verified.
false     The query gets a verified hit although its object is hidden, which makes it a stranger.

A peer has no verdict. It gets the lowest threshold at which it is false no more often than the first preset.
"""

import argparse
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from attnindex import Index
from bench.accuracy.contenders import Searcher, contenders, new_parser, running
from bench.accuracy.sift import Sift
from bench.options import parse_with_folders
from tools.datasets.labelled import Labelled, Question
from tools.markdown import table

K = 10
PERCENTILES = 5, 50, 95


class Outcome(NamedTuple):
    """One query's first hit, the processor time that it took, and what the query gets as a stranger."""

    right: bool
    score: float
    verified: bool
    seconds: float
    stranger_score: float
    stranger_verified: bool


class Trial(NamedTuple):
    """A contender's `outcomes` on one folder, as records of `Outcome`, with `size` images stored."""

    folder: str
    name: str
    size: int
    outcomes: np.recarray


def ask(data: Labelled, searcher: Searcher, question: Question) -> Outcome:
    photo, hint, label, own = question
    holding, start = data.holding(label), time.process_time()
    hits = searcher.query(photo, K if isinstance(searcher, Index) else 1 + len(holding), **hint)
    seconds = time.process_time() - start
    first = next(hit for hit in hits if hit.key != own)
    if isinstance(searcher, Index):  # It is asked again, since it looks further when no match is sure.
        hits = searcher.query(
            photo, K, where=lambda metadata: label not in metadata.get("labels", ()), **hint
        )
    strangers = [hit for hit in hits if hit.key not in holding]
    false = any(hit.verified for hit in strangers)
    return Outcome(first.key in holding, first.score, first.verified, seconds, strangers[0].score, false)


def outcomes_of(data: Labelled, searcher: Searcher) -> np.recarray:
    return np.rec.fromrecords([ask(data, searcher, q) for q in data.questions], names=Outcome._fields)


def with_threshold(outcomes: np.recarray, false: float) -> np.recarray:
    """Verify the scores above the lowest threshold that lets at most this share of strangers pass."""
    descending = np.append(np.sort(outcomes.stranger_score)[::-1], -np.inf)
    threshold, judged = descending[round(false * len(outcomes))], outcomes.copy()
    judged.verified, judged.stranger_verified = judged.score > threshold, judged.stranger_score > threshold
    return judged


def trials(data: Labelled, asked: argparse.Namespace, among: Path | None) -> Iterator[Trial]:
    def entrants() -> Iterator[tuple[str, list[Searcher]]]:
        yield from contenders(data, asked, among)
        if asked.sift and among is None:
            yield "sift", [Sift({key: data.path(key) for key in data.labels})]

    false_rates = []
    for name, variants in entrants():
        best = max((outcomes_of(data, searcher) for searcher in variants), key=lambda o: o.right.mean())
        if isinstance(variants[0], Index):
            false_rates.append(best.stranger_verified.mean())
        else:
            best = with_threshold(best, false_rates[0] if false_rates else 0)
        yield Trial(data.name, name, len(variants[0]), best)


def rates(trial: Trial) -> list[object]:
    got = trial.outcomes
    timed = trial.name not in ("neural", "dinov2")  # Their network's features may have been remembered.
    shares = got.right.mean(), (got.right & got.verified).mean(), got.stranger_verified.mean()
    return [*trial[:3], *shares, round(1e3 * np.median(got.seconds)) if timed else None]


def scores(trial: Trial) -> list[object]:
    got = trial.outcomes
    kinds = got.score[got.right & got.verified], got.score[got.right & ~got.verified], got.stranger_score
    spreads = [
        f"{' '.join(f'{score:.2f}' for score in np.percentile(kind, PERCENTILES))} ({len(kind)})"
        if len(kind)
        else None
        for kind in kinds
    ]
    return [*trial[:3], *spreads]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = new_parser(__doc__)
    parser.add_argument(
        "--among", nargs="+", type=Path, default=[], help="folders or indexes of distractors, each in turn"
    )
    parser.add_argument("--sift", action="store_true", help="SIFT with RANSAC, on the references alone")
    parser.add_argument(
        "--scores", action="store_true", help="also give the spread of the first hits' scores"
    )
    asked = parse_with_folders(parser, arguments)
    with running(parser, asked):
        done = [
            t for data in asked.folders for among in (None, *asked.among) for t in trials(data, asked, among)
        ]
    print(table(["Set", "Method", "Images", "top-1", "accepted", "false", "ms a query"], map(rates, done)))
    if asked.scores:
        print(f"\nPercentiles {PERCENTILES} of the first hit's score, and the number of queries:\n")
        header = ["Set", "Method", "Images", "Right, verified", "Right, not verified", "Of a stranger"]
        print(table(header, map(scores, done)))


if __name__ == "__main__":
    main()
