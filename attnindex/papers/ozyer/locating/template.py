"""Template matching as top-down attention: normalised cross-correlation at any rotation, and colour."""

import math

import cv2
import numpy as np
from scipy import fft, ndimage

from attnindex.papers.ozyer.locating.sampler import PatchSampler
from attnindex.vision.descriptors.rgb import rgb_bins

OBJECT_SIDE = 24  # Areas are scaled so that the object would have about this many pixels a side.
AREA_SIDE = 192  # This is quick for the FFT, and wide enough that an area loses little to its margins.
ROTATIONS = 24  # At 15 degrees apart, the object's rim is never off by much more than a pixel.
MAX_RELATIVE_LENGTH = 1.75  # A slender object is scaled down until it is this many times `OBJECT_SIDE` long.
ELLIPSE_RADIUS = 1.15  # The object's window is an ellipse that ends just outside its box, of radius 1.
ELLIPSE_FADE = 0.6  # The window fades out over this much of the radius.

SURROUND_SIGMA = 3.0  # A pixel is compared with a Gaussian surround of this many pixels.
TEMPLATE_PADDING = 6  # A template's feature maps depend on this many pixels around it.
CHROMA_GAIN = 2.0  # Lab's a and b vary less than its L.
CONTRAST_NOISE = 6.0  # Contrasts well below this are not stretched to full range.
GRADIENT_NOISE = 3.0  # Nor are gradients well below this.
EDGE_WEIGHT = 1.4  # This gives the edge maps about the energy of the contrast maps.
ENERGY_FLOOR = 0.05  # This is added to a window's energy, so that a flat window correlates with nothing.

COLOUR_LEVELS = 8  # The colour histogram that is back-projected has this many levels for each channel.
COLOUR_CENTRE_SIGMA = 0.2 * OBJECT_SIDE  # The back-projection goes through a difference of Gaussians.
COLOUR_SURROUND_SIGMA = 0.6 * OBJECT_SIDE
NMS_SIDE = 9  # Non-maximum suppression keeps a peak that is the highest in a square of this side.
MIN_PEAK = 0.05  # Weaker peaks are plain background.
MAX_PEAKS = 64  # This is the limit for one area, which has room for about 40 objects.


class Template:
    """The example, prepared for matching in a scene of which `reduced` is a small copy.

    Attributes
    ----------
    step
        The number of the example's pixels that one pixel of an area spans.
    core
        The side, in pixels, of the middle part of an area that is searched. The rest is margin, so areas
        whose cores tile a scene see each object whole.
    """

    def __init__(self, example: PatchSampler, reduced: np.ndarray) -> None:
        width, height = example.size
        self.step = object_size(example.size) / OBJECT_SIDE
        self._radius = int(max(width, height) / self.step * ELLIPSE_RADIUS / 2) + 1
        self.core = AREA_SIDE - 2 * self._radius
        offsets = np.arange(-self._radius, self._radius + 1)
        half_width, half_height = (max(side / self.step / 2, 2) for side in example.size)
        windows, kernels = [], []
        for angle in np.arange(ROTATIONS) * math.tau / ROTATIONS:
            cos, sin, down = math.cos(angle), math.sin(angle), offsets[:, None]
            window = ellipse_weights(
                (cos * offsets + sin * down) / half_width, (cos * down - sin * offsets) / half_height
            )
            window /= window.sum()
            windows.append(window)
            kernels.append(window * self._pattern(example, width / 2, height / 2, 1, -angle, window))
        self._window, self._kernel, self._mean_window = windows[0], kernels[0], np.mean(windows, axis=0)
        self._spectra = fft.rfft2(np.array(kernels), (AREA_SIDE, AREA_SIDE)).conj()
        side = 2 * OBJECT_SIDE
        patch = example.sample(width / 2, height / 2, example.size, (side, side))
        own, scene = _colour_histogram(patch, ellipse_patch(side) ** 2), _colour_histogram(reduced, None)
        self._ratio_histogram = (own / (own + scene + 1e-4)).astype(np.float32)

    def find_peaks(self, scene: PatchSampler, x: float, y: float, zoom: float) -> np.ndarray:
        """Search the area around (x, y) for objects of `zoom` times the example's size.

        Return a row of x, y, zoom, angle and strength for each peak.
        """
        step, core = self.step * zoom, self.core
        inside = (slice(self._radius, -self._radius),) * 2
        pixels = scene.sample(x, y, (AREA_SIDE * step,) * 2, (AREA_SIDE,) * 2)
        maps = pattern_maps(pixels)
        spectra = np.einsum("tcyx,cyx->tyx", self._spectra, fft.rfft2(maps))
        responses = fft.irfft2(spectra, (AREA_SIDE,) * 2)[:, :core, :core]
        energy = cv2.filter2D(np.square(maps).sum(axis=0), -1, self._mean_window)[inside]
        back_projection = self._ratio_histogram[rgb_bins(pixels, COLOUR_LEVELS)]
        colour = _blur(back_projection, COLOUR_CENTRE_SIGMA) - _blur(back_projection, COLOUR_SURROUND_SIGMA)
        saliency = responses.max(axis=0) / np.sqrt(energy + ENERGY_FLOOR) + colour[inside]
        local_maxima = cv2.dilate(saliency, np.ones((NMS_SIDE, NMS_SIDE), np.uint8))
        peaks = np.argwhere((saliency >= local_maxima) & (saliency > MIN_PEAK))
        rows, columns = peaks[np.argsort(-saliency[tuple(peaks.T)], kind="stable")[:MAX_PEAKS]].T
        return np.column_stack(
            [
                x + (columns + 0.5 - core / 2) * step,
                y + (rows + 0.5 - core / 2) * step,
                np.full(len(rows), zoom),
                responses[:, rows, columns].argmax(axis=0) * math.tau / ROTATIONS,
                saliency[rows, columns],
            ]
        )

    def correlation(self, scene: PatchSampler, x: float, y: float, zoom: float, angle: float) -> float:
        """Return the normalised cross-correlation with the example at one pose in the scene, in -1..1."""
        return float((self._kernel * self._pattern(scene, x, y, zoom, angle, self._window)).sum())

    def _pattern(
        self, picture: PatchSampler, x: float, y: float, zoom: float, angle: float, window: np.ndarray
    ) -> np.ndarray:
        """Return the `pattern_maps` at a pose, with a mean of 0 and an energy of about 1 under `window`."""
        side = len(window) + 2 * TEMPLATE_PADDING
        pixels = picture.sample(x, y, (side * self.step * zoom,) * 2, (side, side), angle)
        maps = pattern_maps(pixels)[:, TEMPLATE_PADDING:-TEMPLATE_PADDING, TEMPLATE_PADDING:-TEMPLATE_PADDING]
        maps -= (maps * window).sum(axis=(1, 2), keepdims=True)
        return maps / np.sqrt((np.square(maps) * window).sum() + ENERGY_FLOOR / 5)


def object_size(size: tuple[int, int]) -> float:
    """Return the length that stands for the scale of a box of this width and height."""
    return max(math.sqrt(size[0] * size[1]), max(size) / MAX_RELATIVE_LENGTH)


def ellipse_weights(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the weight of each point in the soft ellipse of a box that reaches from -1 to 1."""
    return ((ELLIPSE_RADIUS - np.hypot(x, y)) / ELLIPSE_FADE).clip(0, 1).astype(np.float32)


def ellipse_patch(side: int) -> np.ndarray:
    """Return the `ellipse_weights` of a box that is resampled to a square of `side`."""
    places = (np.arange(side) + 0.5) * 2 / side - 1
    return ellipse_weights(places, places[:, None])


def pattern_maps(pixels: np.ndarray) -> np.ndarray:
    """Return five signed maps: centre minus surround in Lab, and edges as vectors at twice their angle.

    Both kinds are normalised by their local contrast, so that faint and bold copies of a pattern agree.
    """
    lab = cv2.cvtColor(pixels, cv2.COLOR_RGB2Lab) * np.array([1, CHROMA_GAIN, CHROMA_GAIN], np.float32)
    contrast = np.array(cv2.split(lab - _blur(lab, SURROUND_SIGMA)))
    contrast /= np.sqrt(_blur(np.square(contrast).sum(axis=0), SURROUND_SIGMA) + CONTRAST_NOISE**2)
    dx, dy = (np.array(cv2.split(cv2.Sobel(lab, -1, *order, scale=1 / 8))) for order in ((1, 0), (0, 1)))
    xx, yy, xy = (dx * dx).sum(axis=0), (dy * dy).sum(axis=0), (dx * dy).sum(axis=0)
    gain = EDGE_WEIGHT / np.sqrt((xx + yy + 1e-3) * (_blur(xx + yy, SURROUND_SIGMA) + GRADIENT_NOISE**2))
    return np.stack([*contrast, _blur((xx - yy) * gain, 0.7), _blur(2 * xy * gain, 0.7)])


def _blur(values: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(values, (0, 0), sigma, borderType=cv2.BORDER_REPLICATE)


def _colour_histogram(pixels: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    counts = np.bincount(
        rgb_bins(pixels, COLOUR_LEVELS).ravel(),
        None if weights is None else weights.ravel(),
        COLOUR_LEVELS**3,
    )
    return ndimage.gaussian_filter((counts / counts.sum()).reshape((COLOUR_LEVELS,) * 3), 0.5).ravel()
