"""Two registered versions of a photograph, and the measurements that several judgements of them share."""

import math
from enum import Enum
from functools import cached_property

import numpy as np
from PIL import Image

from attnindex.duplicates import pixels
from attnindex.duplicates.registration import (
    Registration,
    common_size,
    corners_in,
    overlap,
    resample,
    shared_parts,
)
from attnindex.duplicates.reproduction import Reproduction, reproduce
from attnindex.duplicates.versions import Rendition, Version
from attnindex.geometry.windows import Window
from attnindex.images import PREVIEW_SIDE

MAX_ROUNDED_SCALE = 1.02  # Sizes that differ by a smaller factor count as equal.


class Surround(Enum):
    """What a picture shows outside its overlap with the other picture."""

    NOTHING = 0
    PADDING = 1
    CONTENT = 2


class Pair:
    """Two versions, numbered 0 and 1. `registration` maps the second onto the first."""

    def __init__(self, first: Version, second: Version, registration: Registration) -> None:
        self.versions, self.registration = (first, second), registration
        self.has_files = bool(first.contents and second.contents)
        if self.has_files:
            self.registration = registration.refine(first.luma, second.luma)
        self.registered = self.register(first.original or first.small, second.original or second.small)
        self.box = overlap(*self.registered)

    def register(self, first: Rendition, second: Rendition) -> tuple[Rendition, Rendition]:
        return first, self.registration.apply(second)

    def scales(self, at: int) -> np.ndarray:
        """Return how many times as wide and as high a picture shows the overlap as the other does."""
        return abs(self.registration.scale) ** (-1 if at else 1)

    def is_larger(self, at: int) -> bool:
        return math.sqrt(self.scales(at).prod()) > MAX_ROUNDED_SCALE

    @property
    def is_same_scale(self) -> bool:
        return bool(abs(np.log(self.scales(0))).max() < math.log(MAX_ROUNDED_SCALE))

    @cached_property
    def surrounds(self) -> list[Surround]:
        return [_surround(rendition, self.box) for rendition in self.registered]

    def reproduce(self, at: int, tones: list[int] | None = None) -> Reproduction:
        """Reproduce one picture from the other. Both files must be there."""
        registration = self.registration.inverse() if at else self.registration
        return reproduce(self.versions[at], self.versions[1 - at], registration, tones)

    @cached_property
    def reproductions(self) -> list[Reproduction]:
        return [self.reproduce(0), self.reproduce(1)]

    @cached_property
    def sharpness(self) -> tuple[pixels.Sharpness, pixels.Sharpness]:
        """How each picture's finest detail compares with the other's, as far as it can be seen."""
        if self.has_files:
            return self.reproductions[0].sharpness, self.reproductions[1].sharpness
        return pixels.relative_sharpness(*self.overlaps)

    @cached_property
    def overlaps(self) -> list[Image.Image]:
        """The overlap in each picture, both at one small size."""
        return shared_parts(self.registered, PREVIEW_SIDE)

    @cached_property
    def has_same_pixels(self) -> bool:
        """Whether the overlap is equal in every pixel. Both files must be there."""
        first, second = self.versions
        assert first.original and second.original
        return self.are_equal(first.original, second.original)

    def are_equal(self, first: Rendition, second: Rendition) -> bool:
        """Tell whether a full-size plane of each picture has the very same values in the overlap."""
        snapped = self.registration.snapped(first.image.size, second.image.size)
        if (abs(snapped.scale) != 1).any():
            return False
        registered = first, snapped.apply(second)
        box = overlap(*registered)
        ours, theirs = (
            resample(each, box, common_size(box, each), Image.Resampling.NEAREST) for each in registered
        )
        return ours == theirs


def _surround(rendition: Rendition, box: Window) -> Surround:
    """Classify what a rendition shows outside a box, ignoring the pixels that blur with the box's edge."""
    corners = corners_in(box, rendition) + np.array([[-1], [1]]) * pixels.BORDER
    (x0, y0), (x1, y1) = np.rint(corners).astype(int).tolist()
    width, height = rendition.image.size
    # Each side's strip is rotated by its angle, so that its bottom edge touches the box.
    sides = {
        0: (0, 0, width, y0),
        90: (x1, 0, width, height),
        180: (0, y1, width, height),
        270: (0, 0, x0, height),
    }
    strips = [
        rendition.image.crop(side).rotate(angle, expand=True)
        for angle, side in sides.items()
        if side[0] < side[2] and side[1] < side[3]
    ]
    if not strips:
        return Surround.NOTHING
    return Surround.PADDING if all(map(pixels.is_padding, strips)) else Surround.CONTENT
