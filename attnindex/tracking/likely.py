"""Following a thing that is known only by its look, as one with no print is."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from attnindex.geometry.homography import UNIT_CORNERS, project, square_to
from attnindex.geometry.warping import ImagePyramid
from attnindex.geometry.windows import Window, fraction_inside, pixels_of, window_around, window_of
from attnindex.results import Hit, Track
from attnindex.search.identification import MIN_LIKELY_CHANCE
from attnindex.store import Entry
from attnindex.tracking.belief import MIN_SEARCHES
from attnindex.tracking.pose_tracking import PoseTracker
from attnindex.tracking.tracks import MAX_COASTING_FRAMES, MAX_OCCLUDED_FRAMES, MIN_SUDDEN_CHANGE

MIN_KEPT_CHANCE = 0.35  # A thing stays reported while the running mean of its chances is at least this.
MIN_BOX_OVERLAP = 0.5  # A search's box replaces the followed one unless each has this share inside the other.
_EVEN_ATTENTION = np.full((2, 2), 255, np.uint8)


class LikelyAppearance:
    """A `thing` that `identify` has found likely in a `frame` of `size`, and that is followed from there.

    Attributes
    ----------
    entry
        The thing's image that matched when it was last likely.
    track_id
        The tracker gives it when it is first reported.
    reported, lost
        Whether it is reported; and the frames since it was last found.
    """

    def __init__(
        self,
        thing: Hashable,
        entry: Entry,
        hit: Hit,
        chance: float,
        frame: ImagePyramid,
        size: tuple[int, int],
    ) -> None:
        self.thing, self.entry, self._hit = thing, entry, hit
        self.track_id: int | None = None
        self.reported, self.lost = False, 0
        self._mean_chance, self._searches, self._changed, self._unreported = chance, 1, False, 0
        self._start(window_of(hit.query_box, (0, 0, *size)), frame)

    def _start(self, window: Window, frame: ImagePyramid) -> None:
        pose = square_to(window)
        aspect = pose[0, 0] * frame.size[0] / (pose[1, 1] * frame.size[1])
        self._pose_tracker, self.lost = PoseTracker(frame, pose, aspect, _EVEN_ATTENTION), 0
        self._pose_tracker.start(frame, pose)

    @property
    def bounds(self) -> Window:
        """The window around its part of the frame."""
        return window_around(project(self._pose_tracker.pose, UNIT_CORNERS))

    @property
    def needs_search(self) -> bool:
        return self._searches < MIN_SEARCHES or self._changed

    @property
    def is_over(self) -> bool:
        """Whether it has been unreported for too long to be kept."""
        return self._unreported > (MIN_SEARCHES if self.track_id is None else MAX_OCCLUDED_FRAMES)

    def follow(self, frame: ImagePyramid) -> None:
        before = self._pose_tracker.agreement.template
        self.lost = 0 if self._pose_tracker.follow(frame) else self.lost + 1
        self.reported &= self.lost <= MAX_COASTING_FRAMES
        self._unreported = 0 if self.reported else self._unreported + 1
        sudden = self.lost > 0 or before - self._pose_tracker.agreement.template > MIN_SUDDEN_CHANGE
        self._changed |= sudden and self.reported

    def count(self, chance: float) -> None:
        """Count a search that gave its thing this chance."""
        self._searches += 1
        self._mean_chance = (self._mean_chance + chance) / 2
        if self.reported:
            self.reported = self._mean_chance >= MIN_KEPT_CHANCE
        else:  # What comes out from a cover needs one search, and a new thing needs two in a row.
            self.reported = chance >= MIN_LIKELY_CHANCE and not self.lost
            self._mean_chance = chance
        self._changed = self.reported and chance < MIN_KEPT_CHANCE

    def anchor(self, entry: Entry, hit: Hit, frame: ImagePyramid, size: tuple[int, int]) -> None:
        """Take from a likely hit how the thing looks now, and where it is if that is elsewhere."""
        self.entry, self._hit, window = entry, hit, window_of(hit.query_box, (0, 0, *size))
        overlap = min(fraction_inside(window, self.bounds), fraction_inside(self.bounds, window))
        if self.lost or overlap < MIN_BOX_OVERLAP:
            self._start(window, frame)
        else:
            self._pose_tracker.renew(frame)

    def track(self, size: tuple[int, int]) -> Track:
        """Return what the user is told of it, in a frame of this `size`."""
        assert self.track_id is not None
        hit = replace(self._hit, metadata=self.entry.metadata, query_box=pixels_of(self.bounds, size))
        hit = replace(hit, verified=False, outline=None, query_outline=None, confidence=self._mean_chance)
        return Track(**vars(hit), track_id=self.track_id)
