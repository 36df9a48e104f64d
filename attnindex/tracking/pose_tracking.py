"""Direct tracking of one object's pose from frame to frame, by Lucas-Kanade alignment of its pixels.

A pose is a homography from the unit square, which stands for the object, to fractions of a picture. Each
frame is aligned with two references at once. The stored picture keeps the pose from drifting. The adaptive
template, which is the object as the camera last saw it, carries it through changes of light, blur and angle.
"""

import math
from typing import NamedTuple

import numpy as np

from attnindex.geometry.frozen.maps import average_map
from attnindex.geometry.homography import MIN_PROJECTIVE_DEPTH, UNIT_CORNERS, depths, project, scaling
from attnindex.geometry.warping import OUTSIDE, ImagePyramid
from attnindex.matching.correlation import CELL_SIDE, CONTRAST, CORRELATION, best_shift
from attnindex.matching.refinement import Aligner

COARSE_CELLS = 12  # The coarsest level has about this many cells. Each of the other two is twice as wide.
MIN_SIDE_CELLS = 2  # The coarsest level has at least this many cells along a side,
MAX_SIDE_CELLS = 8  # and at most this many.
MAX_STEPS = 5, 3, 2  # The Gauss-Newton steps at each level.
MIN_STEP = 0.15  # A step of fewer pixels ends the iteration.
SEARCH_RADIUS = 12  # A lost object is looked for within this many coarse pixels, about 0.4 of its size.
AGREEMENT_RAMP = 0.4, 0.7  # Over these correlations a cell goes from differing to agreeing.
MIN_UPDATE_CORRELATION = 0.7  # A cell that correlates less, as under a hand, does not update the template.
MIN_REPLACING_DROP = 0.4  # A cell whose correlation with the template falls this much in a frame is replaced.
MIN_EASY_AGREEMENT = 0.7  # With a smaller share of agreeing cells, the surroundings are searched too.
MIN_AGREEMENT = 0.4  # With a smaller share, the object is lost.
MIN_VISIBLE_SHARE = 0.2  # This share of the object must be in the frame.
MAX_FORESHORTENING = 6.0  # No side of the object is shortened this many times more than another.
MAX_GROWTH = 1.6  # No side grows or shrinks by this factor in one frame.

# The references.
_STORED = 0
_TEMPLATE = 1

# The levels.
_COARSE = 0
_MIDDLE = 1  # Agreement is judged at this level, which a little blur spares.
_FINE = 2


class Agreement(NamedTuple):
    """The shares of the object's cells in the frame that agree with each reference; and the share in it."""

    stored: float
    template: float
    seen: float

    @property
    def best(self) -> float:
        return max(self.stored, self.template) * (self.seen >= MIN_VISIBLE_SHARE)


class _Level(Aligner):
    """The references at one level of the pyramid."""

    def __init__(self, stored: np.ndarray, attention: np.ndarray) -> None:
        rows, columns = stored.shape[0] // CELL_SIDE, stored.shape[1] // CELL_SIDE
        down, across = (np.sin((np.arange(count) + 0.5) * (np.pi / count)) for count in (rows, columns))
        # The corners of a box, and what drew no attention in it, may be background.
        weights = np.sqrt(np.outer(down, across) * (average_map(attention, (columns, rows)) / 255 + 0.1))
        super().__init__(np.stack([stored, stored]), weights)

    def agreement(self, frame: ImagePyramid, pose: np.ndarray) -> Agreement:
        self._compare(frame, pose)
        counts = self._found[:, CONTRAST] * self._weights
        agreeing = (np.interp(self._found[:, CORRELATION], AGREEMENT_RAMP, (0, 1)) * counts).sum(axis=(1, 2))
        stored, template = (agreeing / (counts.sum(axis=(1, 2)) + 0.5)).tolist()
        return Agreement(stored, template, float(np.mean(self._view != OUTSIDE)))

    def update_template(self, frame: ImagePyramid, pose: np.ndarray, *, wholly: bool) -> None:
        """Renew the template by the frame: all that is in it, or the cells that still agree."""
        self._compare(frame, pose)
        view, template = self._view[1:-1, 1:-1], self.references[_TEMPLATE]
        if wholly:
            template[:] = np.where(view == OUTSIDE, self.references[_STORED], view)
        else:
            renewed = (
                (self._found[_TEMPLATE, CORRELATION] > MIN_UPDATE_CORRELATION)
                .repeat(CELL_SIDE, 0)
                .repeat(CELL_SIDE, 1)
            )
            template += (view - template) * renewed * np.float32(0.5)

    @property
    def template_correlations(self) -> np.ndarray:
        """Each cell's correlation with the template when they were last compared, or NaN if it is plain."""
        correlation, contrast = self._found[_TEMPLATE]
        return np.where(contrast > 0.5, correlation, np.nan)

    def shifted(self, frame: ImagePyramid, pose: np.ndarray) -> np.ndarray:
        """Return the pose moved to where the template fits best."""
        x, y = best_shift(frame.view(pose, self.shape, SEARCH_RADIUS), self.references[_TEMPLATE])
        return pose @ scaling((1, 1), (x / self.shape[1], y / self.shape[0]))


class PoseTracker:
    """Follows the object that has `stored_pose` in the `stored` picture, and whose width is `aspect` heights.

    `attention` is a uint8 map over the object.

    Attributes
    ----------
    pose, agreement
        Where it was last found, and how well.
    replaced_cells
        The number of cells that then ceased to agree with the template.
    """

    def __init__(
        self, stored: ImagePyramid, stored_pose: np.ndarray, aspect: float, attention: np.ndarray
    ) -> None:
        sides = np.sqrt([COARSE_CELLS / aspect, COARSE_CELLS * aspect])
        rows, columns = sides.round().clip(MIN_SIDE_CELLS, MAX_SIDE_CELLS).astype(int).tolist()
        shapes = [
            (rows * CELL_SIDE << size, columns * CELL_SIDE << size) for size in (_COARSE, _MIDDLE, _FINE)
        ]
        self._levels = [_Level(stored.view(stored_pose, shape), attention) for shape in shapes]
        self._aspect = aspect
        self.pose = self._before = np.eye(3)
        self.agreement, self.replaced_cells = Agreement(0, 0, 0), 0

    def start(self, frame: ImagePyramid, pose: np.ndarray) -> None:
        """Take the object to be at `pose`, and to look as it does there."""
        self.pose = self._before = pose / (pose[2] @ (0.5, 0.5, 1))
        self.renew(frame)

    def renew(self, frame: ImagePyramid) -> None:
        """Take all that the frame shows at the pose for the object."""
        for size in self._levels:
            size.update_template(frame, self.pose, wholly=True)
        self.agreement = self._levels[_MIDDLE].agreement(frame, self.pose)

    def fit_of(self, frame: ImagePyramid, pose: np.ndarray) -> float:
        """Return how well the frame agrees with the stored picture at any pose."""
        return self._levels[_MIDDLE].agreement(frame, pose).stored

    def follow(self, frame: ImagePyramid) -> bool:
        """Move on to the next frame, and return whether the object is there. If not, the pose stays."""
        moved = project(self.pose, UNIT_CORNERS).mean(axis=0) - project(self._before, UNIT_CORNERS).mean(
            axis=0
        )
        expected, self._before = scaling((1, 1), moved) @ self.pose, self.pose
        pose, agreement = self._converged(frame, expected)
        if agreement.best < MIN_EASY_AGREEMENT:
            other = self._converged(frame, self._levels[_COARSE].shifted(frame, self.pose))
            pose, agreement = max((pose, agreement), other, key=lambda found: found[1].best)
        if agreement.best < MIN_AGREEMENT:
            return False
        fine, before = self._levels[_FINE], self._levels[_FINE].template_correlations
        self.pose, self.agreement = fine.align(frame, pose, MAX_STEPS[_FINE], MIN_STEP), agreement
        for size in self._levels:
            size.update_template(frame, self.pose, wholly=False)
        self.replaced_cells = int((before - fine.template_correlations > MIN_REPLACING_DROP).sum())
        return True

    def _converged(self, frame: ImagePyramid, pose: np.ndarray) -> tuple[np.ndarray, Agreement]:
        for size in _COARSE, _MIDDLE:
            pose = self._levels[size].align(frame, pose, MAX_STEPS[size], MIN_STEP)
        possible = self._is_possible(frame, pose)
        return pose, self._levels[_MIDDLE].agreement(frame, pose) if possible else Agreement(0, 0, 0)

    def _is_possible(self, frame: ImagePyramid, pose: np.ndarray) -> bool:
        """Whether a rigid thing could have come to this pose from the last."""
        corners = np.array([project(each, UNIT_CORNERS) for each in (pose, self.pose)]) * frame.size
        now, before = (
            np.linalg.norm(corners - corners[:, [1, 2, 3, 0]], axis=2) / ([self._aspect, 1] * 2) + 1e-9
        )
        in_front = depths(pose, UNIT_CORNERS).min() > MIN_PROJECTIVE_DEPTH
        return (
            in_front
            and now.max() < MAX_FORESHORTENING * now.min()
            and abs(np.log(now / before)).max() < math.log(MAX_GROWTH)
        )
