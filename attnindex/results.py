"""What searches return: plain values. `display/views.py` adds the ways to show them."""

import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self, SupportsIndex, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike

from attnindex.errors import Error
from attnindex.geometry.homography import UNIT_CORNERS, Outline, corners_of
from attnindex.geometry.planar import homography_between, planar_pose
from attnindex.geometry.warping import ImagePyramid
from attnindex.images import Box, ImageInput, Picture, decode, displayed_size, read

MAX_RECTIFIED_SIDE = 8192

Item = TypeVar("Item")
Status = Literal["sure", "likely", "ambiguous", "unknown"]


@dataclass(frozen=True)
class Hit:
    """A stored image that matches.

    Attributes
    ----------
    score
        In 0..1.
    box, query_box
        Where the match is: in the stored image, whose full size is `size`, and in the query.
    verified
        Whether both surely show this very object, which is one threshold on `confidence`.
    outline, query_outline
        The object's four corners in each, as the camera saw them; None unless it is verified.
    confidence
        The fitted chance of that, allowing for rivals. It is 0 if their keypoints do not align.
    """

    key: str
    score: float
    box: Box
    metadata: Mapping[Any, Any] = field(hash=False)
    size: tuple[int, int]
    query_box: Box
    verified: bool = False
    outline: Outline | None = field(default=None, repr=False)
    query_outline: Outline | None = field(default=None, repr=False)
    confidence: float = 0.0

    @property
    def homography(self) -> np.ndarray | None:
        """The 3 x 3 matrix from the stored image's full-size pixels to the query's, if it is verified."""
        if not (self.outline and self.query_outline):
            return None
        homography = homography_between(self.outline, self.query_outline)
        return homography / (abs(homography[2, 2]) or 1)

    def rectify(self, image: ImageInput, width: int | None = None) -> np.ndarray:
        """Return the object cut out of the query `image` and straightened, as an RGB array.

        It is `width` pixels wide, or else as wide as in the stored image. What is out of view is black.
        """
        (size, query_outline), source = self._flat_object(), read(image)
        if width is not None and not 0 < operator.index(width) <= MAX_RECTIFIED_SIDE:
            raise ValueError(f"width must be from 1 to {MAX_RECTIFIED_SIDE:,} pixels, not {width}")
        zoom = min((width or size[0]) / size[0], MAX_RECTIFIED_SIDE / size.max())
        columns, rows = (size * zoom).round().clip(1).astype(int).tolist()
        full, sides = displayed_size(source), _side_lengths(query_outline)
        # A large photo is decoded at no more than twice the resolution that the result needs.
        picture = decode(source, math.ceil(max(full) * min(2 * max(columns, rows) / sides.max(), 1)))
        pose = homography_between(UNIT_CORNERS, query_outline / full)
        planes = [ImagePyramid(picture.pixels[..., at].copy()).view(pose, (rows, columns)) for at in range(3)]
        return np.dstack([(plane.clip(0) + 0.5).astype(np.uint8) for plane in planes])

    def pose(self, camera_matrix: ArrayLike, width: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the rotation matrix and the translation of a flat object that is `width` wide.

        As in OpenCV, they take the object's points to the camera's, with x right, y down and z ahead.
        The object has those axes in its stored picture, and its origin at its centre. The translation is in
        the unit of `width`. `camera_matrix` is for the query at full size, with no lens distortion.
        """
        (size, query_outline), camera = self._flat_object(), np.asarray(camera_matrix, float)
        if camera.shape != (3, 3) or not (np.isfinite(camera).all() and camera.diagonal().min() > 0):
            raise ValueError("camera_matrix must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]], in pixels")
        if not 0 < width < math.inf:
            raise ValueError(f"width must be a positive length, not {width}")
        points = np.array(corners_of((-0.5, -0.5, 0.5, 0.5))) * size * (width / size[0])
        # OpenCV counts from the centre of the first pixel, and an outline from its corner.
        return planar_pose(points, query_outline - 0.5, camera)

    def _flat_object(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the object's width and height in the stored image, and its corners in the query."""
        if not (self.outline and self.query_outline):
            raise ValueError(f"the hit for {self.key!r} is not verified, so its corners are not known")
        return _side_lengths(np.array(self.outline)).reshape(2, 2).mean(axis=0), np.array(self.query_outline)


def _side_lengths(corners: np.ndarray) -> np.ndarray:
    return np.asarray(np.linalg.norm(corners - np.roll(corners, -1, axis=0), axis=1))


@dataclass(frozen=True)
class Track(Hit):
    """A stored object in a camera's frame. It is verified, unless the tracker takes likely things too.

    Attributes
    ----------
    track_id
        Lasts while this appearance of the object stays in view, and across a brief cover.
    query_outline
        Starts at the stored object's top left, and runs clockwise unless the camera mirrors.
    """

    track_id: int = field(kw_only=True)


@dataclass(frozen=True)
class Answer:
    """What a photo shows.

    Attributes
    ----------
    status
        "sure" if a hit is verified; "likely" if one is probably right, by a poor view or by its look;
        "ambiguous" if it is one of several that this view cannot tell apart; or else "unknown".
    candidates, chances
        The hits that are still possible, best first and one for each thing; and the fitted chance of each.
    """

    status: Status = "unknown"
    candidates: Sequence[Hit] = field(default_factory=list)
    chances: Sequence[float] = field(default_factory=list)

    @property
    def hit(self) -> Hit | None:
        """The first candidate if it is sure or likely, and otherwise None."""
        return self.candidates[0] if self.status in ("sure", "likely") else None

    @property
    def confidence(self) -> float:
        """The chance that the first candidate is right, or 0 if there is none."""
        return self.chances[0] if self.chances else 0.0


@dataclass(frozen=True)
class Member:
    """One region of a group: its `box` in the image stored under `key`, whose full size is `size`."""

    key: str
    box: Box
    size: tuple[int, int]


@dataclass(frozen=True)
class Group:
    """Similar regions, the most typical first."""

    members: Sequence[Member]

    @property
    def representative(self) -> Member:
        """The most typical member."""
        return self.members[0]


@dataclass(frozen=True)
class Match:
    """A place in a scene that looks like the example, with a `score` in 0..1."""

    box: Box
    score: float


class Illustrated(list[Item]):
    """A list that fetches previews only when it is shown. A pickled copy has none."""

    def __init__(
        self, items: Iterable[Item] = (), *, preview: Callable[[str], bytes | None] | None = None
    ) -> None:
        super().__init__(items)
        self._preview = preview

    @overload
    def __getitem__(self, position: SupportsIndex) -> Item: ...
    @overload
    def __getitem__(self, position: slice) -> Self: ...
    def __getitem__(self, position: SupportsIndex | slice) -> Item | Self:
        if isinstance(position, slice):
            part = type(self)(super().__getitem__(position))
            vars(part).update(vars(self))
            return part
        return super().__getitem__(position)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (list(self),)

    def thumbnail(self, key: str) -> bytes | None:
        """Return the JPEG preview of `key`, or None if it or the index is no longer there."""
        try:
            return self._preview(key) if self._preview else None
        except (Error, KeyError, ValueError):
            return None


@dataclass(frozen=True, eq=False)
class Region:
    """An attended part of an image.

    Attributes
    ----------
    attention
        How strongly it draws attention, in 0..1.
    area
        Its share of the image, in 0..1.
    mask
        A boolean grid laid over `box`, at any resolution.
    """

    box: Box
    attention: float
    area: float
    mask: np.ndarray = field(repr=False)


@dataclass(frozen=True)
class Pair:
    """Two matched regions, as positions in an explanation's lists, and their `weight` in the score."""

    query_region: int
    stored_region: int
    weight: float
    similarity: float


@dataclass(frozen=True, eq=False)
class Explanation:
    """Why the image under `key` got its `score` and `box`.

    Attributes
    ----------
    query_picture, stored_picture
        Both images at working size. Without a preview the stored one is None, and a stored query is blank.
    stored_size
        The stored image's full width and height.
    query_attention, stored_attention, top_down_attention
        float32 maps in 0..1, at any resolution. The last is the stored image's, steered by the query.
    query_regions, stored_regions, pairs
        The regions of each, and which were matched with which.
    query_frame
        The part of the query that `query_picture` shows and `query_regions` refer to: all, without a box.
    query_box, verified, confidence, outline, query_outline
        As in the `Hit`.
    points
        The keypoints that agree in geometry, as rows of query x, y and stored x, y in full-size pixels.
    differences
        Where the aligned pictures' print differs: a map in 0..1 over the stored image, or None.
    rival, contested
        The key of the stored image that this one was weighed against, and a map of where those two differ,
        which is where the query was looked at most closely. Both are None if it has no rival.
    """

    key: str
    score: float
    box: Box
    query_picture: Picture
    stored_picture: Picture | None
    stored_size: tuple[int, int]
    query_attention: np.ndarray = field(repr=False)
    stored_attention: np.ndarray = field(repr=False)
    top_down_attention: np.ndarray = field(repr=False)
    query_regions: Sequence[Region]
    stored_regions: Sequence[Region]
    pairs: Sequence[Pair]
    query_frame: Box
    query_box: Box
    verified: bool
    outline: Outline | None
    query_outline: Outline | None
    points: np.ndarray = field(repr=False)
    confidence: float
    differences: np.ndarray | None = field(repr=False)
    rival: str | None
    contested: np.ndarray | None = field(repr=False)
