"""Measure `locate` on folders of images/ and labels.csv, in which every object has a box.

python -m bench.papers.locate --within DIR --across DIR [DIR ...]
"""

import argparse
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from attnindex import locate
from bench.measures import FOUND_IOU
from tools.datasets.labelled import Box, Label, iou, read_table
from tools.markdown import table

# These two follow the thesis' table 4.17.
EXAMPLES_PER_IMAGE = 5
JUDGED_MATCHES = 5
MAX_PAIRS = 60  # At most this many examples are looked for in another image.

Labels = dict[str, list[Label]]


def centred(box: Box, on: Box) -> bool:
    return on[0] <= (box[0] + box[2]) / 2 <= on[2] and on[1] <= (box[1] + box[3]) / 2 <= on[3]


def within(images: Path, labels: Labels, rng: np.random.Generator) -> Iterator[float]:
    """For examples cut from the scene, yield the share of the first other matches on the same label."""
    for key, objects in labels.items():
        for index in rng.permutation(len(objects))[:EXAMPLES_PER_IMAGE]:
            name, box = objects[index]
            matches = locate(images / key, images / key, 2 * JUDGED_MATCHES, box)
            others = [match.box for match in matches if not centred(match.box, box)][:JUDGED_MATCHES]
            right = sum(any(centred(b, o.box) for o in objects if o.name == name) for b in others)
            yield right / JUDGED_MATCHES


def across(images: Path, labels: Labels, rng: np.random.Generator) -> Iterator[float]:
    """For examples from another image, yield whether the first match is on an object of their label."""
    objects = [(key, *label) for key, found in labels.items() for label in found]
    for index in rng.permutation(len(objects))[:MAX_PAIRS]:
        key, name, box = objects[index]
        if scenes := sorted({other for other, label, _ in objects if label == name and other != key}):
            scene = rng.choice(scenes)
            matches = locate(images / key, images / scene, 1, box)
            yield any(
                iou(m.box, o.box) >= FOUND_IOU for m in matches for o in labels[scene] if o.name == name
            )


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    protocols = {"within": within, "across": across}
    for name, protocol in protocols.items():
        parser.add_argument(
            f"--{name}", nargs="+", type=Path, default=[], metavar="DIR", help=protocol.__doc__
        )
    options, rows = parser.parse_args(arguments), []
    if not (options.within or options.across):
        parser.error("name a labelled folder with --within or --across")
    for name, protocol in protocols.items():
        for folder in getattr(options, name):
            labels, start = read_table(folder / "labels.csv"), time.process_time()
            if not all(label.box for found in labels.values() for label in found):
                parser.error(f"{folder}: every object needs a box")
            shares = list(protocol(folder / "images", labels, np.random.default_rng(0)))
            seconds = (time.process_time() - start) / len(shares)
            rows.append([folder.name, name, len(shares), float(np.mean(shares)), seconds])
    print(table(["folder", "protocol", "examples", "right", "seconds each"], rows))


if __name__ == "__main__":
    main()
