"""Recall and precision of `detect`.

    python -m bench.accuracy.detection --data books --boxed clutter

A `--boxed` folder has a box for every object. Four in five of its labels are stored, each by its first box,
and the other photos are the scenes. Any other folder needs `queries`, which are laid out four to a scene.
A hit is right if it names an object of the scene, and its `query_box` is on that.
"""

import argparse
from collections.abc import Iterable, Iterator, Sequence

from PIL import Image

from attnindex import Index
from attnindex.images import ImageInput
from attnindex.presets.table import PRESETS
from bench.measures import matched
from bench.options import parse_with_folders
from tools.datasets.indexes import add_all, temporary_index
from tools.datasets.labelled import Label, Labelled, displayed
from tools.markdown import table

Scene = tuple[ImageInput, list[Label]]

KNOWN_SHARE = 0.8
CELL = 640  # The side of each of a scene's four places, in pixels.


def from_boxes(data: Labelled, index: Index) -> Iterator[Scene]:
    """Store the known objects, and yield the photos that none was taken from."""
    firsts = {}
    for key, labels in data.labels.items():
        for name, box in labels:
            firsts.setdefault(name, (key, box))
    known = dict(sorted(firsts.items())[: round(KNOWN_SHARE * len(firsts))])
    add_all(index, ((name, data.path(key), {"label": name}, box) for name, (key, box) in known.items()))
    used = {key for key, _ in known.values()}
    for key, labels in data.labels.items():
        if key not in used:
            yield data.path(key), [label for label in labels if label.name in known]


def from_queries(data: Labelled, index: Index) -> Iterator[Scene]:
    """Store the references, and yield grey squares that each hold four of the query photos."""
    add_all(index, ((key, data.path(key), {"label": data.wanted(key)}) for key in data.labels))
    corners = [(x, y) for y in (0, CELL) for x in (0, CELL)]
    for four in zip(*[iter(data.questions)] * len(corners), strict=False):
        scene, labels = Image.new("RGB", (2 * CELL, 2 * CELL), "grey"), []
        for (x, y), question in zip(corners, four, strict=True):
            photo = displayed(question.photo)
            photo.thumbnail((CELL, CELL))
            scene.paste(photo, (x, y))
            labels.append(Label(question.label, (x, y, x + photo.width, y + photo.height)))
        yield scene, labels


def judge(index: Index, scenes: Iterable[Scene]) -> tuple[int, float, float]:
    """Return the number of known objects in the scenes, the recall and the precision."""
    present = given = right = 0
    for picture, labels in scenes:
        hits = index.detect(picture)
        present, given = present + len(labels), given + len(hits)
        for name in {label.name for label in labels}:
            boxes = [hit.query_box for hit in hits if hit.metadata["label"] == name]
            right += matched(boxes, [label for label in labels if label.name == name])
    return present, right / max(present, 1), right / max(given, 1)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--preset", choices=[name for name in PRESETS if PRESETS[name].keypoints], default="default"
    )
    asked, rows = parse_with_folders(parser, arguments), []
    for data in asked.folders:
        if data.mode != "boxed" and data.apart is None:
            parser.error(f"{data.name} has no queries; if its objects have boxes, give it with --boxed")
        with temporary_index(preset=asked.preset) as index:
            scenes = (from_boxes if data.mode == "boxed" else from_queries)(data, index)
            rows.append([data.name, *judge(index, scenes)])
    print(table(["Set", "Objects", "Recall", "Precision"], rows))


if __name__ == "__main__":
    main()
