"""How often `identify` is right, wrong or silent, as `Index.evaluate` counts it.

    python -m bench.accuracy.identification --data books catalogue --presets default mobile

Each folder needs a subfolder `queries`. Its photos are asked twice: as they are, and with their own object
hidden, which makes them strangers. "false" is the share of strangers that get an answer.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from attnindex import Index
from bench.accuracy.contenders import running
from bench.options import parse_with_folders
from tools.datasets.indexes import add_all, temporary_index
from tools.datasets.labelled import Labelled
from tools.markdown import table


def rows(data: Labelled, index: Index) -> Iterator[list[object]]:
    """Yield the shares if only sure answers are taken, and if likely ones are too."""
    if not data.apart:
        raise ValueError(f"{data.name}: it has no subfolder of queries")
    add_all(index, ((key, data.path(key), {"label": data.wanted(key)}) for key in data.labels))
    stored, photos = set(map(data.wanted, data.labels)), defaultdict(list)
    for question in data.questions:
        photos[question.label].append(question.photo)
    known = index.evaluate(
        [(photo, label) for label in photos if label in stored for photo in photos[label]], group_by="label"
    )
    hidden = [
        index.evaluate([(photo, None) for photo in each], group_by="label", where={"label": {"$ne": label}})
        for label, each in photos.items()
    ]
    for name, shares, strangers in (
        ("sure", known.sure, [each.sure for each in hidden]),
        ("likely too", known, hidden),
    ):
        false = np.average([each.wrong for each in strangers], weights=[each.photos for each in strangers])
        yield [data.name, index.info()["preset"], name, shares.right, shares.wrong, shares.unanswered, false]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--presets", nargs="+", choices=["default", "mobile"], default=["default"])
    parser.set_defaults(work=None)
    asked, found = parse_with_folders(parser, arguments), []
    with running(parser, asked):
        for data in asked.folders:
            for preset in asked.presets:
                with temporary_index(preset=preset) as index:
                    found += rows(data, index)
    print(table(["Set", "Preset", "Answers", "right", "wrong", "unanswered", "false"], found))


if __name__ == "__main__":
    main()
