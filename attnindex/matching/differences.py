"""Where two stored pictures differ from each other, and which of them a query agrees with there.

One other word is a small part of a picture, and a camera causes many differences that are as large. But
where the catalogue's own pictures differ, a difference is known to matter. That is top-down attention.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from attnindex.geometry.homography import project, scaling
from attnindex.geometry.smoothing import soften
from attnindex.geometry.warping import warp_mesh
from attnindex.jit import Array2, Array3, f32, f64, i16, kernel
from attnindex.matching.change import CHANGED, INPUT_SCALE, SAME, network_inputs
from attnindex.matching.evidence import outlier_map
from attnindex.matching.overlay import CELL_SIDE, resized
from attnindex.matching.verdict import Judge, Verdict
from attnindex.matching.weights import fitted
from attnindex.vision.keypoints.detail import Detail

MAX_DISAGREEMENT = 0.08  # Two ways to lay one picture on another are the same within this share of its side.
MASK_POWER = 3  # A cell counts by this power of the chance that it has changed.
MIN_DIFFERENCE = 0.45  # Two pictures with no cell that has a higher chance look the same.
MIN_MASK_WEIGHT = 0.02  # Cells that count for less than this share of the most changed are skipped.
RIDGE = 0.02  # Regularises the regression, as this much noise on each regressor would.


class Difference(NamedTuple):
    """How a second stored picture differs from a first.

    Attributes
    ----------
    log_odds, features
        The log-odds that they show two things, and the row of `FEATURES["detail"]` that they follow from.
    mask
        How much each cell of the first has changed in the second.
    second
        The second's uint8 pixels, laid on the first.
    pose
        The homography from fractions of the first's window to fractions of the second's.
    """

    log_odds: float
    features: np.ndarray
    mask: np.ndarray
    second: np.ndarray
    pose: np.ndarray


class StoredPair:
    """Two stored pictures. What it learns of them depends on no query, so it can serve many."""

    def __init__(self, first: Verdict, second: Verdict) -> None:
        self._aligned = Judge(second.stored).align([first.payload])[0]
        self._differences: dict[int, Difference] = {}

    def difference(
        self, first: Verdict, second: Verdict, details: Callable[[], tuple[Detail | None, Detail | None]]
    ) -> Difference | None:
        """Return how the pictures differ, when they lie on each other as both lie on one query.

        `first` and `second` are their verdicts for that query. Returns None if they do not align in that way.
        """
        points = first.stored.positions[first.inliers[:, 1]]
        expected = project(np.linalg.inv(second.pose), project(first.pose, points))
        gaps = [np.median(np.hypot(*(project(each.pose, points) - expected).T)) for each in self._aligned]
        if not gaps or min(gaps) > MAX_DISAGREEMENT:
            return None
        if (at := int(np.argmin(gaps))) not in self._differences:
            ours, theirs = details()
            if not (ours and theirs):  # An image of format 2 with no preview has no picture.
                return None
            found = Judge(replace(second.stored, grey=theirs.levels)).with_detail(self._aligned[at], ours)
            laid, change = found.overlay, found.change
            assert laid and change is not None
            outliers = outlier_map(network_inputs(laid.stored, laid.query, laid.seen), change, laid.seen)
            changed = np.maximum(change[CHANGED], outliers)
            self._differences[at] = Difference(
                log_odds=float(fitted("rivals")(found.features))
                if changed.max() > MIN_DIFFERENCE
                else -np.inf,
                features=found.features,
                mask=changed**MASK_POWER + f32(1e-9),
                second=Detail(laid.query).levels,
                pose=found.pose,
            )
        return self._differences[at]


def contest_features(first: Verdict, second: Verdict, difference: Difference) -> np.ndarray:
    """Return a row of `FEATURES["contest"]` for each of two rivals, whose detail has been compared."""
    laid = first.overlay
    assert laid and second.overlay and first.change is not None and second.change is not None
    mask = resized(difference.mask, laid.seen.shape)
    ours = network_inputs(laid.stored, laid.query, laid.seen)
    theirs = network_inputs(resized(difference.second.astype(f32), laid.stored.shape), laid.query, laid.seen)
    lead, significance, fits = _regress(_normal_equations(ours, theirs, mask * laid.seen / mask.max()))
    sides = _under(mask, first.change), _under(mask_on_second(second, difference), second.change)
    shared = [
        difference.log_odds,
        math.log(difference.mask.sum() + 0.1),
        math.log(laid.stored.size / difference.second.size),
    ]
    shared.append(float((mask * laid.seen).sum() / mask.sum()))
    rows = [
        [
            sign * lead,
            sign * significance,
            fits[own],
            fits[1 - own],
            *sides[own],
            *sides[1 - own],
            *odds,
            *shared,
        ]
        for own, sign, odds in (
            (0, 1, (first.log_odds, second.log_odds)),
            (1, -1, (second.log_odds, first.log_odds)),
        )
    ]
    return np.array(rows)


def mask_on_second(second: Verdict, difference: Difference) -> np.ndarray:
    """Return the mask on the cells of the second picture's overlay."""
    assert second.overlay
    (rows, columns), mask = second.overlay.seen.shape, difference.mask
    to_first = scaling(mask.shape[::-1]) @ np.linalg.inv(difference.pose) @ scaling((1 / columns, 1 / rows))
    levels = (mask * (255 / mask.max())).astype(np.uint8)
    return warp_mesh(levels, to_first.ravel(), np.zeros((2, rows + 1, columns + 1), f32), 1) + f32(1e-3)


def _under(mask: np.ndarray, change: np.ndarray) -> list[float]:
    """Return the log-odds that a masked cell is the same, that it has changed, and that the worst one has."""
    same, changed = (float((mask * change[plane]).sum() / mask.sum()) for plane in (SAME, CHANGED))
    worst = float(soften(mask * change[CHANGED], 1).max() / soften(mask, 1).max())
    return [math.log((share + 0.005) / (1.005 - share)) for share in (same, changed, min(worst, 1))]


def _regress(normal: np.ndarray) -> tuple[float, float, tuple[float, float]]:
    """Return the first picture's lead in explaining the query, its t-statistic, and how well each fits.

    The lead is 1 for the first picture itself and -1 for the second. Blur brings it nearer to 0.
    """
    pixels, energy = normal[0, 0] + 1e-6, normal[-1, -1] + 1e-6
    inverse = np.linalg.inv(normal[:-1, :-1] + np.eye(len(normal) - 1) * (RIDGE * pixels + 1e-3))
    slopes = inverse @ normal[:-1, -1]
    (_, mean, half, *_), residual = slopes.tolist(), max(energy - slopes @ normal[:-1, -1], 0.01 * energy)
    gain = max(mean, abs(half), 0.05)
    fits = [
        -math.log(min((residual + (half - sign * gain) ** 2 / inverse[2, 2]) / energy, 2)) for sign in (1, -1)
    ]
    return half / gain, math.asinh(half / math.sqrt(inverse[2, 2] * residual / pixels)), (fits[0], fits[1])


@kernel
def _normal_equations(first: Array3[i16], second: Array3[i16], weights: Array2[f32]) -> Array2[f64]:
    """Return the weighted sums of products of six regressors and the query, from two sets of network inputs.

    The regressors are 1, the mean of the two pictures, half their difference, and the mean's two gradients
    and its Laplacian. The last three take up what is left of a shift and a blur.
    """
    (height, width, _), normal, terms = first.shape, np.zeros((7, 7)), np.ones(7)
    for y in range(1, height - 1):
        for x in range(1, width - 1):
            weight = weights[y // CELL_SIDE, x // CELL_SIDE]
            if weight < MIN_MASK_WEIGHT:
                continue
            centre = float(first[y, x, 0] + second[y, x, 0])
            left, right = first[y, x - 1, 0] + second[y, x - 1, 0], first[y, x + 1, 0] + second[y, x + 1, 0]
            above, below = first[y - 1, x, 0] + second[y - 1, x, 0], first[y + 1, x, 0] + second[y + 1, x, 0]
            terms[1], terms[2], terms[3], terms[4] = (
                centre,
                first[y, x, 0] - second[y, x, 0],
                right - left,
                below - above,
            )
            terms[5], terms[6] = (left + right + above + below) / 2 - 2 * centre, 2 * first[y, x, 1]
            for i in range(1, 7):
                terms[i] /= 2 * INPUT_SCALE
            for i in range(7):
                for j in range(7):
                    normal[i, j] += weight * terms[i] * terms[j]
    return normal
