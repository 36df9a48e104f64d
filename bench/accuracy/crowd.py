"""Mean average precision of labelled folders among distractors.

    python -m bench.accuracy.crowd --data sival --boxed clutter --among others --peers dinov2

Every second image is a query. A relevant image that is not among its first 200 hits counts as never found.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from bench.accuracy.contenders import Searcher, contenders, new_parser, running
from bench.options import parse_with_folders
from tools.datasets.labelled import Labelled, Question
from tools.markdown import table

DEPTH = 200  # Only this many hits of a query count.
STRIDE = 2  # Every second image is a query.


def average_precision(ranking: Iterable[str], relevant: set[str]) -> float:
    places = [place for place, key in enumerate(ranking, 1) if key in relevant]
    return sum(found / place for found, place in enumerate(places, 1)) / len(relevant)


def ranking_of(question: Question, searcher: Searcher) -> list[str]:
    hits = searcher.query(question.photo, DEPTH + 1, **question.hint)
    return [hit.key for hit in hits if hit.key != question.key][:DEPTH]


def mean_average_precision(data: Labelled, searcher: Searcher) -> float:
    def precision(question: Question) -> float:
        relevant = data.holding(question.label) - {question.key}
        return average_precision(ranking_of(question, searcher), relevant)

    return float(np.mean([precision(question) for question in data.questions[::STRIDE]]))


def main(arguments: Sequence[str] | None = None) -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--among", type=Path, required=True, help="a folder or an index of distractors")
    asked, rows = parse_with_folders(parser, arguments), {}
    with running(parser, asked):
        for data in asked.folders:
            for name, variants in contenders(data, asked, asked.among):
                rows.setdefault(name, [name]).append(max(mean_average_precision(data, v) for v in variants))
    print(table(["mAP", *(data.name for data in asked.folders)], rows.values()))


if __name__ == "__main__":
    main()
