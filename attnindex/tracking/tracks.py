"""One appearance of a stored object: which part of the stored image it is, and where that is in the frame."""

from collections.abc import Sequence

import numpy as np

from attnindex.geometry.homography import UNIT_CORNERS, corners_of, project, square_to
from attnindex.geometry.warping import ImagePyramid
from attnindex.geometry.windows import Window, area_of, box_of_window, cells_of, window_around, window_of
from attnindex.matching.outlines import box_around, outlines
from attnindex.results import Track
from attnindex.store import Snapshot
from attnindex.tracking.belief import MIN_CLEAR_GEOMETRY, Belief
from attnindex.tracking.pose_tracking import PoseTracker
from attnindex.tracking.searches import Sighting
from attnindex.vision.describer import CONTEXT_MARGIN
from attnindex.vision.keypoints.detail import decode_detail

MAX_COASTING_FRAMES = 2  # A lost object keeps its last outline for this long, since a frame may be blurred.
MAX_OCCLUDED_FRAMES = 45  # It keeps its id for this long.
MIN_SUDDEN_CHANGE = 0.1  # If this share of it changes in one frame, something has covered or replaced it.
MIN_REPLACED_CELLS = 2  # If this many cells do, a word may have been replaced.
MIN_UNCHANGED_AGREEMENT = 0.85  # With this much, what comes out from a cover is what went under it.
MAX_UNVERIFIED_FRAMES = 150  # The template could drift onto something else, so after this many frames
MIN_STORED_AGREEMENT = 0.3  # an unverified object stays only while this share agrees with the stored picture.
MIN_POSE_GAIN = 0.05  # A search's pose replaces the tracked one if this much more of the picture then agrees.
MIN_INLIERS_INSIDE = 0.3  # A sighting with this share of its inliers inside the outline is at its place.
MAX_CORNER_DISTANCE = 0.2  # Two outlines are one if their corners are within this share of their size.
# The outline follows a move of this share of the frame at once. A smaller one may be noise, and is averaged.
MIN_MOTION = 0.0015
MIN_OUTLINE_GROWTH = 1.25  # A search's outline replaces one this much smaller, as when more comes into view.


class Appearance:
    """A stored image that has been sighted in a `frame` of `size`, and is followed from there.

    Attributes
    ----------
    image_id, entry, thing
        The stored image that it is followed by, and what that has in common with the others of its thing.
    track_id, score
        The tracker gives them when it is first sure.
    lost
        The frames since it was last found.
    """

    def __init__(self, snapshot: Snapshot, sighting: Sighting, frame: ImagePyramid) -> None:
        self.track_id: int | None = None
        self.score, self.lost, self.belief = 0.0, 0, Belief()
        self._take(snapshot, sighting, frame, _object_in(snapshot, sighting))

    def _take(self, snapshot: Snapshot, sighting: Sighting, frame: ImagePyramid, window: Window) -> None:
        """Follow this `window` of the sighted image from now on."""
        self.image_id, self.entry, self.thing = sighting.image_id, sighting.entry, sighting.thing
        stored = sighting.verdict.stored
        self._window, self._judged = window, stored.window
        pose, part = sighting.homography @ square_to(window), window_of(window, stored.window)
        aspect = (window[2] - window[0]) * self.entry.size[0] / ((window[3] - window[1]) * self.entry.size[1])
        attention = stored.attention[cells_of(part, stored.attention.shape)]
        if detail := snapshot.detail_or_preview(self.image_id):
            grey = decode_detail(detail).levels
            self.pose_tracker = PoseTracker(ImagePyramid(grey), square_to(part), aspect, attention)
        else:  # An image of format 2 with no preview has no picture, so this view stands in for it.
            self.pose_tracker = PoseTracker(frame, pose, aspect, attention)
        self.pose_tracker.start(frame, pose)
        self._steadied = self.corners

    @property
    def corners(self) -> np.ndarray:
        """In fractions of the frame."""
        return project(self.pose_tracker.pose, UNIT_CORNERS)

    @property
    def bounds(self) -> Window:
        """The window around its part of the frame."""
        return window_around(self.corners)

    @property
    def surroundings(self) -> Window:
        """The window of the frame in which it is judged: all of its stored picture, and a margin."""
        whole = self.pose_tracker.pose @ np.linalg.inv(square_to(self._window))
        corners = np.vstack([self.corners, project(whole, np.array(corners_of(self._judged)))])
        return window_around(corners + (corners - corners.mean(axis=0)) * 2 * CONTEXT_MARGIN)

    @property
    def mirrored(self) -> bool:
        return bool(np.linalg.det(self.pose_tracker.pose) < 0)

    def is_at(self, sighting: Sighting) -> bool:
        """Whether a sighting, of any image, rests on its place in the frame."""
        places = project(np.linalg.inv(self.pose_tracker.pose), sighting.points)
        return bool(((places > 0) & (places < 1)).all(axis=1).mean() >= MIN_INLIERS_INSIDE)

    def is_on(self, other: "Appearance") -> bool:
        """Whether both have nearly one outline."""
        size = np.ptp(self.corners, axis=0)
        return bool((abs(self.corners - other.corners).mean(axis=0) < MAX_CORNER_DISTANCE * size).all())

    @property
    def is_over(self) -> bool:
        """Whether it has been gone, or unverified, for too long to be kept."""
        gone = self.lost > (0 if self.track_id is None else MAX_OCCLUDED_FRAMES)
        return gone or (not self.belief.sure and self.belief.unverified > MAX_OCCLUDED_FRAMES)

    @property
    def is_recognisable(self) -> bool:
        return self.pose_tracker.agreement.stored >= MIN_STORED_AGREEMENT

    def follow(self, frame: ImagePyramid) -> None:
        before, belief = self.pose_tracker.agreement.template, self.belief
        self.lost = 0 if self.pose_tracker.follow(frame) else self.lost + 1
        belief.next_frame(
            changed=self.lost > 0 or before - self.pose_tracker.agreement.template > MIN_SUDDEN_CHANGE,
            touched=self.pose_tracker.replaced_cells >= MIN_REPLACED_CELLS,
        )
        if self.lost > MAX_COASTING_FRAMES:
            belief.hide()
        elif belief.unverified > MAX_UNVERIFIED_FRAMES and not self.is_recognisable:
            belief.disprove()

    def judge(self, own: Sighting | None, here: Sequence[Sighting], *, close: bool) -> None:
        """Count a search, which gave these sightings at its place. A `close` one was made for it."""
        siblings = any(
            each.thing != self.thing and each.verdict.geometry > MIN_CLEAR_GEOMETRY for each in here
        )
        if own and own.is_cut and siblings and own.verdict.verified:
            own = None  # What tells it from them may be out of view.
        unchanged = self.pose_tracker.agreement.template >= MIN_UNCHANGED_AGREEMENT
        self.belief.count(own.verdict if own else None, close=close, unchanged=unchanged)

    def anchor(self, snapshot: Snapshot, sighting: Sighting, frame: ImagePyramid) -> None:
        """Take from a verified sighting how the object looks now, and where it is if that is better."""
        window, pose_tracker = _object_in(snapshot, sighting), self.pose_tracker
        pose = sighting.homography @ square_to(self._window)
        has_grown = area_of(window) > MIN_OUTLINE_GROWTH * area_of(self._window)
        if has_grown or sighting.image_id != self.image_id or self.lost > MAX_COASTING_FRAMES:
            self._take(snapshot, sighting, frame, window)
        elif (
            self.lost
            or pose_tracker.fit_of(frame, pose)
            > pose_tracker.fit_of(frame, pose_tracker.pose) + MIN_POSE_GAIN
        ):
            pose_tracker.start(frame, pose)
        else:
            pose_tracker.renew(frame)
        self.lost = 0

    def track(self, size: tuple[int, int]) -> Track:
        """Return what the user is told of it, in a frame of this `size`. Call it once a frame."""
        assert self.track_id is not None
        moved = self.corners - self._steadied
        share = min(abs(moved * size).max() / (MIN_MOTION * max(size)), 1) ** 2
        self._steadied = self._steadied + share * moved
        entry, seen = self.entry, tuple((x, y) for x, y in (self._steadied * size).round(2).tolist())
        outline = corners_of(
            [round(value, 2) for value in np.multiply(self._window, entry.size * 2).tolist()]
        )
        box, query_box = entry.box or box_around(outline, entry.size), box_around(seen, size)
        return Track(
            key=entry.key,
            score=self.score,
            box=box,
            metadata=entry.metadata,
            size=entry.size,
            query_box=query_box,
            verified=True,
            outline=outline,
            query_outline=seen,
            confidence=self.belief.confidence,
            track_id=self.track_id,
        )


def _object_in(snapshot: Snapshot, sighting: Sighting) -> Window:
    """Return the window of the stored image that is the object: a user's box, or what the alignment says."""
    entry = sighting.entry
    box, described = entry.box, sighting.verdict.stored.window
    if box is None:
        regions = snapshot.regions([sighting.image_id])[0]["box"]
        outline, _ = outlines(sighting.verdict, regions, (entry.size, (1, 1)), (False, False))
        box = box_around(outline, entry.size)
    return box_of_window(window_of(window_of(box, (0, 0, *entry.size)), described), described)
