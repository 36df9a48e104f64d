"""EXIF orientation: how the stored pixels are turned for display."""

import struct
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import ExifTags, Image

from attnindex.images.boxes import Box


@dataclass(frozen=True)
class Orientation:
    """The steps from stored to displayed pixels, in the order in which they are taken."""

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
        """Return `pixels` upright. They may be overwritten, which spares a large image a copy."""
        if self.transpose:
            pixels = cv2.transpose(pixels)
        if self.mirror:
            cv2.flip(pixels, 1, pixels)
        if self.flip:
            cv2.flip(pixels, 0, pixels)
        return pixels


_BY_TAG = {
    2: Orientation(mirror=True),
    3: Orientation(mirror=True, flip=True),
    4: Orientation(flip=True),
    5: Orientation(transpose=True),
    6: Orientation(transpose=True, mirror=True),
    7: Orientation(transpose=True, mirror=True, flip=True),
    8: Orientation(transpose=True, flip=True),
}


def orientation_of(image: Image.Image) -> Orientation:
    """Read the orientation tag; damaged EXIF counts as upright.

    `getexif` is avoided because it warns about damage in tags that do not matter here. A TIFF has no
    such block, and Pillow turns it while loading.
    """
    try:
        block = (image.info.get("exif") or b"").removeprefix(b"Exif\0\0")
        order = "<" if block.startswith(b"II") else ">"
        (start,) = struct.unpack_from(order + "I", block, 4)
        (count,) = struct.unpack_from(order + "H", block, start)
        for entry in range(start + 2, start + 2 + 12 * count, 12):
            tag, kind = struct.unpack_from(order + "HH", block, entry)
            if tag == ExifTags.Base.Orientation:
                (value,) = struct.unpack_from(order + ("H" if kind == 3 else "I"), block, entry + 8)
                return _BY_TAG.get(value, Orientation())
    except (struct.error, TypeError):
        pass
    return Orientation()
