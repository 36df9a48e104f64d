"""The steps from a picture to its description, which every preset shares."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from attnindex.description import FIRST_OBJECT, MAP_RANGE, UNIT, Description
from attnindex.descriptors.sketch import Sketch
from attnindex.images import Box, Picture, Source, check_box, decode, displayed_size
from attnindex.query import Query
from attnindex.regions.packing import pack
from attnindex.regions.percept import Percept
from attnindex.regions.segment import Segment, Window
from attnindex.resampling import resize_picture

WORKING_SIDE = 320
CONTEXT = 0.2  # Of a query's box, seen around it on each side to tell the object from its background.


class Preset(ABC):
    """How images are described. A preset pickles, so that other processes can describe with it."""

    name: str
    sketch: Sketch
    model: str | None = None
    side = WORKING_SIDE
    batch = 1  # How many pictures `descriptors` is best given at once.

    @property
    def revision(self) -> int:
        return self.sketch.revision

    @abstractmethod
    def perceive(self, pixels: np.ndarray) -> Percept:
        """Return the attention and regions of RGB pixels at working size."""

    @abstractmethod
    def descriptors(self, percepts: Sequence[Percept]) -> list[np.ndarray]:
        """Return, for each percept, one uint8 row for each of its segments."""

    def extra_maps(self, percept: Percept) -> Mapping[str, np.ndarray]:
        """Return the further arrays of an image that are stored for this preset's matcher."""
        return {}

    def objects(self, percept: Percept) -> Sequence[Segment]:
        """Return the objects that take part in a match, the most attended first."""
        return percept.segments[FIRST_OBJECT:]

    def describe(self, pictures: Sequence[Picture]) -> list[Description]:
        return self._describe([self.look(picture) for picture in pictures])

    def describe_box(self, source: Source, box: Box) -> Description:
        """Describe the object in `box` for storing, with its regions placed in the whole image."""
        description, size = self.query(source, box).description, displayed_size(source)
        seen = np.array(_window(_surroundings(box, size), (0, 0, *size)))
        start, extent, regions = seen[:2], seen[2:] - seen[:2], description.regions
        regions["box"] = regions["box"] * np.tile(extent, 2) + np.tile(start, 2) * UNIT + 0.5
        regions["area"] = (regions["area"] * extent.prod() + 0.5).clip(min=1)
        return description

    def look(self, picture: Picture) -> Percept:
        """Attend to a picture, enlarged first if it is smaller than the working size."""
        return self.perceive(at_side(picture.pixels, self.side))

    def query(
        self,
        source: Source,
        box: Iterable[float] | None = None,
        ignore: Iterable[Iterable[float]] | None = None,
    ) -> Query:
        """Describe a query image, or the part of it in `box`, leaving out what is in the `ignore` boxes."""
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
        return Query(self._describe([percept])[0], box is not None, picture, percept)

    def _describe(self, percepts: Sequence[Percept]) -> list[Description]:
        descriptions = []
        for percept, descriptors in zip(percepts, self.descriptors(percepts), strict=True):
            regions, maps = pack(percept.segments, descriptors, percept.attention), percept.attention.maps
            peaks = np.array([maps.maxima, maps.local_maxima]) * (UNIT / MAP_RANGE) + 0.5
            maxima, local_maxima = peaks.clip(max=UNIT).astype("<u2")
            kept = {"maxima": maxima, "local_maxima": local_maxima, **self.extra_maps(percept)}
            descriptions.append(Description(regions, kept, self.sketch.encode(regions)))
        return descriptions


def at_side(pixels: np.ndarray, side: int) -> np.ndarray:
    """Resample so that the longer side is `side`, and the shorter one is enough for a pyramid."""
    height, width = pixels.shape[:2]
    across, down = (max(round(length * side / max(height, width)), 8) for length in (width, height))
    return pixels if (across, down) == (width, height) else resize_picture(pixels, (across, down))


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
