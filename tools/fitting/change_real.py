"""Training pairs for the change network from real photos, which teach it what light, wear and depth do.

No cell has changed between two photos of one thing. To half of the pairs a change is added, by replacing a
strip of one photo. Cells have no labels of their own, so those that correlate well count as the same.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import cv2
import numpy as np

from attnindex.matching.change import CHANGED, SAME, network_inputs
from attnindex.matching.evidence import GREY_GAP, cell_moments
from attnindex.matching.overlay import CELL_SIDE
from attnindex.matching.verdict import MIN_GEOMETRY_LOG_ODDS, Judge
from attnindex.vision.keypoints.detail import Detail
from tools.datasets.layouts import log_uniform, pick
from tools.datasets.siblings import Random
from tools.fitting.alignments import RIGHT, fold_of, labelled_alignments, with_detail
from tools.fitting.change_pairs import IGNORED, MIN_CHANGED_LEVELS, MIN_CHANGED_PIXELS, UNCHANGED
from tools.fitting.trials import Trial

TRAINING_FOLDS = 2, 3  # The network never sees the other subjects, so the verdict's fit can learn its errors.
MIN_CORRELATION = 0.6  # A cell is the same if its neighbourhood has this normalised cross-correlation.
MIN_SAME_CELLS = 16  # A pair with fewer is not registered.
FOLDER_POWER = 0.3  # A folder is drawn from by this power of its size, so that no large one dominates.

Stack = (
    np.ndarray
)  # The planes of an overlay as uint8: the stored picture, the query, and 255 where it is seen.


def real_overlays(trials: Iterable[Trial]) -> dict[str, list[Stack]]:
    """Return the overlays of photos of one thing, by the folder that they come from."""
    found = defaultdict(list)
    for trial in trials:
        if fold_of(trial) in TRAINING_FOLDS:
            judge = Judge(trial.query)
            right = [
                each
                for each in labelled_alignments(trial, judge, MIN_GEOMETRY_LOG_ODDS)
                if each.kind == RIGHT
            ]
            for laid in (each.verdict.overlay for each in with_detail(judge, right)):
                seen = 255 * laid.seen.repeat(CELL_SIDE, 0).repeat(CELL_SIDE, 1)
                stack = Detail(np.dstack([laid.stored, laid.query, seen])).levels
                if _same(_inputs(stack)).sum() >= MIN_SAME_CELLS:
                    found[trial.family.split(",")[0]].append(stack)
    return dict(found)


def _cells(values: np.ndarray) -> np.ndarray:
    return cv2.resize(
        values.astype(np.float32), None, fx=1 / CELL_SIDE, fy=1 / CELL_SIDE, interpolation=cv2.INTER_AREA
    )


def _seen(stack: Stack) -> np.ndarray:
    return (_cells(stack[..., 2]) > 200).astype(np.float32)


def _inputs(stack: Stack) -> np.ndarray:
    return network_inputs(stack[..., 0].astype(np.float32), stack[..., 1].astype(np.float32), _seen(stack))


def _same(inputs: np.ndarray) -> np.ndarray:
    stored, query, joint = (cv2.GaussianBlur(plane, (3, 3), 0.7) for plane in cell_moments(inputs)[:GREY_GAP])
    return joint > MIN_CORRELATION * np.sqrt((stored + 0.02) * (query + 0.02))


def _view(stack: Stack, shape: tuple[int, int], random: Random) -> Stack:
    """Return a random part of an overlay, with other tone curves."""
    if stack.shape[0] > stack.shape[1]:
        stack = stack.transpose(1, 0, 2)
    size, extent = np.array(shape[::-1]), np.array(stack.shape[1::-1])
    turned = random.random() < 0.6
    zoom = random.uniform(min(max(size / extent), 0.7), 1.1) if turned else 1
    matrix = cv2.getRotationMatrix2D((extent / 2).tolist(), random.normal(0, 5) * turned, zoom)
    matrix[:, 2] += np.rint(
        (size - extent) / 2 + random.uniform(-0.5, 0.5, 2) * (abs(size - zoom * extent) + CELL_SIDE)
    )
    planes = [
        cv2.warpAffine(
            stack[..., at],
            matrix,
            size,
            flags=cv2.INTER_CUBIC,
            borderMode=cv2.BORDER_REFLECT if at < 2 else cv2.BORDER_CONSTANT,
        )
        for at in range(3)
    ]
    for at in range(2):
        planes[at] = cv2.LUT(
            planes[at], np.uint8(255 * np.linspace(0, 1, 256) ** np.exp(random.normal(0, 0.2)))
        )
    return np.dstack(planes)


def _with_other_strip(stack: Stack, same: np.ndarray, random: Random) -> Stack:
    """Turn over a word-sized strip of one picture, where the two agree. Sometimes that is done to both."""
    height = log_uniform(random, 6, 36)
    extent = np.array([height, height * log_uniform(random, 1, 6)])[:: 1 if random.random() < 0.8 else -1]
    centre = (pick(np.argwhere(same), random) + random.random(2)) * CELL_SIDE
    (top, left), (bottom, right) = np.clip(
        [centre - extent / 2, centre + extent / 2], 0, stack.shape[:2]
    ).astype(int)
    edited, axes = stack.astype(np.float32), pick([(0, 1), (0, 1), (0,), (1,)], random)
    share = (
        cv2.blur(np.ones((bottom - top, right - left), np.float32), (3, 3), borderType=cv2.BORDER_CONSTANT)
        ** 2
    )
    for plane in pick([[0], [0], [1], [1], [0, 1]], random):
        strip = edited[top:bottom, left:right, plane]
        # The strip keeps its own shading, so that no seam gives it away.
        shading = cv2.GaussianBlur(strip, (0, 0), 0.6 * height)
        strip += share * (np.flip(strip - shading, axes) + shading - strip)
    return Detail(edited).levels


def _pair(stack: Stack, random: Random) -> tuple[np.ndarray, np.ndarray]:
    same = _same(_inputs(stack)) & (_seen(stack) > 0)
    classes = np.where(same, SAME, UNCHANGED)
    if same.any() and random.random() < 0.55:
        edited = _with_other_strip(stack, same, random)
        ours, theirs = (cv2.absdiff(stack[..., at], edited[..., at]) for at in range(2))
        if not (ours.any() and theirs.any()):
            touched = _cells(np.maximum(ours, theirs) > 0) > 0
            changed = (
                _cells(np.maximum(ours, theirs) > MIN_CHANGED_LEVELS) * CELL_SIDE**2 >= 2 * MIN_CHANGED_PIXELS
            )
            if not (changed & same).any():
                return _pair(stack, random)
            classes[cv2.dilate(touched.astype(np.uint8), np.ones((3, 3))) > 0] = IGNORED
            classes[changed & same] = CHANGED
        stack = edited
    classes[_seen(stack) == 0] = IGNORED
    return _inputs(stack), classes


def batch(
    overlays: Mapping[str, Sequence[Stack]], shape: tuple[int, int], seed: int, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the network's int8 inputs for `count` pairs, and their cells' classes."""
    random, folders = np.random.default_rng([seed, *shape]), list(overlays.values())
    shares = np.array([len(stacks) ** FOLDER_POWER for stacks in folders])
    chosen = [pick(folders[at], random) for at in random.choice(len(folders), count, p=shares / shares.sum())]
    pairs = [_pair(_view(stack, shape, random), random) for stack in chosen]
    inputs, classes = zip(*pairs, strict=True)
    return np.array(inputs, np.int8), np.array(classes, np.int8)
