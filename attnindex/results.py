"""What searches return: plain values. `display/views.py` adds the ways to show them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self, SupportsIndex, TypeVar, overload

import numpy as np

from attnindex.errors import Error
from attnindex.geometry.homography import Outline
from attnindex.images import Box, Picture

Item = TypeVar("Item")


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


@dataclass(frozen=True)
class Track(Hit):
    """A stored object in a camera's frame. It is always verified.

    Attributes
    ----------
    track_id
        Lasts while this appearance of the object stays in view, and across a brief cover.
    query_outline
        Starts at the stored object's top left, and runs clockwise unless the camera mirrors.
    """

    track_id: int = field(kw_only=True)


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
