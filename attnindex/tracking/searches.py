"""One search of a part of a frame for stored objects, and the order in which the parts are searched."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from attnindex.geometry.homography import scaling, square_to
from attnindex.geometry.windows import WHOLE, Window, box_of_window, pixels_of, window_of, windows_inside
from attnindex.images import Picture, Source, decode
from attnindex.matching.thumbnails import QUERY_SHARE, STORED_SHARE
from attnindex.matching.verdict import Verdict
from attnindex.search.filters import Filter
from attnindex.search.options import thing_of
from attnindex.search.verification import Verifier
from attnindex.store import Entry
from attnindex.vision.describer import Describer
from attnindex.vision.keypoints.extraction import QUERY_EXTRACTION, find_keypoints
from attnindex.vision.keypoints.transforms import mirrored

NUM_ALIGNED = 24  # The best candidates by votes, which are aligned with the searched part.
WHOLE_FRAME_INTERVAL = 4  # The frames between two searches of the whole frame.
CLOSE_UP_INTERVAL = 8  # The frames between two searches from `_CLOSE_UPS`.
MIN_UNCUT_SHARE = 0.9  # A search that shows this share of the stored picture has not cut it.
MIN_CLOSE_UP_SHARE = 0.75  # A stored picture that fills this share of the searched part is seen close up.
FRAME_MARGIN = 0.1  # An object with an inlier within this share of the frame's edge may go on beyond it.
CORNER_SHARE = 0.6  # A corner takes this share of the frame's width and height.


@dataclass(frozen=True)
class FrameSearch:
    """A `window` of the frame to search, as it is or `mirrored`, leaving out the windows in `ignore`."""

    window: Window = WHOLE
    mirrored: bool = False
    ignore: Sequence[Window] = ()


# Corners are enlarged, which finds small things. Some front cameras mirror their frames.
_CLOSE_UPS = (
    *(
        FrameSearch((x, y, x + CORNER_SHARE, y + CORNER_SHARE))
        for y in (0, 1 - CORNER_SHARE)
        for x in (0, 1 - CORNER_SHARE)
    ),
    FrameSearch(mirrored=True),
)


def scheduled(frame: int, followed: Sequence[Window]) -> FrameSearch | None:
    """Return the search for new things that is due at a frame's number. Most frames have none."""
    if frame % WHOLE_FRAME_INTERVAL == 0:
        return FrameSearch()
    if frame % CLOSE_UP_INTERVAL == WHOLE_FRAME_INTERVAL // 2:
        # What is followed already would take the keypoints that new things need.
        return replace(_CLOSE_UPS[frame // CLOSE_UP_INTERVAL % len(_CLOSE_UPS)], ignore=followed)
    return None


def is_turn_to_identify(frame: int) -> bool:
    """Whether a search for likely things is due at a frame's number. Those frames have no other search."""
    return frame % WHOLE_FRAME_INTERVAL == WHOLE_FRAME_INTERVAL - 1


@dataclass(frozen=True)
class Sighting:
    """An alignment of a stored image with the frame, and the `verifier` that judged it."""

    image_id: int
    verdict: Verdict
    verifier: Verifier
    group_by: Hashable | None

    @cached_property
    def entry(self) -> Entry:
        return self.verifier.snapshot.entry(self.image_id)

    @cached_property
    def thing(self) -> Hashable:
        return thing_of(self.entry.key, self.entry.metadata, self.group_by)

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
        measures, at_edge = self.verdict.measures, (abs(self.points - 0.5) > 0.5 - FRAME_MARGIN).any()
        return bool(
            at_edge
            and measures[STORED_SHARE] < MIN_UNCUT_SHARE
            and measures[QUERY_SHARE] < MIN_CLOSE_UP_SHARE
        )


def sightings(
    allowed: Filter,
    describer: Describer,
    frame: Source,
    whole: Picture,
    search: FrameSearch,
    known: Sequence[tuple[int, bool]],
    group_by: Hashable | None,
) -> Iterator[Sighting]:
    """Yield the alignments of the best candidates, and of the `known` pairs of (id, whether mirrored).

    `whole` is the frame as the describer decodes it.
    """
    box = pixels_of(search.window, whole.size)
    picture = whole if search.window == WHOLE else decode(frame, describer.side, box)
    segmentation, window = describer.segment(picture), window_of(box, (0, 0, *whole.size))
    ignored = windows_inside(search.ignore, window)
    found, margins = find_keypoints(
        picture, segmentation.pixels, segmentation.weights, QUERY_EXTRACTION, None, ignored
    )
    found = replace(found, window=box_of_window(found.window, window))
    for mirror in sorted({search.mirrored, *(mirror for _, mirror in known)}):
        verifier = Verifier(allowed, mirrored(found) if mirror else found, margins, group_by=group_by)
        own = np.array([image_id for image_id, its in known if its == mirror], np.int64)
        for image_id, verdict in verifier.verdicts(np.union1d(verifier.candidates(NUM_ALIGNED), own)):
            yield Sighting(image_id, verdict, verifier, group_by)
