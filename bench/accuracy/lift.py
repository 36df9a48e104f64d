"""How a preset ranks at several values of `Matcher.lift`, the share by which a verdict raises a score.

    python -m bench.accuracy.lift --data buildings sival --among others --work DIR --lifts 0.4 0.5 0.6

Each cell has the mAP, as `bench.accuracy.crowd` gives it, and the share of queries whose first hit is right.
"""

from collections.abc import Sequence
from pathlib import Path
from unittest.mock import patch

import numpy as np

from attnindex.presets.table import PRESETS
from bench.accuracy.contenders import Searcher, contenders, new_parser, running
from bench.accuracy.crowd import STRIDE, average_precision, ranking_of
from bench.options import parse_with_folders
from tools.datasets.labelled import Labelled
from tools.markdown import table


def judge(data: Labelled, searcher: Searcher) -> str:
    outcomes = []
    for question in data.questions[:: 1 if data.apart else STRIDE]:
        ranking, relevant = ranking_of(question, searcher), data.holding(question.label) - {question.key}
        outcomes.append((average_precision(ranking, relevant), ranking[0] in relevant))
    return "{:.3f}, {:.3f}".format(*np.mean(outcomes, axis=0))


def main(arguments: Sequence[str] | None = None) -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--among", type=Path, required=True, help="a folder or an index of distractors")
    parser.add_argument("--lifts", type=float, nargs="+", required=True)
    asked, rows = parse_with_folders(parser, arguments), {}
    if asked.peers:
        parser.error("a peer has no lift")
    with running(parser, asked):
        for data in asked.folders:
            for name, (index,) in contenders(data, asked, asked.among):
                for lift in asked.lifts:
                    with patch.object(PRESETS[name].matcher, "lift", lift):
                        rows.setdefault((name, lift), [name, lift]).append(judge(data, index))
    print(table(["Preset", "Lift", *(data.name for data in asked.folders)], rows.values()))


if __name__ == "__main__":
    main()
