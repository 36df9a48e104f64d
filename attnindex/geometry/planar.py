"""The geometry of a flat object, from its four corners: their homography, and its pose before a camera."""

import numpy as np
from numpy.typing import ArrayLike

from attnindex.geometry.homography import project

POSE_STEPS = 20  # Gauss-Newton steps on the reprojection error. A distant object needs the most.
_GENERATORS = np.cross(np.eye(3)[:, None], np.eye(3)).transpose(0, 2, 1)  # Small rotations about each axis.


def homography_between(source: ArrayLike, target: ArrayLike) -> np.ndarray:
    """Return the homography that takes four points to four others, with a depth of 1 at their centre."""
    source, target = np.asarray(source, float), np.asarray(target, float)
    homography = _from_basis(target) @ np.linalg.inv(_from_basis(source))
    return np.asarray(homography / (homography[2] @ (*source.mean(axis=0), 1)))


def planar_pose(points: np.ndarray, pixels: np.ndarray, camera: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rotation and translation that take four centred `points` of z = 0 to their `pixels`.

    The homography's decomposition, from Zhang, "A Flexible New Technique for Camera Calibration", is refined
    on the reprojection error.
    """
    rays, unit = project(np.linalg.inv(camera), pixels), abs(points).max()
    columns = homography_between(points / unit, rays)
    left, lengths, right = np.linalg.svd(columns[:, :2], full_matrices=False)
    across, down = (left @ right).T
    rotation = np.column_stack([across, down, np.cross(across, down)])
    translation = columns[:, 2] / lengths.mean()
    for _ in range(POSE_STEPS):
        turned = points / unit @ rotation[:, :2].T
        placed = turned + translation
        seen = placed[:, :2] / placed[:, 2:]
        # How each corner moves in space, and then in the picture, for each of the six changes of pose.
        moves = np.concatenate([_GENERATORS @ turned.T, np.eye(3)[..., None].repeat(4, 2)]).transpose(2, 1, 0)
        jacobian = (moves[:, :2] - seen[..., None] * moves[:, 2:]) / placed[:, 2:, None]
        step = np.linalg.lstsq(jacobian.reshape(8, 6), (rays - seen).ravel())[0]
        left, _, right = np.linalg.svd((np.eye(3) + np.tensordot(step[:3], _GENERATORS, 1)) @ rotation)
        rotation, translation = left @ right, translation + step[3:]
    return rotation, translation * unit


def _from_basis(points: np.ndarray) -> np.ndarray:
    """Return the homography that takes the projective basis to four points."""
    columns = np.vstack([points.T, np.ones(4)])
    return np.asarray(columns[:, :3] * np.linalg.solve(columns[:, :3], columns[:, 3]))
