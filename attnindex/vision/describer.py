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
from attnindex.vision.keypoints.extraction import QUERY, STORED, ExtractionOptions, find_keypoints
from attnindex.vision.keypoints.values import Keypoints
from attnindex.vision.query import Query
from attnindex.vision.regions.packing import pack
from attnindex.vision.regions.percept import Percept
from attnindex.vision.regions.segment import Segment

WORKING_SIDE = 320  # The longer side at which attention and regions are computed.
# A query's box is widened by this share on each side, so that its object can be told from the background.
CONTEXT = 0.2


class Describer(ABC):
    """A preset's feature extractor. It can be pickled, so that other processes can describe with it.

    `presets/table.py` gives it the preset's name, its `SimHash`, and whether it extracts keypoints.
    """

    model: str | None = None  # The preset's network, under the name that an index records.
    carried: bytes | None = None  # The network's weights, if the index file stores them.
    side = WORKING_SIDE  # The longer side at which images are decoded.
    batch = 1  # The batch size at which `batch_descriptors` is fastest.

    def __init__(self, name: str, sketch: Sketch, keypoints: bool) -> None:
        self.name, self.sketch, self.keypoints = name, sketch, keypoints

    @property
    def revision(self) -> int:
        return self.sketch.revision

    @abstractmethod
    def perceive(self, pixels: np.ndarray) -> Percept:
        """Return the attention map and regions of RGB pixels that are at working size."""

    @abstractmethod
    def descriptors(self, percept: Percept) -> np.ndarray:
        """Return a uint8 descriptor for each region."""

    def batch_descriptors(self, percepts: Sequence[Percept]) -> list[np.ndarray]:
        """Return the `descriptors` of several pictures. A preset overrides this if batches are faster."""
        return [self.descriptors(percept) for percept in percepts]

    def extra_maps(self, percept: Percept) -> Mapping[str, np.ndarray]:
        """Return any further arrays that are stored with an image for this preset's matcher."""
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
        """Describe the object in `box` for storing. Its regions' boxes refer to the whole image."""
        query = self.query(source, box, budget=STORED)
        frame = np.array(window_of(query.frame, (0, 0, *query.size)))
        start, extent, regions = frame[:2], frame[2:] - frame[:2], query.description.regions
        regions["box"] = regions["box"] * np.tile(extent, 2) + np.tile(start, 2) * UNIT + 0.5
        regions["area"] = (regions["area"] * extent.prod() + 0.5).clip(min=1)
        return _for_storing(query.description, query.description.keypoints)

    def look(self, picture: Picture) -> Percept:
        """Reduce or enlarge a picture to working size, and find its attention map and regions."""
        return self.perceive(at_side(picture.reduced(WORKING_SIDE).pixels, WORKING_SIDE))

    def query(
        self,
        source: Source,
        box: Iterable[float] | None = None,
        ignore: Iterable[Iterable[float]] | None = None,
        budget: ExtractionOptions = QUERY,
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
        box_window = target and window_of(target, frame)
        ignored = ignored_windows(ignore, size, frame)

        small = picture.reduced(WORKING_SIDE)
        percept = self.look(small)
        percept = percept.within(box_window) if box_window else percept
        percept = percept.without(ignored) if ignored else percept
        description, margins = self.describe_regions([percept])[0], None
        if self.keypoints:
            found, margins = find_keypoints(
                picture, percept.pixels, percept.weights, budget, box_window, ignored
            )
            window = placed(found.window, window_of(frame, (0, 0, *size)))
            description = replace(description, keypoints=replace(found, window=window))
        return Query(description, size, frame, box=target, margins=margins, picture=small, percept=percept)

    def describe_regions(self, percepts: Sequence[Percept]) -> list[Description]:
        """Return a description of each segmentation's regions, without keypoints."""
        descriptions = []
        for percept, descriptors in zip(percepts, self.batch_descriptors(percepts), strict=True):
            rows = pack(percept.segments, descriptors, percept.attention)
            maps = percept.attention.maps
            peaks = np.array([maps.maxima, maps.local_maxima]) * (UNIT / MAP_RANGE) + 0.5
            maxima, local_maxima = peaks.clip(max=UNIT).astype("<u2")
            arrays = {"maxima": maxima, "local_maxima": local_maxima, **self.extra_maps(percept)}
            descriptions.append(Description(regions=rows, maps=arrays, code=self.sketch.encode(rows)))
        return descriptions


def _for_storing(description: Description, keypoints: Keypoints | None) -> Description:
    """Add the keypoints to a description, replacing their grey pixels by the encoded detail picture."""
    if keypoints is None or keypoints.grey is None:
        return description
    return replace(description, keypoints=replace(keypoints, grey=None), detail=encode_detail(keypoints.grey))


def at_side(pixels: np.ndarray, side: int) -> np.ndarray:
    """Resize so that the longer side is `side`. The shorter side keeps the 8 pixels that a pyramid needs."""
    height, width = pixels.shape[:2]
    new_width, new_height = (max(round(length * side / max(height, width)), 8) for length in (width, height))
    return (
        pixels
        if (new_width, new_height) == (width, height)
        else resize_picture(pixels, (new_width, new_height))
    )


def surroundings(box: Box, size: tuple[int, int]) -> Box:
    """Return `box` with its margin of context, clipped to an image of `size`."""
    x0, y0, x1, y1 = box
    margin_x, margin_y = CONTEXT * (x1 - x0), CONTEXT * (y1 - y0)
    return check_box((x0 - margin_x, y0 - margin_y, x1 + margin_x, y1 + margin_y), size)
