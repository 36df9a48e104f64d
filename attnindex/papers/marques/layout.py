"""The four histograms in the stored descriptor of "roi", and how its code is made."""

import numpy as np

from attnindex.vision.descriptors.simhash import SimHash

HISTOGRAMS = {
    "hmmd256": slice(0, 256),
    "hmmd32": slice(256, 288),
    "rgb216": slice(288, 504),
    "rgb27": slice(504, 531),
}
DEFAULT_HISTOGRAM = "hmmd256"  # This is the paper's best, and the only one from which the codes are made.

_BINS = np.array([part.stop - part.start for part in HISTOGRAMS.values()])
_CODE_WEIGHTS = np.repeat([name == DEFAULT_HISTOGRAM for name in HISTOGRAMS], _BINS).astype(np.float32)
SIMHASH = SimHash(
    # A region fills few bins, so the mean over many regions is about 0.4 times a uniform histogram.
    typical=np.repeat(0.4 * 255 / _BINS**0.5, _BINS).astype(np.float32),
    weights=_CODE_WEIGHTS,
    scene_weights=_CODE_WEIGHTS,
)
