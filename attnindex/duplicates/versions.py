"""One picture of a pair: its stored records, and its original file if that is present and unchanged."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

from PIL import Image

from attnindex.errors import ImageError
from attnindex.geometry.windows import Window, box_of_window
from attnindex.images import PREVIEW_SIDE, Source, decode, decode_preview
from attnindex.images.arrays import to_pil
from attnindex.images.contents import Contents, read_contents
from attnindex.ingest.describing import read_original
from attnindex.store import Entry, Snapshot
from attnindex.vision.keypoints.detail import decode_detail
from attnindex.vision.keypoints.record import Keypoints


class Rendition(NamedTuple):
    """An image, at any resolution, of the part `box` of a picture. The box is in full-size pixels."""

    image: Image.Image
    box: Window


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

    @property
    def frame(self) -> Window:
        return 0, 0, *self.entry.size

    @property
    def has_original(self) -> bool:
        """Whether there is an original to look for. It may still turn out to be gone."""
        return self.source is not None or self.entry.path is not None

    @cached_property
    def contents(self) -> Contents | None:
        """All that the original holds, if that can be read."""
        with suppress(ImageError):
            if source := self.source or read_original(self.entry):
                return read_contents(source)
        return None

    @cached_property
    def original(self) -> Rendition | None:
        return Rendition(self.contents.pixels, self.frame) if self.contents else None

    @cached_property
    def alpha(self) -> Rendition | None:
        alpha = self.contents.alpha if self.contents else None
        return None if alpha is None else Rendition(alpha, self.frame)

    @cached_property
    def luma(self) -> Rendition:
        """The original in grey. It must be there."""
        assert self.original
        return Rendition(self.original.image.convert("L"), self.frame)

    @cached_property
    def small(self) -> Rendition:
        """The preview, or else the original at that size, or else the grey detail picture."""
        if self.preview:
            return Rendition(to_pil(decode_preview(self.preview, self.entry.size).pixels), self.frame)
        with suppress(ImageError):
            if source := read_original(self.entry):
                return Rendition(to_pil(decode(source, PREVIEW_SIDE).pixels), self.frame)
        assert self.detail and self.keypoints
        grey = decode_detail(self.detail).levels
        return Rendition(to_pil(grey).convert("RGB"), box_of_window(self.keypoints.window, self.frame))
