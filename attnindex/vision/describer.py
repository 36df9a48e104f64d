"""The steps from a picture to its description, which every preset shares."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from attnindex.geometry.frozen.pictures import resize_picture
from attnindex.geometry.windows import ignored_windows, placed, window_of
from attnindex.images import Box, Picture, Source, check_box, decode, displayed_size
from attnindex.vision.description import FIRST_OBJECT, MAP_RANGE, UNIT, Description
from attnindex.vision.descriptors.sketch import Sketch
from attnindex.vision.keypoints.detail import encode_detail
from attnindex.vision.keypoints.extraction import QUERY, STORED, Budget, find_keypoints
from attnindex.vision.keypoints.values import Keypoints
from attnindex.vision.query import Query
from attnindex.vision.regions.packing import pack
from attnindex.vision.regions.percept import Percept
from attnindex.vision.regions.segment import Segment

WORKING_SIDE = 320
CONTEXT = 0.2  # Of a query's box, seen around it on each side to tell the object from its background.


class Describer(ABC):
    """How a preset describes images. It pickles, so that other processes can describe with it.

    `presets/table.py` gives it the preset's name, its sketch, and whether it finds keypoints.
    """

    model: str | None = None  # Its network, as an index records it.
    carried: bytes | None = None  # That network's weights, if the index file is to carry them.
    side = WORKING_SIDE  # The longer side at which images are decoded.
    batch = 1  # How many pictures `descriptors` is best given at once.

    def __init__(self, name: str, sketch: Sketch, keypoints: bool) -> None:
        self.name, self.sketch, self.keypoints = name, sketch, keypoints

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
        """Describe whole pictures for storing."""
        percepts = [self.look(picture) for picture in pictures]
        descriptions = self.describe_regions(percepts)
        if not self.keypoints:
            return descriptions
        return [
            _for_storing(description, find_keypoints(picture, percept.pixels, percept.weights, STORED)[0])
            for picture, percept, description in zip(pictures, percepts, descriptions, strict=True)
        ]

    def describe_box(self, source: Source, box: Box) -> Description:
        """Describe the object in `box` for storing, with its regions placed in the whole image."""
        query = self.query(source, box, budget=STORED)
        seen = np.array(window_of(query.frame, (0, 0, *query.size)))
        start, extent, regions = seen[:2], seen[2:] - seen[:2], query.description.regions
        regions["box"] = regions["box"] * np.tile(extent, 2) + np.tile(start, 2) * UNIT + 0.5
        regions["area"] = (regions["area"] * extent.prod() + 0.5).clip(min=1)
        return _for_storing(query.description, query.description.keypoints)

    def look(self, picture: Picture) -> Percept:
        """Attend to a picture at working size. A smaller one is enlarged."""
        return self.perceive(at_side(picture.reduced(WORKING_SIDE).pixels, WORKING_SIDE))

    def query(
        self,
        source: Source,
        box: Iterable[float] | None = None,
        ignore: Iterable[Iterable[float]] | None = None,
        budget: Budget = QUERY,
    ) -> Query:
        """Describe a query image, or the part of it in `box`, leaving out what is in the `ignore` boxes."""
        if box is None:
            picture = decode(source, self.side)
            size, frame, target = picture.size, (0, 0, *picture.size), None
        else:
            size = displayed_size(source)
            target = check_box(box, size)
            frame = surroundings(target, size)
            picture = decode(source, self.side, frame)
        wanted, ignored = target and window_of(target, frame), ignored_windows(ignore, size, frame)

        small = picture.reduced(WORKING_SIDE)
        percept = self.look(small)
        percept = percept.within(wanted) if wanted else percept
        percept = percept.without(ignored) if ignored else percept
        description, margins = self.describe_regions([percept])[0], None
        if self.keypoints:
            found, margins = find_keypoints(picture, percept.pixels, percept.weights, budget, wanted, ignored)
            window = placed(found.window, window_of(frame, (0, 0, *size)))
            description = replace(description, keypoints=replace(found, window=window))
        return Query(description, size, frame, target, margins, small, percept)

    def describe_regions(self, percepts: Sequence[Percept]) -> list[Description]:
        descriptions = []
        for percept, descriptors in zip(percepts, self.descriptors(percepts), strict=True):
            regions, maps = pack(percept.segments, descriptors, percept.attention), percept.attention.maps
            peaks = np.array([maps.maxima, maps.local_maxima]) * (UNIT / MAP_RANGE) + 0.5
            maxima, local_maxima = peaks.clip(max=UNIT).astype("<u2")
            kept = {"maxima": maxima, "local_maxima": local_maxima, **self.extra_maps(percept)}
            descriptions.append(Description(regions, kept, self.sketch.encode(regions)))
        return descriptions


def _for_storing(description: Description, keypoints: Keypoints | None) -> Description:
    """Add the keypoints to a description, with the detail picture in place of their grey pixels."""
    if keypoints is None or keypoints.grey is None:
        return description
    return replace(description, keypoints=replace(keypoints, grey=None), detail=encode_detail(keypoints.grey))


def at_side(pixels: np.ndarray, side: int) -> np.ndarray:
    """Resample so that the longer side is `side`, and the shorter one is enough for a pyramid."""
    height, width = pixels.shape[:2]
    across, down = (max(round(length * side / max(height, width)), 8) for length in (width, height))
    return pixels if (across, down) == (width, height) else resize_picture(pixels, (across, down))


def surroundings(box: Box, size: tuple[int, int]) -> Box:
    """Return the part of an image that is looked at to describe what is in `box`."""
    x0, y0, x1, y1 = box
    across, down = CONTEXT * (x1 - x0), CONTEXT * (y1 - y0)
    return check_box((x0 - across, y0 - down, x1 + across, y1 + down), size)
