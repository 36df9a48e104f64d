"""Direct alignment: refining a homography on the pixels, to a small part of one.

A pose is a homography from the unit square, which stands for a reference picture, to fractions of a frame.
"""

import math
from dataclasses import replace

import numpy as np

from attnindex.geometry.homography import UNIT_CORNERS, project, scaling
from attnindex.geometry.warping import ImagePyramid
from attnindex.matching.change import SAME
from attnindex.matching.correlation import CELL_SIDE, MOTIONS, ecc_step
from attnindex.matching.overlay import MIN_CELLS, resized
from attnindex.matching.verdict import Verdict

# Holds back each of the `MOTIONS` where the cells say little. Things move more than they shear or tilt.
DAMPING = np.diag([1, 1, 4, 4, 30, 30, 100, 100.0])
MAX_STEPS = 4  # The Gauss-Newton steps at each size, when a verdict's pose is refined.
MIN_STEP = 0.05  # A step of fewer pixels ends those.
MAX_CORRECTION = 0.15  # A corner that moves by more than this share of the picture has diverged.


class Aligner:
    """Lays a frame on float32 `references` of one shape. `weights` says how much each cell counts."""

    def __init__(self, references: np.ndarray, weights: np.ndarray) -> None:
        self.shape, self.references = references.shape[1:], references
        self._weights = (weights / weights.mean()).astype(np.float32)
        self._found = np.empty((len(references), 2, *weights.shape), np.float32)
        self._unit = math.sqrt(references[0].size) / 2
        extent = np.divide(self.shape[::-1], self._unit)
        self._centred = scaling(extent, -extent / 2)  # From the unit square to the units of `MOTIONS`.
        self._uncentred = np.linalg.inv(self._centred)

    def align(self, frame: ImagePyramid, pose: np.ndarray, steps: int, min_step: float) -> np.ndarray:
        """Improve a pose by Gauss-Newton steps, until one is of fewer pixels than `min_step`."""
        for _ in range(steps):
            normal = self._compare(frame, pose)
            step = np.linalg.solve(normal[:, :8] + DAMPING, normal[:, 8])
            pose = pose + pose @ self._uncentred @ (MOTIONS.T @ step).T @ self._centred
            if abs(step).max() * self._unit < min_step:
                break
        return pose / (pose[2] @ (0.5, 0.5, 1))

    def _compare(self, frame: ImagePyramid, pose: np.ndarray) -> np.ndarray:
        self._view = frame.view(pose, self.shape, 1)
        planes = self._found.reshape(-1, *self._weights.shape)
        return ecc_step(self._view, self.references, self._weights, planes)


def refined(verdict: Verdict) -> Verdict:
    """Refine a verified verdict's homography, on the cells in which both pictures are the same."""
    laid, change, grey = verdict.overlay, verdict.change, verdict.query.grey
    if not verdict.verified or laid is None or change is None or grey is None:
        return verdict
    frame, pose, weights = ImagePyramid(np.ascontiguousarray(grey)), verdict.pose, change[SAME] + 1e-3
    for factor in 2, 1:
        rows, columns = (max(length // factor, MIN_CELLS) for length in weights.shape)
        reference = resized(laid.stored, (rows * CELL_SIDE, columns * CELL_SIDE))
        pose = Aligner(reference[None], resized(weights, (rows, columns))).align(
            frame, pose, MAX_STEPS, MIN_STEP
        )
    moved = project(np.linalg.inv(verdict.pose) @ pose, UNIT_CORNERS) - UNIT_CORNERS
    if not abs(moved).max() < MAX_CORRECTION:
        return verdict
    homography = scaling(verdict.query.size) @ pose @ scaling(np.divide(1, verdict.stored.size))
    return replace(verdict, homography=homography)
