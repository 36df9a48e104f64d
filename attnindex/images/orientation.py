"""EXIF orientation: how the stored pixels are rotated and mirrored for display."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from attnindex.geometry.boxes import Box
from attnindex.images.arrays import to_pil
from attnindex.images.exif import exif_tags

_XMP_TAG = re.compile(rb"""tiff:Orientation\s*(?:=\s*["']|>)\s*([1-8])\b""")


@dataclass(frozen=True)
class Orientation:
    """The steps from stored to displayed pixels, in order. `mirror` is horizontal, and `flip` vertical."""

    transpose: bool = False
    mirror: bool = False
    flip: bool = False

    def size(self, size: tuple[int, int]) -> tuple[int, int]:
        """Turn a stored size into a displayed one, or back."""
        return (size[1], size[0]) if self.transpose else size

    def stored_box(self, box: Box, displayed: tuple[int, int]) -> Box:
        """Return where a box of the displayed image lies among the stored pixels."""
        x0, y0, x1, y1 = box
        if self.mirror:
            x0, x1 = displayed[0] - x1, displayed[0] - x0
        if self.flip:
            y0, y1 = displayed[1] - y1, displayed[1] - y0
        return (y0, x0, y1, x1) if self.transpose else (x0, y0, x1, y1)

    def apply(self, pixels: np.ndarray) -> np.ndarray:
        """Return `pixels` upright."""
        if self == Orientation():
            return pixels
        from PIL import Image

        image = to_pil(pixels)
        if self.transpose:
            image = image.transpose(Image.Transpose.TRANSPOSE)
        if self.mirror:
            image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        return np.asarray(image)[::-1] if self.flip else np.asarray(image)


_BY_TAG = {
    2: Orientation(mirror=True),
    3: Orientation(mirror=True, flip=True),
    4: Orientation(flip=True),
    5: Orientation(transpose=True),
    6: Orientation(transpose=True, mirror=True),
    7: Orientation(transpose=True, mirror=True, flip=True),
    8: Orientation(transpose=True, flip=True),
}


def orientation_of(info: Mapping[Any, Any], tag: int | None = None) -> Orientation:
    """Return the orientation that the `info` of a PIL image states in EXIF or, failing that, in XMP.

    A `tag` that was read elsewhere takes precedence over both. Damaged metadata counts as upright.
    """
    from PIL import ExifTags

    return _BY_TAG.get(
        tag or exif_tags(info).get(ExifTags.Base.Orientation) or _xmp_tag(info) or 1, Orientation()
    )


def _xmp_tag(info: Mapping[Any, Any]) -> int | None:
    packet = info.get("xmp") or info.get("XML:com.adobe.xmp")
    if isinstance(packet, str):
        packet = packet.encode(errors="replace")
    found = _XMP_TAG.search(packet) if isinstance(packet, bytes) else None
    return int(found[1]) if found else None
