"""The parts of the stored descriptor of "abir", and how its code is made."""

import numpy as np

from attnindex.vision.descriptors.simhash import SimHash

RGB_LEVELS = 5  # The histogram has this many levels for each channel.
_BINS = RGB_LEVELS**3

HISTOGRAM = slice(0, _BINS)
MEAN_COLOUR = slice(_BINS, _BINS + 3)
MEAN_INTENSITY = slice(_BINS + 3, _BINS + 4)
ENTROPY = slice(_BINS + 4, _BINS + 5)
DESCRIPTOR_BYTES = ENTROPY.stop

# The code is made from the histogram alone. That of everyday photos holds mostly greys and few vivid colours.
_CHROMA = np.ptp(np.indices((RGB_LEVELS,) * 3), axis=0).ravel()
_CODE_WEIGHTS = (np.arange(DESCRIPTOR_BYTES) < _BINS).astype(np.float32)
SIMHASH = SimHash(
    typical=np.pad(np.array([55, 12, 2, 1, 0], np.float32)[_CHROMA], (0, DESCRIPTOR_BYTES - _BINS)),
    weights=_CODE_WEIGHTS,
    scene_weights=_CODE_WEIGHTS,
)
