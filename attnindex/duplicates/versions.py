"""What can be known of one picture: its records, and its file if that is there and unchanged."""

import math
import os
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from PIL import Image

from attnindex.errors import ImageError
from attnindex.geometry.windows import Window, placed
from attnindex.images import Grade, Picture, Source, decode, decode_preview
from attnindex.images.arrays import to_pil
from attnindex.ingest.originals import read_original
from attnindex.store import Entry, Snapshot
from attnindex.vision.grading import graded
from attnindex.vision.keypoints.detail import decode_detail
from attnindex.vision.keypoints.values import Keypoints

MOST_PIXELS = 6_000_000  # Originals are compared at up to this size, which shows a page at 250 dots an inch.


class State(Enum):
    """What has become of an entry's file. One that was added without a path counts as there."""

    THERE = 0
    MISSING = 1
    CHANGED = 2


class File(NamedTuple):
    """An entry's file now. All names of one file have the same `identity`."""

    state: State
    identity: Hashable
    is_link: bool = False

    @classmethod
    def of(cls, entry: Entry) -> Self:
        if entry.path is None:
            return cls(State.THERE, ("key", entry.key))
        try:
            status = Path(entry.path).stat()
        except (OSError, ValueError):
            return cls(State.MISSING, ("path", entry.path))
        known = entry.nbytes, entry.mtime_ns, entry.stamp and entry.stamp.ctime_ns
        untouched = known == (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        state = State.THERE if untouched or read_original(entry) else State.CHANGED
        identity = (status.st_dev, status.st_ino) if status.st_ino else ("path", os.path.realpath(entry.path))
        return cls(state, identity, os.path.realpath(entry.path) != entry.path)


class View(NamedTuple):
    """Pixels that show the part `box` of a picture, which is in full-size pixels."""

    image: Image.Image
    box: Window

    @classmethod
    def of(cls, picture: Picture) -> Self:
        return cls(to_pil(picture.pixels), (0, 0, *picture.size))

    @property
    def density(self) -> float:
        """How many of these pixels there are for each full-size one, along a side."""
        x0, y0, x1, y1 = self.box
        return math.sqrt(self.image.width * self.image.height / ((x1 - x0) * (y1 - y0)))


@dataclass(frozen=True, eq=False)
class Version:
    """One picture of a pair. An upload has its `source` at hand, and a stored image may have its file."""

    entry: Entry
    keypoints: Keypoints | None
    detail: bytes | None
    preview: bytes | None
    source: Source | None = None

    @classmethod
    def load(cls, snapshot: Snapshot, image_id: int) -> Self:
        pictures = snapshot.detail_or_preview(image_id), snapshot.preview(image_id)
        return cls(snapshot.entry(image_id), snapshot.keypoints(image_id), *pictures)

    @cached_property
    def _original(self) -> Picture | None:
        width, height = self.entry.size
        side = round(max(width, height) * min(math.sqrt(MOST_PIXELS / (width * height)), 1))
        with suppress(ImageError):
            if source := self.source or read_original(self.entry):
                return decode(source, side)
        return None

    @cached_property
    def original(self) -> View | None:
        return View.of(self._original) if self._original else None

    @cached_property
    def small(self) -> View | None:
        """The preview, or in its place the original."""
        return View.of(decode_preview(self.preview, self.entry.size)) if self.preview else self.original

    @property
    def coarse(self) -> View:
        """The detail picture, which is too coarse and grey to prove a copy."""
        assert self.detail and self.keypoints
        grey = decode_detail(self.detail).clip(0, 255).astype(np.uint8)
        return View(to_pil(grey).convert("RGB"), placed(self.keypoints.window, (0, 0, *self.entry.size)))

    @cached_property
    def grade(self) -> Grade | None:
        """The original's if that is there, since all of its pixels are then seen; None if it is unknown."""
        if self._original:
            return graded(self._original)
        width, height = self.entry.size
        was_array = self.entry.path is None and self.entry.nbytes in (width * height * n for n in (1, 3, 4))
        return self.entry.grade or (Grade() if was_array else None)
