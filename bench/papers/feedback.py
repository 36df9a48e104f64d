"""Relevance feedback, with a user who is simulated from the labels.

python -m bench.papers.feedback --data DIR --boxed DIR [--mistakes 1] [--index LARGE.attn]

Each round the user marks the first ten images not yet marked. Only unmarked images are scored, so the
figures of different rounds are on different images, and a query with nothing left to find drops out.
"""

import argparse
import time
from collections.abc import Sequence

import numpy as np

from attnindex import Index
from attnindex.feedback.marks import LEARNERS
from attnindex.presets.table import PRESETS
from bench.measures import ranking_quality
from bench.options import parse_with_folders
from tools.datasets.indexes import indexed
from tools.datasets.labelled import Labelled, spaced
from tools.markdown import table

MARKS_PER_ROUND = 10
TIMED_QUERIES = 20


def simulate_user(
    data: Labelled, index: Index, query: str, feedback: str | None, rounds: int, mistakes: int
) -> list[float]:
    """Return the average precision after each round. With no `feedback`, the marks are not passed on."""
    image, holding = data.path(query).read_bytes(), data.holding(data.wanted(query))
    random, marks, precisions = np.random.default_rng(list(query.encode())), {}, []
    hits = index.query(image, len(index), **data.hint(query))
    for _ in range(rounds):
        shown = [hit.key for hit in hits if hit.key != query and hit.key not in marks][:MARKS_PER_ROUND]
        wrong = random.permutation(shown)[:mistakes].tolist()
        marks |= {key: (key in holding) != (key in wrong) for key in shown}
        if feedback:
            hits = index.query(image, len(index), **data.hint(query), **feedback_options(marks, feedback))
        left = data.labels.keys() - marks.keys() - {query}
        judged = left & holding and left - holding
        precisions.append(
            ranking_quality(data, query, [hit.key for hit in hits], without=marks).ap if judged else np.nan
        )
    return precisions


def feedback_options(marks: dict[str, bool], feedback: str) -> dict:
    return {
        "relevant": [key for key, is_relevant in marks.items() if is_relevant],
        "irrelevant": [key for key, is_relevant in marks.items() if not is_relevant],
        "feedback": feedback,
    }


def accuracy(data: Labelled, arguments: argparse.Namespace) -> list[tuple]:
    queries, rows = spaced(data.queries, arguments.queries), []
    with indexed(data, preset=arguments.preset) as index:
        for feedback in None, *LEARNERS:
            precisions = [
                simulate_user(data, index, key, feedback, arguments.rounds, arguments.mistakes)
                for key in queries
            ]
            means = np.ma.masked_invalid(precisions).mean(axis=0).tolist()
            rows.append((data.name, feedback or "none", *means))
    return rows


def timings(data: Labelled, index: Index) -> list[tuple]:
    """Time whole queries: plain, and with the first ten hits marked relevant and the next ten not."""
    times: dict[str | None, list[float]] = {feedback: [] for feedback in (None, *LEARNERS)}
    for key in spaced(data.queries, TIMED_QUERIES):
        image = data.path(key).read_bytes()
        marks = {
            hit.key: place < MARKS_PER_ROUND
            for place, hit in enumerate(index.query(image, 2 * MARKS_PER_ROUND))
        }
        for feedback, taken in times.items():
            start = time.perf_counter()
            index.query(image, 3 * MARKS_PER_ROUND, **(feedback_options(marks, feedback) if feedback else {}))
            taken.append(time.perf_counter() - start)
    medians = {feedback: float(np.median(taken)) for feedback, taken in times.items()}
    return [
        (f or "none", f"{1e3 * taken:.0f}", f"{taken / medians[None]:.1f}") for f, taken in medians.items()
    ]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--preset", choices=PRESETS, default="default")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument(
        "--queries", type=int, default=100, help="at most this many of each folder, evenly spaced"
    )
    parser.add_argument("--mistakes", type=int, default=0, help="wrong marks in each round")
    parser.add_argument(
        "--index", help="only time rounds on this index, with the first folder's images as queries"
    )
    parsed = parse_with_folders(parser, arguments)
    if parsed.index:
        with Index.open(parsed.index, readonly=True) as index:
            print(table(["Feedback", "Median ms", "Plain queries"], timings(parsed.folders[0], index)))
        return
    header = ["Set", "Feedback", *(f"mAP after {number + 1}" for number in range(parsed.rounds))]
    print(table(header, [row for data in parsed.folders for row in accuracy(data, parsed)]))


if __name__ == "__main__":
    main()
