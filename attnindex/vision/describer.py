"""The steps from a picture to its description, which every preset shares."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from attnindex.geometry.frozen.pictures import resize_picture
from attnindex.geometry.windows import box_of_window, ignored_windows, window_of
from attnindex.images import Box, Picture, Source, check_box, decode, displayed_size
from attnindex.vision.description import FIRST_OBJECT, MAX_MAP_VALUE, UINT16_SCALE, Description
from attnindex.vision.descriptors.simhash import SimHash
from attnindex.vision.keypoints.extraction import QUERY_EXTRACTION, find_keypoints, find_stored_keypoints
from attnindex.vision.query import Query
from attnindex.vision.regions.masks import RegionMask
from attnindex.vision.regions.packing import pack_regions
from attnindex.vision.regions.segmentation import Segmentation

WORKING_SIDE = 320  # The longer side at which attention and regions are computed.
# A query's box is widened by this share on each side, so that its object can be told from the background.
CONTEXT_MARGIN = 0.2


class Describer(ABC):
    """A preset's feature extractor. It can be pickled, so that other processes can describe with it.

    `presets/table.py` gives it the preset's name, its `SimHash`, and whether it extracts keypoints.
    """

    model: str | None = None  # The preset's network, under the name that an index records.
    network_weights: bytes | None = None  # The network's weights, if the index file stores them.
    side = WORKING_SIDE  # The longer side at which images are decoded.
    batch = 1  # The batch size at which `batch_descriptors` is fastest.

    def __init__(self, name: str, simhash: SimHash, keypoints: bool) -> None:
        self.name, self.simhash, self.keypoints = name, simhash, keypoints

    @property
    def revision(self) -> int:
        return self.simhash.revision

    @abstractmethod
    def segment_pixels(self, pixels: np.ndarray) -> Segmentation:
        """Return the attention map and regions of RGB pixels that are at working size."""

    @abstractmethod
    def descriptors(self, segmentation: Segmentation) -> np.ndarray:
        """Return a uint8 descriptor for each region."""

    def batch_descriptors(self, segmentations: Sequence[Segmentation]) -> list[np.ndarray]:
        """Return the `descriptors` of several pictures. A preset overrides this if batches are faster."""
        return [self.descriptors(segmentation) for segmentation in segmentations]

    def extra_maps(self, segmentation: Segmentation) -> Mapping[str, np.ndarray]:
        """Return any further arrays that are stored with an image for this preset's matcher."""
        return {}

    def objects(self, segmentation: Segmentation) -> Sequence[RegionMask]:
        """Return the objects that take part in a match, the most attended first."""
        return segmentation.regions[FIRST_OBJECT:]

    def describe(self, pictures: Sequence[Picture]) -> list[Description]:
        """Describe whole pictures for storing."""
        segmentations = [self.segment(picture) for picture in pictures]
        descriptions = self.describe_regions(segmentations)
        if not self.keypoints:
            return descriptions
        found = (
            find_stored_keypoints(picture, each.pixels, each.weights)
            for picture, each in zip(pictures, segmentations, strict=True)
        )
        return [
            replace(description, keypoints=keypoints, detail=detail)
            for description, (keypoints, detail) in zip(descriptions, found, strict=True)
        ]

    def describe_box(self, source: Source, box: Box) -> Description:
        """Describe the object in `box` for storing. Its regions' boxes refer to the whole image."""
        size = displayed_size(source)
        frame = with_context(box := check_box(box, size), size)
        picture, box_window = decode(source, self.side, frame), window_of(box, frame)
        segmentation = self.segment(picture).within(box_window)
        (description,), seen = self.describe_regions([segmentation]), window_of(frame, (0, 0, *size))
        start, extent, regions = np.array(seen[:2]), np.subtract(seen[2:], seen[:2]), description.regions
        regions["box"] = regions["box"] * np.tile(extent, 2) + np.tile(start, 2) * UINT16_SCALE + 0.5
        regions["area"] = (regions["area"] * extent.prod() + 0.5).clip(min=1)
        if not self.keypoints:
            return description
        found, detail = find_stored_keypoints(picture, segmentation.pixels, segmentation.weights, box_window)
        return replace(
            description, keypoints=replace(found, window=box_of_window(found.window, seen)), detail=detail
        )

    def segment(self, picture: Picture) -> Segmentation:
        """Reduce or enlarge a picture to working size, and find its attention map and regions."""
        return self.segment_pixels(resize_longer_side(picture.reduced(WORKING_SIDE).pixels, WORKING_SIDE))

    def query(
        self,
        source: Source,
        box: Iterable[float] | None = None,
        ignore: Iterable[Iterable[float]] | None = None,
    ) -> Query:
        """Describe a query image, or the part of it in `box`, leaving out what is in the `ignore` boxes."""
        if box is None:
            picture = decode(source, self.side)
            size, frame, target = picture.size, (0, 0, *picture.size), None
        else:
            size = displayed_size(source)
            target = check_box(box, size)
            frame = with_context(target, size)
            picture = decode(source, self.side, frame)
        box_window = target and window_of(target, frame)
        ignored = ignored_windows(ignore, size, frame)

        small = picture.reduced(WORKING_SIDE)
        segmentation = self.segment(small)
        segmentation = segmentation.within(box_window) if box_window else segmentation
        segmentation = segmentation.without(ignored) if ignored else segmentation
        description, margins = self.describe_regions([segmentation])[0], None
        if self.keypoints:
            found, margins = find_keypoints(
                picture, segmentation.pixels, segmentation.weights, QUERY_EXTRACTION, box_window, ignored
            )
            window = box_of_window(found.window, window_of(frame, (0, 0, *size)))
            description = replace(description, keypoints=replace(found, window=window))
        return Query(
            description,
            size,
            frame,
            box=target,
            margins=margins,
            picture=small,
            segmentation=segmentation,
            source=source,
        )

    def describe_regions(self, segmentations: Sequence[Segmentation]) -> list[Description]:
        """Return a description of each segmentation's regions, without keypoints."""
        descriptions = []
        for segmentation, descriptors in zip(
            segmentations, self.batch_descriptors(segmentations), strict=True
        ):
            rows = pack_regions(segmentation.regions, descriptors, segmentation.attention)
            maps = segmentation.attention.maps
            peaks = np.array([maps.maxima, maps.local_maxima]) * (UINT16_SCALE / MAX_MAP_VALUE) + 0.5
            maxima, local_maxima = peaks.clip(max=UINT16_SCALE).astype("<u2")
            arrays = {"maxima": maxima, "local_maxima": local_maxima, **self.extra_maps(segmentation)}
            descriptions.append(Description(regions=rows, maps=arrays, code=self.simhash.encode(rows)))
        return descriptions


def resize_longer_side(pixels: np.ndarray, side: int) -> np.ndarray:
    """Resize so that the longer side is `side`. The shorter side keeps the 8 pixels that a pyramid needs."""
    height, width = pixels.shape[:2]
    new_width, new_height = (max(round(length * side / max(height, width)), 8) for length in (width, height))
    return (
        pixels
        if (new_width, new_height) == (width, height)
        else resize_picture(pixels, (new_width, new_height))
    )


def with_context(box: Box, size: tuple[int, int]) -> Box:
    """Return `box` with its margin of context, clipped to an image of `size`."""
    x0, y0, x1, y1 = box
    margin_x, margin_y = CONTEXT_MARGIN * (x1 - x0), CONTEXT_MARGIN * (y1 - y0)
    return check_box((x0 - margin_x, y0 - margin_y, x1 + margin_x, y1 + margin_y), size)
