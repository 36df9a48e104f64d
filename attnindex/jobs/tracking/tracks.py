"""One appearance of a stored object: where it is, and how the verdicts of several frames add up."""

import numpy as np

from attnindex.images.windows import Window, cells_of, window_of
from attnindex.jobs.tracking.following import CORNERS, Follower, Halvings, project, scaling
from attnindex.jobs.tracking.looks import Sighting
from attnindex.matching.outlines import box_around, outlines
from attnindex.matching.verdict import SURE, confidence_of
from attnindex.results import Track, corners_of
from attnindex.store import Entry, Snapshot
from attnindex.vision.keypoints.detail import decode_detail

# An appearance becomes sure when the mean log-odds of at least two looks say so. Frames in a row are much
# alike, so their sum would claim too much.
LEAST_LOOKS, MOST_LOOKS = 2, 3
WORST, BEST, UNALIGNED = -6.0, 4.0, -3.0  # One look's log-odds count between the first two.
NO_CHANCE = 2.0  # With this much `geometry`, low log-odds say that it differs, and not that the view is poor.
DOUBTED = -2.0  # A sure appearance is given up when the running mean of its looks falls to this.
# A thing that turns, or reflects, comes to differ from its stored picture. So once it has been verified in
# `PROVEN` looks, differences count only for `WARY` frames after this share of it has changed in one frame.
PROVEN, WARY, SUDDEN = 4, 8, 0.1
UNCHANGED = 0.85  # With this much agreement, what comes out from a cover is what went under it.

COAST = 2  # Frames for which an object that is lost keeps its last outline. A frame may be blurred.
COVERED = 45  # Frames for which it keeps its id.
STALE, PATIENCE = (
    30,
    90,
)  # Frames with no telling look, until it gets its own; and until it is no longer sure,
RECOGNISABLE = 0.3  # unless this share of it still agrees with the stored picture.
BETTER = 0.05  # A look's pose replaces the followed one if this much more of the stored picture then agrees.
SAME_OUTLINE = 0.2  # Of its size. Two outlines whose corners are on average nearer than this are one.
LARGER = 1.25  # A look's outline replaces the first if it is this much larger, as when more comes into view.


class Appearance:
    """A stored image that has been sighted in a `frame` of `size`, and is followed from there.

    Attributes
    ----------
    sure
        Whether it is reported.
    track_id, score
        None until the tracker gives them, when it is first sure.
    lost
        The frames since it was last found.
    """

    def __init__(self, snapshot: Snapshot, sighting: Sighting, frame: Halvings) -> None:
        self.image_id, self.entry = sighting.image_id, snapshot.entry(sighting.image_id)
        self.track_id: int | None = None
        self.score, self.confidence, self.sure, self.lost = 0.0, 0.0, False, 0
        self._looks: list[float] = []  # Their log-odds, while it is not sure.
        self._belief, self._proofs = 0.0, 0
        self._unjudged = self._unverified = (
            0  # Frames since the last telling look, and the last verdict of sure.
        )
        self._steady = WARY  # Frames since it last changed suddenly.
        self._take(snapshot, sighting, frame, _object_in(snapshot, self.entry, sighting))

    def _take(self, snapshot: Snapshot, sighting: Sighting, frame: Halvings, window: Window) -> None:
        """Follow this `window` of the stored image from now on."""
        stored, self._window = sighting.verdict.stored, window
        pose, part = sighting.homography @ _square_to(window), window_of(window, stored.window)
        aspect = (window[2] - window[0]) * self.entry.size[0] / ((window[3] - window[1]) * self.entry.size[1])
        attention = stored.attention[cells_of(part, stored.attention.shape)]
        if detail := snapshot.detail_or_preview(self.image_id):
            grey = decode_detail(detail).clip(0, 255).astype(np.uint8)
            self.follower = Follower(Halvings(grey), _square_to(part), aspect, attention)
        else:  # An image of format 2 with no preview has no picture, so this view stands in for it.
            self.follower = Follower(frame, pose, aspect, attention)
        self.follower.start(frame, pose)

    @property
    def corners(self) -> np.ndarray:
        """In fractions of the frame."""
        return project(self.follower.pose, CORNERS)

    @property
    def bounds(self) -> Window:
        """The window around its part of the frame."""
        corners = self.corners.clip(0, 1)
        x0, y0, x1, y1 = np.append(corners.min(axis=0), corners.max(axis=0)).tolist()
        return x0, y0, x1, y1

    @property
    def mirrored(self) -> bool:
        return bool(np.linalg.det(self.follower.pose) < 0)

    def holds(self, point: np.ndarray) -> bool:
        """Whether a point of the frame lies on it."""
        u, v, depth = np.linalg.solve(self.follower.pose, [*point, 1]).tolist()
        return 0 < u < depth and 0 < v < depth

    def is_on(self, other: "Appearance") -> bool:
        """Whether both have nearly one outline."""
        size = np.ptp(self.corners, axis=0)
        return bool((abs(self.corners - other.corners).mean(axis=0) < SAME_OUTLINE * size).all())

    @property
    def needs_look(self) -> bool:
        """Whether it should be judged in this frame."""
        if self.lost or not self.sure:
            return not self.lost and len(self._looks) < MOST_LOOKS
        return self._steady == 0 or self._belief < 0 or self._unjudged >= STALE

    @property
    def is_over(self) -> bool:
        """Whether it is forgotten: it has been gone for too long, or has had its looks and is not sure."""
        if self.track_id is not None:
            return self.lost > COVERED or (not self.sure and self._unverified > COVERED)
        return self.lost > 0 or len(self._looks) >= MOST_LOOKS or self._belief < DOUBTED

    def follow(self, frame: Halvings) -> None:
        before = self.follower.agreement.memory
        self.lost = 0 if self.follower.follow(frame) else self.lost + 1
        self._steady = (
            0 if self.lost or before - self.follower.agreement.memory > SUDDEN else self._steady + 1
        )
        self._unjudged, self._unverified = self._unjudged + 1, self._unverified + 1
        unrecognised = self._unverified > PATIENCE and self.follower.agreement.stored < RECOGNISABLE
        if self.lost > COAST:
            self.hide()
        elif self.sure and unrecognised:
            self.disprove()

    def hide(self) -> None:
        """Report it no more until it is found and judged again."""
        if self.sure:
            self.sure, self._unverified = False, 0
        self._looks = []

    def disprove(self) -> None:
        """Report it no more until it is verified again."""
        self.hide()
        self._proofs = 0

    def judge(self, snapshot: Snapshot, sighting: Sighting | None, frame: Halvings, *, close: bool) -> None:
        """Count a look, which gave this alignment at its place, or none. A `close` one was made for it."""
        verdict = sighting.verdict if sighting else None
        odds = min(max(verdict.log_odds, WORST), BEST) if verdict else UNALIGNED
        wary = self._proofs < PROVEN or self._steady < WARY or not self.sure
        telling = verdict is not None and (odds > 0 or (wary and verdict.geometry > NO_CHANCE))
        self._unjudged *= not (telling or close)
        if sighting and sighting.verdict.verified:
            self._anchor(snapshot, sighting, frame)
        if self.sure:
            self._belief = (self._belief + odds) / 2 if telling else max(self._belief, 0)
            if self._belief <= DOUBTED:
                self.disprove()
        elif self.track_id is not None:  # It was sure before, so one look is enough.
            self._looks.append(odds)
            unchanged = (
                self._proofs >= PROVEN
                and self.follower.agreement.memory >= UNCHANGED
                and not (telling and odds < 0)
            )
            if unchanged or (verdict and verdict.verified):
                self.sure, self._belief = True, max(odds, 0)
        elif telling or close or not self._looks:
            self._looks.append(odds)
            self._belief = float(np.mean(self._looks))
            self.sure = (
                len(self._looks) >= LEAST_LOOKS and confidence_of(self._belief) >= SURE and bool(verdict)
            )

    def _anchor(self, snapshot: Snapshot, sighting: Sighting, frame: Halvings) -> None:
        """Take from a verified sighting how the object looks now, and where it is if that is better."""
        window, follower = _object_in(snapshot, self.entry, sighting), self.follower
        pose = sighting.homography @ _square_to(self._window)
        if _area(window) > LARGER * _area(self._window) or self.lost > COAST:
            self._take(snapshot, sighting, frame, window)
        elif self.lost or follower.fit_of(frame, pose) > follower.fit_of(frame, follower.pose) + BETTER:
            follower.start(frame, pose)
        else:
            follower.renew(frame)
        self.lost, self._unverified, self._proofs = 0, 0, self._proofs + 1
        self.confidence = sighting.verdict.confidence

    def track(self, size: tuple[int, int]) -> Track:
        """Return what the user is told of it, in a frame of this `size`."""
        assert self.track_id is not None
        entry, seen = self.entry, tuple((x, y) for x, y in (self.corners * size).round(1).tolist())
        outline = corners_of(
            [round(value, 1) for value in np.multiply(self._window, entry.size * 2).tolist()]
        )
        box, query_box = entry.box or box_around(outline, entry.size), box_around(seen, size)
        found = entry.key, self.score, box, entry.metadata, entry.size, query_box
        return Track(*found, True, outline, seen, self.confidence, track_id=self.track_id)


def _object_in(snapshot: Snapshot, entry: Entry, sighting: Sighting) -> Window:
    """Return the window of the stored image that is the object: a user's box, or what the alignment says."""
    if entry.box:
        return window_of(entry.box, (0, 0, *entry.size))
    regions = snapshot.regions([sighting.image_id])[0]["box"]
    outline, _ = outlines(sighting.verdict, regions, (entry.size, (1, 1)), (False, False))
    return window_of(box_around(outline, entry.size), (0, 0, *entry.size))


def _square_to(window: Window) -> np.ndarray:
    return scaling(np.subtract(window[2:], window[:2]), window[:2])


def _area(window: Window) -> float:
    return (window[2] - window[0]) * (window[3] - window[1])
