"""Labelled folders of images.

A folder holds either `images/` and `labels.csv` (`file,label,x0,y0,x1,y1`; one row for each object; the
box may be left out), or one subfolder of images for each label.

Every image is the query once, asks for the label of its first object, and is left out of its own ranking.
A folder may instead have its queries in a subfolder `queries`, with `images/` and `labels.csv` of its own.
"""

import csv
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from PIL import Image, ImageOps

from attnindex.images import SUFFIXES

Box = tuple[float, float, float, float]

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
    def read(cls, folder: str | Path, *, mode: str | None = "data") -> Self:
        """Read a folder in either layout. `mode` is one of `MODES`, or None if it need not have queries."""
        needs_questions, mode = mode is not None, mode or "data"
        folder = Path(folder).expanduser().resolve()
        if (folder / "labels.csv").is_file():
            apart = cls._listed(folder / "queries", mode) if (folder / "queries").is_dir() else None
            data = replace(cls._listed(folder, mode), apart=apart)
        else:
            data = cls(folder.name, folder, _read_subfolders(folder), mode)
        if needs_questions and not data.questions:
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


def iou(a: Box, b: Box) -> float:
    """Return the area that two boxes share, over the area that they cover."""
    overlap = (np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])).clip(0).prod()
    return float(overlap / (np.subtract(a[2:], a[:2]).prod() + np.subtract(b[2:], b[:2]).prod() - overlap))


def spaced(items: Sequence[Any], count: int) -> list[Any]:
    """Return up to `count` items, evenly spread from the first to the last."""
    return [items[at] for at in np.linspace(0, len(items) - 1, min(count, len(items))).astype(int)]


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
