"""Salient regions, weighted by their area (Li et al., section 3.1.3)."""

import cv2
import numpy as np

from attnindex.attention.objectness import to_unit
from attnindex.regions.segment import Segment, from_mask

THRESHOLD = 0.12  # Of the highest saliency: where a region ends. It is low because eq. 5 is a square.
FOCUS = 0.5  # A region must hold a focus of attention, which is at least this salient.
SMALLEST_SHARE = 0.004  # Of the picture. A smaller region has too few local features to describe.
MOST_REGIONS = 8


def regions_by_area(saliency: np.ndarray) -> list[Segment]:
    """Return regions, the largest first. The attention of each is its share of their area (eq. 6)."""
    saliency = to_unit(saliency)
    _, labels, measures, _ = cv2.connectedComponentsWithStats((saliency > THRESHOLD).view(np.uint8))
    areas, focused = measures[:, cv2.CC_STAT_AREA], np.unique(labels[saliency >= FOCUS]).astype(int)
    kept = focused[areas[focused] >= SMALLEST_SHARE * saliency.size]
    kept = kept[np.argsort(-areas[kept], kind="stable")[:MOST_REGIONS]]
    return [from_mask(labels == label, saliency, areas[label] / areas[kept].sum()) for label in kept]
