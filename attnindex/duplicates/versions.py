"""One picture of a pair: its stored records, and its original file if that is present and unchanged."""

import math
import os
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

from PIL import Image

from attnindex.errors import ImageError
from attnindex.geometry.windows import Window, box_of_window
from attnindex.images import Grade, Picture, Source, decode, decode_preview
from attnindex.images.arrays import to_pil
from attnindex.ingest.describing import read_original
from attnindex.store import Entry, Snapshot
from attnindex.vision.grading import measure_grade
from attnindex.vision.keypoints.detail import decode_detail
from attnindex.vision.keypoints.record import Keypoints

MAX_COMPARED_PIXELS = 6_000_000  # Originals are compared at up to this size, or 250 dpi for a page.


class FileState(Enum):
    """What has become of an entry's file. An entry that has no path counts as present."""

    PRESENT = 0
    MISSING = 1
    CHANGED = 2


class FileStatus(NamedTuple):
    """The current status of an entry's file. All links to one file share its `identity`: its inode."""

    state: FileState
    identity: Hashable
    is_link: bool = False

    @classmethod
    def of(cls, entry: Entry) -> Self:
        if entry.path is None:
            return cls(FileState.PRESENT, ("key", entry.key))
        try:
            status = Path(entry.path).stat()
        except (OSError, ValueError):
            return cls(FileState.MISSING, ("path", entry.path))
        recorded = entry.nbytes, entry.mtime_ns, entry.stamp and entry.stamp.ctime_ns
        untouched = recorded == (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        state = FileState.PRESENT if untouched or read_original(entry) else FileState.CHANGED
        identity = (status.st_dev, status.st_ino) if status.st_ino else ("path", os.path.realpath(entry.path))
        return cls(state, identity, os.path.realpath(entry.path) != entry.path)


class Rendition(NamedTuple):
    """An image, at any resolution, of the part `box` of a picture. The box is in full-size pixels."""

    image: Image.Image
    box: Window

    @classmethod
    def of(cls, picture: Picture) -> Self:
        return cls(to_pil(picture.pixels), (0, 0, *picture.size))

    @property
    def scale(self) -> float:
        """The image's resolution relative to the full-size picture's, which is 1 unless it is reduced."""
        x0, y0, x1, y1 = self.box
        return math.sqrt(self.image.width * self.image.height / ((x1 - x0) * (y1 - y0)))


@dataclass(frozen=True, eq=False)
class Version:
    """One picture of a pair. An upload comes with its `source`, and a stored image may have its file."""

    entry: Entry
    keypoints: Keypoints | None
    detail: bytes | None
    preview: bytes | None
    source: Source | None = None

    @classmethod
    def load(cls, snapshot: Snapshot, image_id: int) -> Self:
        return cls(
            entry=snapshot.entry(image_id),
            keypoints=snapshot.keypoints(image_id),
            detail=snapshot.detail_or_preview(image_id),
            preview=snapshot.preview(image_id),
        )

    @cached_property
    def _decoded_original(self) -> Picture | None:
        width, height = self.entry.size
        side = round(max(width, height) * min(math.sqrt(MAX_COMPARED_PIXELS / (width * height)), 1))
        with suppress(ImageError):
            if source := self.source or read_original(self.entry):
                return decode(source, side)
        return None

    @cached_property
    def original(self) -> Rendition | None:
        return Rendition.of(self._decoded_original) if self._decoded_original else None

    @cached_property
    def small(self) -> Rendition | None:
        """The preview, or the original if no preview is stored."""
        return Rendition.of(decode_preview(self.preview, self.entry.size)) if self.preview else self.original

    @property
    def coarse(self) -> Rendition:
        """The detail picture, which is too coarse and grey to prove a copy."""
        assert self.detail and self.keypoints
        grey = decode_detail(self.detail).levels
        return Rendition(
            to_pil(grey).convert("RGB"), box_of_window(self.keypoints.window, (0, 0, *self.entry.size))
        )

    @cached_property
    def grade(self) -> Grade | None:
        """The grade, or None if unknown. It is measured anew on the original, which is decoded larger."""
        if self._decoded_original:
            return measure_grade(self._decoded_original)
        width, height = self.entry.size
        was_array = self.entry.path is None and self.entry.nbytes in (width * height * n for n in (1, 3, 4))
        return self.entry.grade or (Grade() if was_array else None)
