"""Scoring and refining poses. A pose places the example in the scene, as a row of x, y, zoom and angle."""

import math
from collections.abc import Callable

import numpy as np

from attnindex.papers.ozyer.locating.sampler import PatchSampler
from attnindex.papers.ozyer.locating.template import Template, ellipse_patch
from attnindex.vision.descriptors.appearance import describe_patches
from attnindex.vision.descriptors.parts import PARTS, TYPICAL
from attnindex.vision.descriptors.patches import PATCH_SIDE
from attnindex.vision.vectors import l2_normalise

# These weights of the normalised cross-correlation and the descriptor's parts were tuned on labelled boxes.
CORRELATION_WEIGHT = 0.35
PART_WEIGHTS = {"colour": 0.15, "grid": 0.22, "rings": 0.08, "texture": 0.15, "tint": 0.05}

# Refinement starts with these steps: in x and y as shares of the object's size, in the log of the zoom, and
# in radians. Each is a third of the coarse search's step.
INITIAL_STEPS = (0.04, 0.04, 0.08, 0.09)
REFINEMENT_ROUNDS = 3  # A step that does not help is halved for the next round.


class PoseScorer:
    """Scores poses in a scene by how much they look like the example."""

    def __init__(self, example: PatchSampler, template: Template, scene: PatchSampler) -> None:
        self._size, self._template, self._scene = np.array(example.size), template, scene
        self._example_parts = self._describe(example, np.array([[*self._size / 2, 1, 0]]))

    def scores(self, poses: np.ndarray) -> np.ndarray:
        """Return a score in 0..1 for each pose."""
        correlations = np.array([self._template.correlation(self._scene, *pose) for pose in poses])
        total = CORRELATION_WEIGHT * correlations
        for name, vectors in self._describe(self._scene, poses).items():
            total += PART_WEIGHTS[name] * (vectors * self._example_parts[name]).sum(axis=1)
        return ((1 + total) / 2).clip(0, 1)

    def refine(self, pose: np.ndarray, allowed: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Return the `allowed` pose near this one with the highest correlation, by coordinate descent."""
        size = math.sqrt(self._size.prod()) * pose[2]
        steps = np.diag(np.multiply(INITIAL_STEPS, (size, size, pose[2], 1)))
        best = self._template.correlation(self._scene, *pose)
        for _ in range(REFINEMENT_ROUNDS):
            for step in steps:
                trials = np.array([pose + step, pose - step])
                found = [(self._template.correlation(self._scene, *p), p) for p in trials[allowed(trials)]]
                value, better = max(found, key=lambda pair: pair[0], default=(best, pose))
                if value > best:
                    best, pose = value, better
                else:
                    step /= 2
        return pose

    def boxes(self, poses: np.ndarray) -> np.ndarray:
        """Return the upright bounding box of the ellipse at each pose, in whole pixels inside the scene."""
        (width, height), cos, sin = self._size, np.cos(poses[:, 3]), np.sin(poses[:, 3])
        sides = np.column_stack([np.hypot(width * cos, height * sin), np.hypot(width * sin, height * cos)])
        half_sides = np.maximum(sides * poses[:, 2:3] / 2, 1)
        corners = np.hstack([poses[:, :2] - half_sides, poses[:, :2] + half_sides])
        return corners.round().clip(0, self._scene.size * 2).astype(int)

    def _describe(self, picture: PatchSampler, poses: np.ndarray) -> dict[str, np.ndarray]:
        """Return each part of the default descriptor at these poses, centred and L2-normalised."""
        shape = PATCH_SIDE, PATCH_SIDE
        patches = np.array(
            [picture.sample(x, y, self._size * zoom, shape, angle) for x, y, zoom, angle in poses]
        )
        weights = np.tile(ellipse_patch(PATCH_SIDE), (len(poses), 1, 1))
        described = describe_patches(
            patches,
            weights,
            colour_weights=weights**2,
            gains=np.ones(3, np.float32),
            aspects=[1] * len(poses),
        )
        parts = np.split(described - TYPICAL, np.cumsum(list(PARTS.values())), axis=1)
        return {name: l2_normalise(part) for name, part in zip(PART_WEIGHTS, parts, strict=False)}
