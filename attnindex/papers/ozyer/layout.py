"""The parts of the stored descriptor of "abir", and how its code is made."""

import numpy as np

from attnindex.vision.descriptors.sketch import Sketch

LEVELS = 5
BINS = LEVELS**3
HISTOGRAM, MEAN_COLOUR = slice(0, BINS), slice(BINS, BINS + 3)
MEAN_INTENSITY, ENTROPY = slice(BINS + 3, BINS + 4), slice(BINS + 4, BINS + 5)
WIDTH = ENTROPY.stop


def _sketch() -> Sketch:
    """Sketch the histogram, about that of everyday photos: mostly greys, and few vivid colours."""
    chroma = np.ptp(np.indices((LEVELS,) * 3), axis=0).ravel()
    typical, weights = np.zeros((2, WIDTH), np.float32)
    typical[HISTOGRAM], weights[HISTOGRAM] = np.array([55, 12, 2, 1, 0])[chroma], np.ones(BINS)
    return Sketch(typical, weights, weights)


SKETCH = _sketch()
