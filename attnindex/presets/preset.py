"""A preset: one function for each stage, and the way of a picture through them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from attnindex.description import MAP_RANGE, UNIT, Description
from attnindex.images import Box, Picture, Source, check_box, decode, displayed_size
from attnindex.regions.packing import pack
from attnindex.regions.percept import Percept
from attnindex.regions.segment import Window
from attnindex.search.matcher import Matching, Options, Query

WORKING_SIDE = 320
CONTEXT = 0.2  # Of a query's box, seen around it on each side to tell the object from its background.


def _nothing(_: Percept) -> Mapping[str, np.ndarray]:
    return {}


@dataclass(frozen=True, eq=False)
class Preset:
    """How images are described and matched. Its functions are module-level, so that it pickles.

    Attributes
    ----------
    revision
        Raised whenever the same image would get a description that older ones cannot be compared with.
    perceive
        From RGB pixels at working size to attention and regions.
    descriptors
        For each of several percepts, one uint8 row for each of its segments.
    keep
        The further arrays of an image that `matching` needs.
    batch
        How many pictures `descriptors` likes to get at once.
    """

    name: str
    revision: int
    perceive: Callable[[np.ndarray], Percept]
    descriptors: Callable[[Sequence[Percept]], list[np.ndarray]]
    matching: Matching
    keep: Callable[[Percept], Mapping[str, np.ndarray]] = _nothing
    model: str | None = None
    side: int = WORKING_SIDE
    batch: int = 1

    def describe(self, pictures: Sequence[Picture]) -> list[Description]:
        return self._describe([self.look(picture) for picture in pictures])

    def look(self, picture: Picture) -> Percept:
        """Attend to a picture, enlarged first if it is smaller than the working size."""
        return self.perceive(at_side(picture.pixels, self.side))

    def query(
        self,
        source: Source,
        options: Options,
        box: Iterable[float] | None,
        ignore: Iterable[Iterable[float]] | None,
    ) -> Query:
        """Describe a query image, or the part of it in `box`, leaving out what is in the `ignore` boxes."""
        options = options.checked(self.matching, self.name)
        if box is None:
            picture = decode(source, self.side)
            size, seen = picture.size, (0, 0, *picture.size)
            percept = self.look(picture)
        else:
            size = displayed_size(source)
            target = check_box(box, size)
            seen = _surroundings(target, size)
            picture = decode(source, self.side, seen)
            percept = self.look(picture).within(_window(target, seen))
        windows = [_window(check_box(ignored, size), seen) for ignored in (() if ignore is None else ignore)]
        if windows := [(x0, y0, x1, y1) for x0, y0, x1, y1 in windows if x0 < x1 and y0 < y1]:
            percept = percept.without(windows)
        return Query(picture, percept, self._describe([percept])[0], box is not None, options)

    def _describe(self, percepts: Sequence[Percept]) -> list[Description]:
        descriptions = []
        for percept, descriptors in zip(percepts, self.descriptors(percepts), strict=True):
            regions, maps = pack(percept.segments, descriptors, percept.attention), percept.attention.maps
            peaks = np.array([maps.maxima, maps.local_maxima]) * (UNIT / MAP_RANGE) + 0.5
            maxima, local_maxima = peaks.clip(max=UNIT).astype("<u2")
            kept = {"maxima": maxima, "local_maxima": local_maxima, **self.keep(percept)}
            descriptions.append(Description(regions, kept, self.matching.sketch.encode(regions)))
        return descriptions


def at_side(pixels: np.ndarray, side: int) -> np.ndarray:
    """Resample so that the longer side is `side`, and the shorter one is enough for a pyramid."""
    height, width = pixels.shape[:2]
    size = [max(round(length * side / max(height, width)), 8) for length in (width, height)]
    return pixels if size == [width, height] else cv2.resize(pixels, size)


def _surroundings(box: Box, size: tuple[int, int]) -> Box:
    x0, y0, x1, y1 = box
    across, down = CONTEXT * (x1 - x0), CONTEXT * (y1 - y0)
    return check_box((x0 - across, y0 - down, x1 + across, y1 + down), size)


def _window(box: Box, frame: Box) -> Window:
    """Return the part of `box` inside `frame`, in fractions of the frame."""
    x0, y0, x1, y1 = (
        ((np.array(box) - frame[:2] * 2) / np.tile(np.subtract(frame[2:], frame[:2]), 2)).clip(0, 1).tolist()
    )
    return x0, y0, x1, y1
