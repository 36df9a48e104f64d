"""The four histograms in the stored descriptor of "roi", and how its code is made."""

import numpy as np

from attnindex.vision.descriptors.sketch import Sketch

HISTOGRAMS = {
    "hmmd256": slice(0, 256),
    "hmmd32": slice(256, 288),
    "rgb216": slice(288, 504),
    "rgb27": slice(504, 531),
}
USUAL = "hmmd256"  # The paper's best, and the one that the codes stand for.

_BINS = np.array([part.stop - part.start for part in HISTOGRAMS.values()])
_CODED = np.repeat([name == USUAL for name in HISTOGRAMS], _BINS).astype(np.float32)
# A region fills few bins, so the mean over many regions is about 0.4 of an even histogram.
SKETCH = Sketch(np.repeat(0.4 * 255 / _BINS**0.5, _BINS).astype(np.float32), _CODED, _CODED)
