"""Labelled folders of images, and the quality of rankings on them.

A folder holds either `images/` and `labels.csv` (`file,label,x0,y0,x1,y1`; one row for each object; the
box may be left out), or one subfolder of images for each label.

Every image is the query once, asks for the label of its first object, and is left out of its own ranking.
A folder may instead have its queries in a subfolder `queries`, with `images/` and `labels.csv` of its own.
"""

import argparse
import csv
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from PIL import Image, ImageOps

from attnindex import Hit, Index
from attnindex.images import SUFFIXES

Box = tuple[float, float, float, float]

FOUND_HITS = 5  # Boxes are judged in the first hits, which are the ones that a user looks at.
FOUND_IOU = 0.3
MODES = {
    "data": "labelled folders, queried with whole photos",
    "boxed": "labelled folders, queried with the box of each image's first object",
    "scenes": 'labelled folders, queried with focus="scene"',
}


class Label(NamedTuple):
    name: str
    box: Box | None


class Question(NamedTuple):
    """A query with its options, the label that it asks for, and its own key if it is stored too."""

    photo: Path
    hint: dict[str, Any]
    label: str
    key: str | None


class Quality(NamedTuple):
    """Average precision, precision in the first five, and area under the ROC curve."""

    ap: float
    p5: float
    auc: float


class Result(NamedTuple):
    """Means over all queries. `found` is the share of relevant first hits whose box is on the object."""

    map: float
    p5: float
    auc: float
    found: float | None


@dataclass(frozen=True, eq=False)
class Labelled:
    """The objects in each image, by the image's path below `root`, which is also its key in an index.

    `apart` is the subfolder of queries, if there is one.
    """

    name: str
    root: Path
    labels: dict[str, list[Label]]
    mode: str = "data"
    apart: "Labelled | None" = None

    @classmethod
    def read(cls, folder: str | Path, *, mode: str = "data") -> Self:
        """Read a folder in either layout. `mode` is one of `MODES`, and says how it is queried."""
        folder = Path(folder).expanduser().resolve()
        if (folder / "labels.csv").is_file():
            apart = cls._listed(folder / "queries", mode) if (folder / "queries").is_dir() else None
            data = replace(cls._listed(folder, mode), apart=apart)
        else:
            data = cls(folder.name, folder, _read_subfolders(folder), mode)
        if not data.questions:
            raise ValueError(f"{folder}: found no label that some images share and others lack")
        if mode == "boxed" and not all(question.hint["box"] for question in data.questions):
            raise ValueError(f"{folder}: box queries need a box for each image's first object")
        return data

    @classmethod
    def _listed(cls, folder: Path, mode: str) -> Self:
        return cls(folder.name, folder / "images", read_table(folder / "labels.csv"), mode)

    @property
    def questions(self) -> list[Question]:
        """The photos that are `apart`, or else the stored `queries`."""
        if apart := self.apart:
            return [
                Question(apart.path(key), apart.hint(key), apart.wanted(key), None) for key in apart.labels
            ]
        return [Question(self.path(key), self.hint(key), self.wanted(key), key) for key in self.queries]

    @property
    def queries(self) -> list[str]:
        """The images that have both something to find and something to miss."""
        counts = {label: len(self.holding(label)) for label in set(map(self.wanted, self.labels))}
        return [key for key in self.labels if 1 < counts[self.wanted(key)] < len(self.labels)]

    def path(self, key: str) -> Path:
        return self.root / key

    def wanted(self, key: str) -> str:
        """Return the label that this image asks for as a query."""
        return self.labels[key][0].name

    def holding(self, label: str) -> set[str]:
        """Return the images that hold an object with this label."""
        return {key for key, labels in self.labels.items() if any(name == label for name, _ in labels)}

    def hint(self, key: str) -> dict[str, Any]:
        """Return the options of `Index.query` that this folder's mode gives this image."""
        return {"data": {}, "boxed": {"box": self.labels[key][0].box}, "scenes": {"focus": "scene"}}[
            self.mode
        ]

    def quality(self, query: str, ranking: Iterable[str], *, without: Iterable[str] = ()) -> Quality:
        """Judge a ranking, leaving out the query and `without`. Missing images rank last, at their worst."""
        left_out, holding = {query, *without}, self.holding(self.wanted(query))
        ranked = [key for key in ranking if key not in left_out]
        missing = self.labels.keys() - left_out - set(ranked)
        return quality([key in holding for key in ranked] + sorted(key in holding for key in missing))

    def located(self, query: str, hits: Iterable[Hit]) -> list[bool]:
        """For each first hit that has a labelled box of the wanted object, say whether its box is on one."""
        verdicts = []
        for hit in [hit for hit in hits if hit.key != query][:FOUND_HITS]:
            boxes = [box for name, box in self.labels[hit.key] if box and name == self.wanted(query)]
            if boxes:
                verdicts.append(any(iou(hit.box, box) >= FOUND_IOU for box in boxes))
        return verdicts


def quality(relevant: Sequence[bool]) -> Quality:
    """Judge a full ranking from the relevance of each place. It needs both kinds of image."""
    hit = np.asarray(relevant, bool)
    so_far = np.cumsum(hit)
    precision = so_far / np.arange(1, len(hit) + 1)
    return Quality(
        float(precision[hit].mean()), float(hit[:5].mean()), float(so_far[~hit].mean() / hit.sum())
    )


def iou(a: Box, b: Box) -> float:
    """Return the area that two boxes share, over the area that they cover."""
    overlap = (np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])).clip(0).prod()
    return float(overlap / (np.subtract(a[2:], a[:2]).prod() + np.subtract(b[2:], b[:2]).prod() - overlap))


def matched(boxes: Sequence[Box], labels: Sequence[Label]) -> int:
    """Return how many labelled boxes are found, each by a box of its own."""
    left, hits = list(boxes), 0
    for _, truth in labels:
        overlaps = [iou(box, truth) for box in left]
        if max(overlaps, default=0) >= FOUND_IOU:
            del left[np.argmax(overlaps)]
            hits += 1
    return hits


@contextmanager
def temporary_index(start: Path | None = None, **options: Any) -> Iterator[Index]:
    """Yield an empty index, or a copy of the one at `start`. The options are those of `Index.open`."""
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "bench.attn"
        if start:
            shutil.copy(start, path)
        with Index.open(path, **{"previews": False, **options}) as index:
            yield index


def add_all(index: Index, items: Iterable[Any]) -> None:
    """As `add_many`, but a bad image ends the run, since the figures would be of another set."""
    if failed := index.add_many(items).failed:
        raise ValueError(f"{len(failed)} images cannot be read, such as {failed[0]}")


@contextmanager
def indexed(data: Labelled, start: Path | None = None, **options: Any) -> Iterator[Index]:
    """Yield a `temporary_index` with the folder's images in it, whose metadata lists their `labels`."""
    with temporary_index(start, **options) as index:
        names = {key: [label.name for label in labels] for key, labels in data.labels.items()}
        add_all(index, ((key, data.path(key), {"labels": names[key]}) for key in data.labels))
        yield index


def evaluate(data: Labelled, search: Callable[[str], Sequence[Hit]]) -> Result:
    """Measure `search`, which takes the key of a query image and returns all hits."""
    if not data.queries:
        raise ValueError(f"{data.name}: no two images share a label; measure it with bench.recognition")
    qualities, located = [], []
    for key in data.queries:
        hits = search(key)
        qualities.append(data.quality(key, [hit.key for hit in hits]))
        located += data.located(key, hits)
    return Result(*np.mean(qualities, axis=0).tolist(), float(np.mean(located)) if located else None)


def measure(data: Labelled, index: Index, **options: Any) -> Result:
    """Measure an index of the folder. The options are those of `Index.query`."""
    return evaluate(
        data, lambda key: index.query(data.path(key), len(data.labels), **data.hint(key), **options)
    )


def add_folder_options(parser: argparse.ArgumentParser) -> None:
    """Add `--data`, `--boxed` and `--scenes`. They gather `Labelled` folders, in order, in `folders`."""

    class Gather(argparse.Action):
        def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
            try:
                folders = [Labelled.read(folder, mode=self.const) for folder in values]
            except (OSError, ValueError) as error:
                parser.error(str(error))
            namespace.folders = [*namespace.folders, *folders]

    for mode, text in MODES.items():
        parser.add_argument(
            f"--{mode}",
            nargs="+",
            action=Gather,
            const=mode,
            dest="folders",
            default=[],
            metavar="DIR",
            help=text,
        )


def parse_with_folders(parser: argparse.ArgumentParser, arguments: Sequence[str] | None = None) -> Any:
    """Parse a command line that must name at least one labelled folder."""
    add_folder_options(parser)
    parsed = parser.parse_args(arguments)
    if not parsed.folders:
        parser.error("name a labelled folder with --data, --boxed or --scenes")
    return parsed


def spaced(items: Sequence[Any], count: int) -> list[Any]:
    """Return up to `count` items, evenly spread from the first to the last."""
    return [items[at] for at in np.linspace(0, len(items) - 1, min(count, len(items))).astype(int)]


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Format a Markdown table, with two decimals for floats and a dash for None."""

    def line(cells: Sequence[object]) -> str:
        texts = ("–" if c is None else f"{c:.2f}" if isinstance(c, float) else str(c) for c in cells)
        return f"| {' | '.join(texts)} |"

    return "\n".join([line(header), "|" + "---|" * len(header), *map(line, rows)])


def read_table(path: Path) -> dict[str, list[Label]]:
    labels: dict[str, list[Label]] = {}
    with path.open(newline="", encoding="utf-8-sig") as file:
        rows = csv.DictReader(file)
        if not {"file", "label"} <= set(rows.fieldnames or ()):
            raise ValueError(f"{path}: the first line must name the columns file and label")
        for row in rows:
            corners = [row.get(name) for name in ("x0", "y0", "x1", "y1")]
            box = tuple(map(float, corners)) if all(corners) else None
            labels.setdefault(row["file"], []).append(Label(row["label"], box))
    return labels


def photos_in(folder: Path) -> list[Path]:
    """Return the images at any depth under a folder, sorted, but for hidden ones."""
    if not folder.is_dir():
        raise ValueError(f"{folder}: there is no such folder")
    return [
        file
        for file in sorted(folder.rglob("*"))
        if file.suffix.lower() in SUFFIXES
        and not any(part.startswith(".") for part in file.relative_to(folder).parts)
    ]


def displayed(file: Path) -> Image.Image:
    """Return a photo in RGB, the right way up."""
    with Image.open(file) as image:
        return ImageOps.exif_transpose(image).convert("RGB")


def _read_subfolders(folder: Path) -> dict[str, list[Label]]:
    files = [file.relative_to(folder) for file in photos_in(folder) if file.parent != folder]
    return {file.as_posix(): [Label(file.parts[0], None)] for file in files}
