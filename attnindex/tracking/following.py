"""Following one object's pose from frame to frame, by its pixels alone.

A pose is a homography from the unit square, which stands for the object, to fractions of a picture. Each
frame is laid on two references at once. The stored picture keeps the pose from drifting. The memory, which is
the object as the camera last saw it, carries it through light, blur and turns that the stored one lacks.
"""

import math
from typing import NamedTuple

import numpy as np

from attnindex.geometry.frozen.maps import average_map
from attnindex.geometry.homography import MIN_PROJECTIVE_DEPTH, depths, project, scaling
from attnindex.geometry.warping import OUTSIDE, ImagePyramid
from attnindex.tracking.cells import CELL, CONTRAST, CORRELATION, MOTIONS, best_shift, compare

COARSE_CELLS = 12  # The coarsest view has about so many. Each of the other two is twice as wide as the last.
LEAST_CELLS, MOST_CELLS = 2, 8  # Along one of its sides.
STEPS, SETTLED = (5, 3, 2), 0.15  # The most steps at each size; and a step, in pixels, that is the last.
# Holds back each of the `MOTIONS` where the cells say little. Things move more than they squeeze or tilt.
DAMPING = np.diag([1, 1, 4, 4, 30, 30, 100, 100.0])
REACH = 12  # Pixels of the coarsest view, or about 0.4 of the object, within which a lost one is looked for.
AGREEING = 0.4, 0.7  # Over these correlations a cell goes from differing to agreeing.
REMEMBERED = 0.7  # A cell that correlates so well renews the memory. One that a hand has covered does not.
EASY, LOST = 0.7, 0.4  # Shares of agreeing cells: with less, the surroundings are searched; and it is gone.
LEAST_SEEN = 0.2  # The share of the object that must be in the frame.
MOST_SQUEEZED, MOST_GROWTH = 6.0, 1.6  # Of the longest side to the shortest; and of a side in one frame.

CORNERS = np.array([[0.0, 0.0], [1, 0], [1, 1], [0, 1]])
_STORED, _MEMORY = range(2)
_COARSE, _MIDDLE, _FINE = range(3)  # Agreement is judged at the middle size, which a little blur spares.


class Agreement(NamedTuple):
    """The shares of the object's cells in the frame that agree with each reference; and the share in it."""

    stored: float
    memory: float
    seen: float

    @property
    def best(self) -> float:
        return max(self.stored, self.memory) * (self.seen >= LEAST_SEEN)


class _Size:
    """The references at one size."""

    def __init__(self, stored: np.ndarray, attention: np.ndarray) -> None:
        self.shape, self.references = stored.shape, np.stack([stored, stored])
        rows, columns = stored.shape[0] // CELL, stored.shape[1] // CELL
        down, across = (np.sin((np.arange(count) + 0.5) * (np.pi / count)) for count in (rows, columns))
        # The corners of a box, and what drew no attention in it, may be background.
        weights = np.sqrt(np.outer(down, across) * (average_map(attention, (columns, rows)) / 255 + 0.1))
        self._weights = (weights / weights.mean()).astype(np.float32)
        self._found = np.empty((2, 2, rows, columns), np.float32)
        self._unit = math.sqrt(stored.size) / 2
        extent = np.divide(self.shape[::-1], self._unit)
        self._centred = scaling(extent, -extent / 2)  # From the unit square to the units of `MOTIONS`.
        self._uncentred = np.linalg.inv(self._centred)

    def align(self, frame: ImagePyramid, pose: np.ndarray, steps: int) -> np.ndarray:
        """Improve a pose by Gauss-Newton steps."""
        for _ in range(steps):
            normal = self._compare(frame, pose)
            step = np.linalg.solve(normal[:, :8] + DAMPING, normal[:, 8])
            pose = pose + pose @ self._uncentred @ (MOTIONS.T @ step).T @ self._centred
            if abs(step).max() * self._unit < SETTLED:
                break
        return pose / (pose[2] @ (0.5, 0.5, 1))

    def agreement(self, frame: ImagePyramid, pose: np.ndarray) -> Agreement:
        self._compare(frame, pose)
        counts = self._found[:, CONTRAST] * self._weights
        agreeing = (np.interp(self._found[:, CORRELATION], AGREEING, (0, 1)) * counts).sum(axis=(1, 2))
        stored, memory = (agreeing / (counts.sum(axis=(1, 2)) + 0.5)).tolist()
        return Agreement(stored, memory, float(np.mean(self._view != OUTSIDE)))

    def remember(self, frame: ImagePyramid, pose: np.ndarray, *, wholly: bool) -> None:
        """Renew the memory by the frame: all that is in it, or the cells that still agree."""
        self._compare(frame, pose)
        view, memory = self._view[1:-1, 1:-1], self.references[_MEMORY]
        if wholly:
            memory[:] = np.where(view == OUTSIDE, self.references[_STORED], view)
        else:
            renewed = (self._found[_MEMORY, CORRELATION] > REMEMBERED).repeat(CELL, 0).repeat(CELL, 1)
            memory += (view - memory) * renewed * np.float32(0.5)

    def shifted(self, frame: ImagePyramid, pose: np.ndarray) -> np.ndarray:
        """Return the pose moved to where the memory fits best."""
        x, y = best_shift(frame.view(pose, self.shape, REACH), self.references[_MEMORY])
        return pose @ scaling((1, 1), (x / self.shape[1], y / self.shape[0]))

    def _compare(self, frame: ImagePyramid, pose: np.ndarray) -> np.ndarray:
        self._view = frame.view(pose, self.shape, 1)
        return compare(
            self._view, self.references, self._weights, self._found.reshape(4, *self._weights.shape)
        )


class Follower:
    """Follows the object that has `stored_pose` in the `stored` picture, and whose width is `aspect` heights.

    `attention` is a uint8 map over the object.

    Attributes
    ----------
    pose, agreement
        Where it was last found, and how well.
    """

    def __init__(
        self, stored: ImagePyramid, stored_pose: np.ndarray, aspect: float, attention: np.ndarray
    ) -> None:
        sides = np.sqrt([COARSE_CELLS / aspect, COARSE_CELLS * aspect])
        rows, columns = sides.round().clip(LEAST_CELLS, MOST_CELLS).astype(int).tolist()
        shapes = [(rows * CELL << size, columns * CELL << size) for size in (_COARSE, _MIDDLE, _FINE)]
        self._sizes = [_Size(stored.view(stored_pose, shape), attention) for shape in shapes]
        self._aspect = aspect
        self.pose = self._before = np.eye(3)
        self.agreement = Agreement(0, 0, 0)

    def start(self, frame: ImagePyramid, pose: np.ndarray) -> None:
        """Take the object to be at `pose`, and to look as it does there."""
        self.pose = self._before = pose / (pose[2] @ (0.5, 0.5, 1))
        self.renew(frame)

    def renew(self, frame: ImagePyramid) -> None:
        """Take all that the frame shows at the pose for the object."""
        for size in self._sizes:
            size.remember(frame, self.pose, wholly=True)
        self.agreement = self._sizes[_MIDDLE].agreement(frame, self.pose)

    def fit_of(self, frame: ImagePyramid, pose: np.ndarray) -> float:
        """Return how well the frame agrees with the stored picture at any pose."""
        return self._sizes[_MIDDLE].agreement(frame, pose).stored

    def follow(self, frame: ImagePyramid) -> bool:
        """Move on to the next frame, and return whether the object is there. If not, the pose stays."""
        moved = project(self.pose, CORNERS).mean(axis=0) - project(self._before, CORNERS).mean(axis=0)
        expected, self._before = scaling((1, 1), moved) @ self.pose, self.pose
        pose, agreement = self._settled(frame, expected)
        if agreement.best < EASY:
            other = self._settled(frame, self._sizes[_COARSE].shifted(frame, self.pose))
            pose, agreement = max((pose, agreement), other, key=lambda found: found[1].best)
        if agreement.best < LOST:
            return False
        self.pose, self.agreement = self._sizes[_FINE].align(frame, pose, STEPS[_FINE]), agreement
        for size in self._sizes:
            size.remember(frame, self.pose, wholly=False)
        return True

    def _settled(self, frame: ImagePyramid, pose: np.ndarray) -> tuple[np.ndarray, Agreement]:
        for size in _COARSE, _MIDDLE:
            pose = self._sizes[size].align(frame, pose, STEPS[size])
        possible = self._is_possible(frame, pose)
        return pose, self._sizes[_MIDDLE].agreement(frame, pose) if possible else Agreement(0, 0, 0)

    def _is_possible(self, frame: ImagePyramid, pose: np.ndarray) -> bool:
        """Whether a rigid thing could have come to this pose from the last."""
        corners = np.array([project(each, CORNERS) for each in (pose, self.pose)]) * frame.size
        now, before = (
            np.linalg.norm(corners - corners[:, [1, 2, 3, 0]], axis=2) / ([self._aspect, 1] * 2) + 1e-9
        )
        in_front = depths(pose, CORNERS).min() > MIN_PROJECTIVE_DEPTH
        return (
            in_front
            and now.max() < MOST_SQUEEZED * now.min()
            and abs(np.log(now / before)).max() < math.log(MOST_GROWTH)
        )
