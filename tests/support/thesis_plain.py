"""The equations of chapter 3 of Özyer's thesis, written plainly, and photos to try them on."""

from functools import cache

import numpy as np
from skimage import data


@cache
def photos():
    """Return crops of real photos, in two shapes, by name."""
    crops = {}
    for name in ("astronaut", "chelsea", "coffee", "rocket"):
        pixels = getattr(data, name)()
        crops |= {
            f"{name}-left": pixels[:240, :320],
            f"{name}-right": pixels[-240:, -320:],
            f"{name}-tall": pixels[:300, 120:345],
        }
    return crops


def local_mean(values):
    """The mean of a map's local maxima, other than the global one and those below a tenth of it."""
    found = [
        v
        for (y, x), v in np.ndenumerate(values[1:-1, 1:-1])
        if values[y + 1, x] < v >= values[y + 1, x + 2]
        and values[y, x + 1] < v >= values[y + 2, x + 1]
        and 0.1 * values.max() <= v < values.max()
    ]
    return np.mean(found) if found else 0.0


def normalised(values):
    """N(.) of section 3.2.2, with M = 1."""
    if not values.any():
        return values
    values = values / values.max()
    return values * (1 - local_mean(values)) ** 2


def normalised_to(values, maximum):
    """N_BU and N_TD, with the difference clipped at zero."""
    return values * max(maximum - local_mean(values), 0) ** 2


def conspicuity(maps):
    """Eq. 3.5 to 3.7, from 42 normalised maps of one size, and N(.) of each as in eq. 3.8."""
    channel = [sum(maps[first::7]) for first in range(7)]
    orientation = sum(normalised(values) for values in channel[3:])
    return np.array([normalised(channel[0]), normalised(channel[1] + channel[2]), normalised(orientation)])


def irm_distance(distances, first, second):
    """Eq. 3.38 to 3.40: the nearest pairs of regions take their share of significance first."""
    first, second, total = list(first), list(second), 0.0
    for (i, j), distance in sorted(np.ndenumerate(distances), key=lambda pair: pair[1]):
        credit = min(first[i], second[j])
        first[i], second[j], total = first[i] - credit, second[j] - credit, total + credit * distance
    return total
