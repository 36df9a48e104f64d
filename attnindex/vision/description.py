"""The description of one image in the form in which it is stored, and the statistics of all of them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np

from attnindex.vision.keypoints.record import Keypoints

MAP_COUNT = 42  # Itti-Koch has 6 feature maps of intensity, 12 of colour and 24 of orientation.
MASK_SIDE = 16  # A stored mask is a grid of 16 x 16 bits laid over the region's box.
UINT16_SCALE = 65535  # Boxes, areas and attention values in 0..1 are stored as uint16, times this.
MAX_MAP_VALUE = 2.0  # No feature map exceeds this. The maps' maxima are stored as uint16 fractions of it.

# These are the positions of the regions in every description.
SCENE = 0  # The whole picture.
ATTENDED = 1  # Everything that is attended, weighted by the attention map.
FIRST_OBJECT = 2  # The objects follow from here.


@cache
def region_dtype(width: int) -> np.dtype:
    """Return the packed layout of one region whose descriptor takes `width` bytes."""
    return np.dtype(
        [
            ("box", "<u2", (4,)),
            ("attention", "<u2"),
            ("area", "<u2"),
            ("winner", "u1"),
            ("responses", "u1", (MAP_COUNT,)),
            ("mask", "u1", (MASK_SIDE * MASK_SIDE // 8,)),
            ("descriptor", "u1", (width,)),
        ]
    )


@dataclass(frozen=True)
class Description:
    """The features of one image. They do not depend on any other image.

    Attributes
    ----------
    regions
        Rows of `region_dtype`.
    maps
        Per-image arrays by name: always the uint16 `maxima` and `local_maxima` of the feature maps, and
        whatever else the preset needs at query time.
    code
        The binary code that every query scans, as uint8. The preset fixes its length, a multiple of 8.
    keypoints
        None if the preset extracts no keypoints, or if the image was stored in format 1.
    detail
        The encoded detail picture of the keypoints' window. Formats 1 and 2 stored none.
    """

    regions: np.ndarray
    maps: Mapping[str, np.ndarray]
    code: np.ndarray
    keypoints: Keypoints | None = None
    detail: bytes | None = None

    def tally(self) -> np.ndarray:
        """Return this image's contribution to the sums in `Statistics`, as int64."""
        descriptors = self.regions["descriptor"][:FIRST_OBJECT].ravel()
        return np.concatenate([[1], self.maps["maxima"], descriptors], dtype=np.int64)


@dataclass(frozen=True)
class Statistics:
    """The dataset statistics: the sum of every stored image's `tally`, or empty if there is no image."""

    sums: np.ndarray

    @property
    def count(self) -> int:
        return int(self.sums[0]) if len(self.sums) else 0

    @property
    def maxima(self) -> np.ndarray:
        """The mean over images of each feature map's maximum (Özyer, eq. 3.10)."""
        return self.sums[1 : 1 + MAP_COUNT] * (MAX_MAP_VALUE / UINT16_SCALE / self.count)

    def mean(self, region: int) -> np.ndarray:
        """Return the mean stored descriptor of the `SCENE` or the `ATTENDED` regions."""
        return self.sums[1 + MAP_COUNT :].reshape(FIRST_OBJECT, -1)[region] / self.count
