"""A softly binned histogram of hue, saturation and value, with separate bins for greys."""

import numpy as np

from attnindex.jit import Array1, Array2, Array3, Array4, f32, helper, kernel, u8, u32, u64

HUES, SATURATIONS, VALUES, GREYS = 20, 3, 2, 6
HUE_BINS = HUES * SATURATIONS * VALUES
COLOUR_BINS = HUE_BINS + GREYS

DARKNESS = 20.0  # Added to the value when dividing by it: the hue of a dark pixel is mostly noise.
GREY, TINTED, VIVID = 0.06, 0.2, 0.75  # Saturations: all grey, all in the first bin, all in the last.
DIM, BRIGHT = 0.2, 0.9  # The centres of the two value bins.
# White balance from all pixels, or at full strength, takes a coloured background for a cast.
NEUTRAL = 0.42  # A more saturated pixel is a coloured thing, such as a lawn, and says nothing of the light.
WHITE_SHARE = 0.01  # The light is taken for white where less of the picture than this is bright and neutral.
BALANCE = 0.7  # How much of the estimated colour cast is removed.


@kernel
def white_balance(pixels: Array3[u8]) -> Array1[f32]:
    """Return gains for R, G and B that undo the mean tint of the bright, nearly grey pixels."""
    light, gains = np.zeros(3), np.empty(3, f32)
    for y in range(3, pixels.shape[0], 8):
        for x in range(3, pixels.shape[1], 8):
            rgb = pixels[y, x, 0] + 1.0, pixels[y, x, 1] + 1.0, pixels[y, x, 2] + 1.0
            most, least = max(max(rgb[0], rgb[1]), rgb[2]), min(min(rgb[0], rgb[1]), rgb[2])
            weight = max(least / most - (1 - NEUTRAL), 0.0) * most * most / (NEUTRAL * 256 * 256)
            for c in range(3):
                light[c] += rgb[c] * (3 * weight / (rgb[0] + rgb[1] + rgb[2])) + WHITE_SHARE
    for c in range(3):
        gains[c] = ((light[0] + light[1] + light[2]) / 3 / light[c]) ** BALANCE if light[c] else 1.0
    return gains


@kernel
def colour_histograms(patches: Array4[u8], weights: Array3[f32], gains: Array1[f32]) -> Array2[f32]:
    """Return the weighted histogram of each patch, from every second pixel of every second row."""
    count, side, _, _ = patches.shape
    out = np.zeros((count, COLOUR_BINS), f32)
    for index in range(count):
        bins = out[index]
        for y in range(0, side, 2):
            for x in range(y // 2 % 2, side, 2):
                weight = weights[index, y, x]
                if weight <= 0:
                    continue
                r, g = f32(patches[index, y, x, 0]) * gains[0], f32(patches[index, y, x, 1]) * gains[1]
                b = f32(patches[index, y, x, 2]) * gains[2]
                most = max(max(r, g), b)
                chroma = most - min(min(r, g), b)
                saturation, value = chroma / (most + DARKNESS), most * (1 / 255)
                coloured = weight * _ramp(saturation, GREY, TINTED)
                grey = min(value, 0.9999) * (GREYS - 1)
                at = u64(HUE_BINS + int(grey))
                bins[at] += (weight - coloured) * (1 - (grey - int(grey)))
                bins[at + u64(1)] += (weight - coloured) * (grey - int(grey))
                if coloured == 0:
                    continue
                sixths, turn = (6, g - b) if most == r else (2, b - r) if most == g else (4, r - g)
                hue = (sixths + turn / chroma) * (HUES / 6)
                depth = min(_ramp(saturation, TINTED, VIVID), 0.9999) * (SATURATIONS - 1)
                bright, deep = _ramp(value, DIM, BRIGHT), depth - int(depth)
                for step in range(2):
                    share = coloured * (hue - int(hue) if step else 1 - (hue - int(hue)))
                    first = u32((u32(hue + step) % u32(HUES) * SATURATIONS + int(depth)) * VALUES)
                    bins[first] += share * (1 - deep) * (1 - bright)
                    bins[first + 1] += share * (1 - deep) * bright
                    bins[first + 2] += share * deep * (1 - bright)
                    bins[first + 3] += share * deep * bright
    return out


@helper
def _ramp(value: float, low: float, high: float) -> float:
    """Return 0 up to `low`, 1 from `high` on, and a straight line between."""
    return min(max((value - low) * (1 / (high - low)), 0.0), 1.0)
