"""Top-down attention: a map of where an area has the example's pattern and colours, at any turn."""

import math

import cv2
import numpy as np
from scipy import fft, ndimage

from attnindex.papers.ozyer.locating.pyramid import Pyramid
from attnindex.vision.descriptors.rgb import rgb_bins

OBJECT_SIDE = 24  # Areas are scaled so that the object would have about this many pixels a side.
AREA_SIDE = 192  # Quick for the FFT, and wide enough to lose little to its margins.
TURNS = 24  # At 15 degrees apart, the object's rim is never off by much more than a pixel.
LONGEST = 1.75  # In `OBJECT_SIDE`: a slender object is scaled down until it is no longer than this.
RIM, FADE = 1.15, 0.6  # The object is an oval that fades out over `FADE`, to end just past its box.

SURROUND = 3.0  # Pixels over which a feature is compared with its surround.
PADDING = 6  # Pixels around a template that its features draw on.
CHROMA = 2.0  # Lab's a and b vary less than its L.
NOISE, EDGE_NOISE = 6.0, 3.0  # Contrasts and gradients well below these are not stretched to full range.
EDGE_WEIGHT = 1.4  # Gives edges about the energy of contrasts.
FLAT = 0.05  # Added to a window's energy, so that a plain one resembles nothing.

COLOUR_LEVELS = 8
COLOUR_CENTRE, COLOUR_SURROUND = 0.2 * OBJECT_SIDE, 0.6 * OBJECT_SIDE
FOCUS = 9  # Pixels a side of the square in which a fixation inhibits others.
FAINTEST = 0.05  # Weaker peaks are plain background.
FIXATIONS = 64  # The most in one area, which has room for about 40 objects.


class Template:
    """The example, ready to be looked for in a scene of which `reduced` is a small copy.

    Attributes
    ----------
    step
        The example's pixels for each pixel of an area.
    core
        The pixels a side that are searched, in the middle of an area. The rest is margin, so areas
        whose cores tile a scene see each object whole.
    """

    def __init__(self, example: Pyramid, reduced: np.ndarray) -> None:
        width, height = example.size
        self.step = object_size(example.size) / OBJECT_SIDE
        self._radius = int(max(width, height) / self.step * RIM / 2) + 1
        self.core = AREA_SIDE - 2 * self._radius
        offsets = np.arange(-self._radius, self._radius + 1)
        half_width, half_height = (max(side / self.step / 2, 2) for side in example.size)
        windows, kernels = [], []
        for angle in np.arange(TURNS) * math.tau / TURNS:
            cos, sin, down = math.cos(angle), math.sin(angle), offsets[:, None]
            window = oval(
                (cos * offsets + sin * down) / half_width, (cos * down - sin * offsets) / half_height
            )
            windows.append(window / window.sum())
            kernels.append(
                windows[-1] * self._pattern(example, width / 2, height / 2, 1, -angle, windows[-1])
            )
        self._window, self._kernel, self._any_window = windows[0], kernels[0], np.mean(windows, axis=0)
        self._spectra = fft.rfft2(np.array(kernels), (AREA_SIDE, AREA_SIDE)).conj()
        side = 2 * OBJECT_SIDE
        own = _colour_shares(
            example.view(width / 2, height / 2, example.size, (side, side)), oval_of(side) ** 2
        )
        self._likeness = (own / (own + _colour_shares(reduced, None) + 1e-4)).astype(np.float32)

    def fixate(self, scene: Pyramid, x: float, y: float, zoom: float) -> np.ndarray:
        """Attend to the area around (x, y), for objects of `zoom` times the example's size.

        Return a row of x, y, zoom, angle and strength for each fixation.
        """
        step, core = self.step * zoom, self.core
        inside = (slice(self._radius, -self._radius),) * 2
        pixels = scene.view(x, y, (AREA_SIDE * step,) * 2, (AREA_SIDE,) * 2)
        maps = pattern_maps(pixels)
        spectra = np.einsum("tcyx,cyx->tyx", self._spectra, fft.rfft2(maps))
        responses = fft.irfft2(spectra, (AREA_SIDE,) * 2)[:, :core, :core]
        energy = cv2.filter2D(np.square(maps).sum(axis=0), -1, self._any_window)[inside]
        likeness = self._likeness[rgb_bins(pixels, COLOUR_LEVELS)]
        colour = _blur(likeness, COLOUR_CENTRE) - _blur(likeness, COLOUR_SURROUND)
        saliency = responses.max(axis=0) / np.sqrt(energy + FLAT) + colour[inside]
        rivals = cv2.dilate(saliency, np.ones((FOCUS, FOCUS), np.uint8))
        peaks = np.argwhere((saliency >= rivals) & (saliency > FAINTEST))
        rows, columns = peaks[np.argsort(-saliency[tuple(peaks.T)], kind="stable")[:FIXATIONS]].T
        return np.column_stack(
            [
                x + (columns + 0.5 - core / 2) * step,
                y + (rows + 0.5 - core / 2) * step,
                np.full(len(rows), zoom),
                responses[:, rows, columns].argmax(axis=0) * math.tau / TURNS,
                saliency[rows, columns],
            ]
        )

    def correlation(self, scene: Pyramid, x: float, y: float, zoom: float, angle: float) -> float:
        """Return how well the pattern at one place of the scene agrees with the example's, in -1..1."""
        return float((self._kernel * self._pattern(scene, x, y, zoom, angle, self._window)).sum())

    def _pattern(
        self, picture: Pyramid, x: float, y: float, zoom: float, angle: float, window: np.ndarray
    ) -> np.ndarray:
        """Return the maps around a place, with a mean of 0 and an energy of about 1 under `window`."""
        side = len(window) + 2 * PADDING
        pixels = picture.view(x, y, (side * self.step * zoom,) * 2, (side, side), angle)
        maps = pattern_maps(pixels)[:, PADDING:-PADDING, PADDING:-PADDING]
        maps -= (maps * window).sum(axis=(1, 2), keepdims=True)
        return maps / np.sqrt((np.square(maps) * window).sum() + FLAT / 5)


def object_size(size: tuple[int, int]) -> float:
    """Return the length that stands for the scale of a box of this width and height."""
    return max(math.sqrt(size[0] * size[1]), max(size) / LONGEST)


def oval(across: np.ndarray, down: np.ndarray) -> np.ndarray:
    """Return how much each place belongs to the object whose box reaches from -1 to 1."""
    return ((RIM - np.hypot(across, down)) / FADE).clip(0, 1).astype(np.float32)


def oval_of(side: int) -> np.ndarray:
    """Return the `oval` of a box that is resampled to a square."""
    places = (np.arange(side) + 0.5) * 2 / side - 1
    return oval(places, places[:, None])


def pattern_maps(pixels: np.ndarray) -> np.ndarray:
    """Return five signed maps: centre less surround in Lab, and edges as vectors at twice their angle.

    Both kinds are divided by their local strength, so that faint and bold copies of a pattern agree.
    """
    lab = cv2.cvtColor(pixels, cv2.COLOR_RGB2Lab) * np.array([1, CHROMA, CHROMA], np.float32)
    contrast = np.array(cv2.split(lab - _blur(lab, SURROUND)))
    contrast /= np.sqrt(_blur(np.square(contrast).sum(axis=0), SURROUND) + NOISE**2)
    dx, dy = (np.array(cv2.split(cv2.Sobel(lab, -1, *order, scale=1 / 8))) for order in ((1, 0), (0, 1)))
    xx, yy, xy = (dx * dx).sum(axis=0), (dy * dy).sum(axis=0), (dx * dy).sum(axis=0)
    gain = EDGE_WEIGHT / np.sqrt((xx + yy + 1e-3) * (_blur(xx + yy, SURROUND) + EDGE_NOISE**2))
    return np.stack([*contrast, _blur((xx - yy) * gain, 0.7), _blur(2 * xy * gain, 0.7)])


def _blur(values: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(values, (0, 0), sigma, borderType=cv2.BORDER_REPLICATE)


def _colour_shares(pixels: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    counts = np.bincount(
        rgb_bins(pixels, COLOUR_LEVELS).ravel(),
        None if weights is None else weights.ravel(),
        COLOUR_LEVELS**3,
    )
    return ndimage.gaussian_filter((counts / counts.sum()).reshape((COLOUR_LEVELS,) * 3), 0.5).ravel()
