"""One search of a part of a frame for stored objects, and the order in which the parts are searched."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from attnindex.geometry.homography import scaling, square_to
from attnindex.geometry.windows import WHOLE, Window, pixels_of, placed, window_of, windows_inside
from attnindex.images import Picture, Source, decode
from attnindex.matching.agreement import QUERY_SHARE, STORED_SHARE
from attnindex.matching.verdict import Verdict
from attnindex.search.filters import Filter
from attnindex.search.verification import Verifier
from attnindex.vision.describer import Describer
from attnindex.vision.keypoints.edits import mirrored
from attnindex.vision.keypoints.extraction import QUERY, find_keypoints

CHECKED = 24  # The likeliest stored images, which are aligned with the part.
WHOLE_EVERY, CLOSE_EVERY = 4, 8  # Frames between searches of all the frame, and of one of `_CLOSE`.
IN_VIEW, CLOSE_UP = 0.9, 0.75  # Shares of the stored picture that the look shows, and the reverse.
EDGE = 0.1  # Of the frame. An object with an inlier this near its edge may go on beyond it.
TILE = 0.6  # The share of the frame's width and height that a corner takes.


@dataclass(frozen=True)
class Look:
    """A `window` of the frame to search, as it is or `mirrored`, leaving out the windows in `ignore`."""

    window: Window = WHOLE
    mirrored: bool = False
    ignore: Sequence[Window] = ()


# Corners are enlarged, which finds small things. Some front cameras mirror their frames.
_CLOSE = (
    *(Look((x, y, x + TILE, y + TILE)) for y in (0, 1 - TILE) for x in (0, 1 - TILE)),
    Look(mirrored=True),
)


def scheduled(frame: int, followed: Sequence[Window]) -> Look | None:
    """Return the search for new things that is due at a frame's number. Most frames have none."""
    if frame % WHOLE_EVERY == 0:
        return Look()
    if frame % CLOSE_EVERY == WHOLE_EVERY // 2:
        # What is followed already would take the keypoints that new things need.
        return replace(_CLOSE[frame // CLOSE_EVERY % len(_CLOSE)], ignore=followed)
    return None


@dataclass(frozen=True)
class Sighting:
    """An alignment of a stored image with the frame, and the `verifier` that judged it."""

    image_id: int
    verdict: Verdict
    verifier: Verifier

    @cached_property
    def homography(self) -> np.ndarray:
        """From fractions of the stored image to fractions of the frame."""
        verdict = self.verdict
        to_stored, to_frame = (
            square_to(each.window) @ scaling(np.divide(1, each.size))
            for each in (verdict.stored, verdict.query)
        )
        return to_frame @ verdict.homography @ np.linalg.inv(to_stored)

    @cached_property
    def points(self) -> np.ndarray:
        """The inliers, in fractions of the frame."""
        query = self.verdict.query
        return query.in_image(query.positions[self.verdict.inliers[:, 0]], (1, 1))

    @property
    def is_cut(self) -> bool:
        """Whether the frame's edge cuts off part of the object, though this is no close-up of it."""
        measures, at_edge = self.verdict.measures, (abs(self.points - 0.5) > 0.5 - EDGE).any()
        return bool(at_edge and measures[STORED_SHARE] < IN_VIEW and measures[QUERY_SHARE] < CLOSE_UP)


def sightings(
    allowed: Filter,
    describer: Describer,
    frame: Source,
    whole: Picture,
    look: Look,
    known: Sequence[tuple[int, bool]],
) -> Iterator[Sighting]:
    """Yield the alignments of the likeliest images, and of the `known` (id, whether mirrored).

    `whole` is the frame as the describer decodes it.
    """
    box = pixels_of(look.window, whole.size)
    picture = whole if look.window == WHOLE else decode(frame, describer.side, box)
    percept, window = describer.look(picture), window_of(box, (0, 0, *whole.size))
    ignored = windows_inside(look.ignore, window)
    found, margins = find_keypoints(picture, percept.pixels, percept.weights, QUERY, None, ignored)
    found = replace(found, window=placed(found.window, window))
    for mirror in sorted({look.mirrored, *(mirror for _, mirror in known)}):
        verifier = Verifier(allowed, mirrored(found) if mirror else found, margins)
        own = np.array([image_id for image_id, its in known if its == mirror], np.int64)
        for image_id, verdict in verifier.verdicts(np.union1d(verifier.likeliest(CHECKED), own)):
            yield Sighting(image_id, verdict, verifier)
