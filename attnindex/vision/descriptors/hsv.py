"""A softly binned histogram of hue, saturation and value, with separate bins for greys."""

import numpy as np

from attnindex.jit import Array1, Array2, Array3, Array4, f32, helper, kernel, u8, u32, u64

# The histogram is a grid of hue, saturation and value, followed by the grey bins.
HUE_BINS = 20
SATURATION_BINS = 3
VALUE_BINS = 2
GREY_BINS = 6
CHROMATIC_BINS = HUE_BINS * SATURATION_BINS * VALUE_BINS

DARK_OFFSET = 20.0  # Saturation is chroma / (value + this), since the hue of a dark pixel is mostly noise.
GREY_FADE = (0.06, 0.2)  # Over this range of saturation, a pixel moves from the grey bins to the others.
SATURATION_RANGE = (0.2, 0.75)  # These are the centres of the first and the last saturation bin.
VALUE_RANGE = (0.2, 0.9)  # These are the centres of the two value bins.

# White balance from all pixels, or at full strength, would mistake a coloured background for a colour cast.
MAX_NEUTRAL_SATURATION = 0.42  # A more saturated pixel, such as a lawn's, says nothing about the light.
WHITE_PRIOR = 0.01  # The light is taken for white if a smaller share of the picture is bright and neutral.
BALANCE_STRENGTH = 0.7  # This share of the estimated colour cast is removed.


@kernel
def white_balance(pixels: Array3[u8]) -> Array1[f32]:
    """Return gains for R, G and B that undo the mean tint of the bright, nearly grey pixels."""
    illuminant, gains = np.zeros(3), np.empty(3, f32)
    for y in range(3, pixels.shape[0], 8):
        for x in range(3, pixels.shape[1], 8):
            rgb = pixels[y, x, 0] + 1.0, pixels[y, x, 1] + 1.0, pixels[y, x, 2] + 1.0
            brightest, darkest = max(max(rgb[0], rgb[1]), rgb[2]), min(min(rgb[0], rgb[1]), rgb[2])
            weight = (
                max(darkest / brightest - (1 - MAX_NEUTRAL_SATURATION), 0.0)
                * brightest
                * brightest
                / (MAX_NEUTRAL_SATURATION * 256 * 256)
            )
            for c in range(3):
                illuminant[c] += rgb[c] * (3 * weight / (rgb[0] + rgb[1] + rgb[2])) + WHITE_PRIOR
    for c in range(3):
        gains[c] = (
            ((illuminant[0] + illuminant[1] + illuminant[2]) / 3 / illuminant[c]) ** BALANCE_STRENGTH
            if illuminant[c]
            else 1.0
        )
    return gains


@kernel
def colour_histograms(patches: Array4[u8], weights: Array3[f32], gains: Array1[f32]) -> Array2[f32]:
    """Return the weighted histogram of each patch, from every second pixel of every second row."""
    count, side, _, _ = patches.shape
    out = np.zeros((count, CHROMATIC_BINS + GREY_BINS), f32)
    for index in range(count):
        bins = out[index]
        for y in range(0, side, 2):
            for x in range(y // 2 % 2, side, 2):
                weight = weights[index, y, x]
                if weight <= 0:
                    continue
                r, g = f32(patches[index, y, x, 0]) * gains[0], f32(patches[index, y, x, 1]) * gains[1]
                b = f32(patches[index, y, x, 2]) * gains[2]
                brightest = max(max(r, g), b)
                chroma = brightest - min(min(r, g), b)
                saturation, value = chroma / (brightest + DARK_OFFSET), brightest * (1 / 255)
                chromatic = weight * _ramp(saturation, GREY_FADE)
                grey = min(value, 0.9999) * (GREY_BINS - 1)
                at = u64(CHROMATIC_BINS + int(grey))
                bins[at] += (weight - chromatic) * (1 - (grey - int(grey)))
                bins[at + u64(1)] += (weight - chromatic) * (grey - int(grey))
                if chromatic == 0:
                    continue
                sector, offset = (
                    (6, g - b) if brightest == r else (2, b - r) if brightest == g else (4, r - g)
                )
                hue = (sector + offset / chroma) * (HUE_BINS / 6)
                saturation_bin = min(_ramp(saturation, SATURATION_RANGE), 0.9999) * (SATURATION_BINS - 1)
                bright, saturated = _ramp(value, VALUE_RANGE), saturation_bin - int(saturation_bin)
                for step in range(2):
                    share = chromatic * (hue - int(hue) if step else 1 - (hue - int(hue)))
                    first = u32(
                        (u32(hue + step) % u32(HUE_BINS) * SATURATION_BINS + int(saturation_bin)) * VALUE_BINS
                    )
                    bins[first] += share * (1 - saturated) * (1 - bright)
                    bins[first + 1] += share * (1 - saturated) * bright
                    bins[first + 2] += share * saturated * (1 - bright)
                    bins[first + 3] += share * saturated * bright
    return out


@helper
def _ramp(value: float, limits: tuple[float, float]) -> float:
    """Return 0 up to the lower limit, 1 from the upper limit on, and a straight line between them."""
    return min(max((value - limits[0]) * (1 / (limits[1] - limits[0])), 0.0), 1.0)
