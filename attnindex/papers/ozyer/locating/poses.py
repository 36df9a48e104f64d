"""Scoring and refining poses. A pose is a row of x, y, zoom and angle: where the example would lie."""

import math
from collections.abc import Callable

import numpy as np

from attnindex.papers.ozyer.locating.pyramid import Pyramid
from attnindex.papers.ozyer.locating.template import Template, oval_of
from attnindex.vision.descriptors.appearance import describe_patches
from attnindex.vision.descriptors.parts import PARTS, TYPICAL
from attnindex.vision.descriptors.patches import PATCH_SIDE
from attnindex.vision.vectors import unit

# How much the pattern's correlation and each descriptor count in a score; found on labelled boxes.
PATTERN_WEIGHT = 0.35
PART_WEIGHTS = {"colour": 0.15, "grid": 0.22, "rings": 0.08, "texture": 0.15, "tint": 0.05}

FIRST_MOVES = (0.04, 0.04, 0.08, 0.09)  # Of the size, the log of the zoom, and radians: a third of the steps.
ROUNDS = 3  # Of moves, which shrink when none helps.


class PoseScorer:
    """Scores poses in a scene by how much they look like the example."""

    def __init__(self, example: Pyramid, template: Template, scene: Pyramid) -> None:
        self._size, self._template, self._scene = np.array(example.size), template, scene
        self._wanted = self._describe(example, np.array([[*self._size / 2, 1, 0]]))

    def scores(self, poses: np.ndarray) -> np.ndarray:
        """Return a score in 0..1 for each pose."""
        total = PATTERN_WEIGHT * np.array([self._template.correlation(self._scene, *pose) for pose in poses])
        for name, vectors in self._describe(self._scene, poses).items():
            total += PART_WEIGHTS[name] * (vectors * self._wanted[name]).sum(axis=1)
        return ((1 + total) / 2).clip(0, 1)

    def refine(self, pose: np.ndarray, allowed: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Return the `allowed` pose near this one at which the pattern agrees best."""
        reach = math.sqrt(self._size.prod()) * pose[2]
        moves = np.diag(np.multiply(FIRST_MOVES, (reach, reach, pose[2], 1)))
        best = self._template.correlation(self._scene, *pose)
        for _ in range(ROUNDS):
            for move in moves:
                tries = np.array([pose + move, pose - move])
                found = [(self._template.correlation(self._scene, *p), p) for p in tries[allowed(tries)]]
                value, better = max(found, key=lambda pair: pair[0], default=(best, pose))
                if value > best:
                    best, pose = value, better
                else:
                    move /= 2
        return pose

    def boxes(self, poses: np.ndarray) -> np.ndarray:
        """Return the upright box, in whole pixels inside the scene, of the oval at each pose."""
        (width, height), cos, sin = self._size, np.cos(poses[:, 3]), np.sin(poses[:, 3])
        sides = np.column_stack([np.hypot(width * cos, height * sin), np.hypot(width * sin, height * cos)])
        reach = np.maximum(sides * poses[:, 2:3] / 2, 1)
        corners = np.hstack([poses[:, :2] - reach, poses[:, :2] + reach])
        return corners.round().clip(0, self._scene.size * 2).astype(int)

    def _describe(self, picture: Pyramid, poses: np.ndarray) -> dict[str, np.ndarray]:
        """Return each part of the default descriptor as unit vectors about its typical value."""
        shape = PATCH_SIDE, PATCH_SIDE
        patches = np.array([picture.view(x, y, self._size * zoom, shape, turn) for x, y, zoom, turn in poses])
        weights = np.tile(oval_of(PATCH_SIDE), (len(poses), 1, 1))
        described = describe_patches(
            patches, weights, weights**2, np.ones(3, np.float32), np.ones(len(poses))
        )
        parts = np.split(described - TYPICAL, np.cumsum(list(PARTS.values())), axis=1)
        return {name: unit(part) for name, part in zip(PART_WEIGHTS, parts, strict=False)}
