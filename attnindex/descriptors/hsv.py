"""A softly binned histogram of hue, saturation and value, with separate bins for greys."""

import numpy as np

from attnindex.jit import kernel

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


def white_balance(pixels: np.ndarray) -> np.ndarray:
    """Return gains for R, G and B that undo the mean tint of the bright, nearly grey pixels."""
    sample = pixels[3::8, 3::8].reshape(-1, 3).T.astype(np.float32, order="C") + 1
    most = sample.max(axis=0)
    weights = np.maximum(sample.min(axis=0) / most - (1 - NEUTRAL), 0) * most**2 / (NEUTRAL * 256**2)
    light = sample @ (3 * weights / sample.sum(axis=0)) + WHITE_SHARE * len(most)
    return (light.mean() / light) ** BALANCE


@kernel
def colour_histograms(patches: np.ndarray, weights: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Return the weighted histogram of each patch, from every second pixel of every second row."""
    count, side, _, _ = patches.shape
    out = np.zeros((count, COLOUR_BINS), np.float32)
    for index in range(count):
        bins = out[index]
        for y in range(0, side, 2):
            for x in range(y // 2 % 2, side, 2):
                weight = weights[index, y, x]
                if weight <= 0:
                    continue
                pixel = patches[index, y, x]
                r, g, b = pixel[0] * gains[0], pixel[1] * gains[1], pixel[2] * gains[2]
                most = max(r, g, b)
                chroma = most - min(r, g, b)
                saturation, value = chroma / (most + DARKNESS), most / 255
                coloured = weight * min(max((saturation - GREY) / (TINTED - GREY), 0.0), 1.0)
                grey = min(value, 0.9999) * (GREYS - 1)
                at = HUE_BINS + int(grey)
                bins[at] += (weight - coloured) * (1 - (grey - int(grey)))
                bins[at + 1] += (weight - coloured) * (grey - int(grey))
                if coloured == 0:
                    continue
                turn = (
                    6 * chroma + g - b
                    if most == r
                    else 2 * chroma + b - r
                    if most == g
                    else 4 * chroma + r - g
                )
                hue = turn / chroma * (HUES / 6)
                depth = min(max((saturation - TINTED) / (VIVID - TINTED), 0.0), 0.9999) * (SATURATIONS - 1)
                bright, deep = min(max((value - DIM) / (BRIGHT - DIM), 0.0), 1.0), depth - int(depth)
                for step in range(2):
                    share = coloured * (hue - int(hue) if step else 1 - (hue - int(hue)))
                    first = np.uint32(
                        (np.uint32(hue + step) % np.uint32(HUES) * SATURATIONS + int(depth)) * VALUES
                    )
                    bins[first] += share * (1 - deep) * (1 - bright)
                    bins[first + 1] += share * (1 - deep) * bright
                    bins[first + 2] += share * deep * (1 - bright)
                    bins[first + 3] += share * deep * bright
    return out
