"""A described query."""

from dataclasses import dataclass

import numpy as np

from attnindex.images import Box, Picture, Source
from attnindex.vision.description import Description
from attnindex.vision.regions.segmentation import Segmentation


@dataclass(frozen=True, eq=False)
class Query:
    """What is searched for. A search needs no pixels, so the description may be that of a stored image.

    Attributes
    ----------
    size, frame
        The image's full width and height, and the part of the image to which the regions' boxes refer.
    box
        Where the user has marked the object. The description then holds only that object.
    margins
        How far each leading bit of the keypoints' signatures is from flipping. Stored images have none.
    picture, segmentation
        The frame at working size, and its attention map and regions. Only `explain` and the thesis' top-down
        variants read them.
    source
        The image as it was given, by which a search knows a stored image's own file.
    """

    description: Description
    size: tuple[int, int]
    frame: Box
    box: Box | None = None
    margins: np.ndarray | None = None
    picture: Picture | None = None
    segmentation: Segmentation | None = None
    source: Source | None = None

    @property
    def boxed(self) -> bool:
        return self.box is not None
