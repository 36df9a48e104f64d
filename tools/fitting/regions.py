"""Fitting regions/weights.json, the logistic model of whether a connected component is an object."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression

from attnindex.images import decode, read
from attnindex.vision.attention.feature_maps import feature_maps
from attnindex.vision.attention.itti_koch import attend
from attnindex.vision.attention.objectness import objectness
from attnindex.vision.describer import WORKING_SIDE, resize_longer_side
from attnindex.vision.regions.components import connected_components
from attnindex.vision.regions.objects import WEIGHTS, component_features
from tools.datasets.labelled import Labelled, iou
from tools.markdown import table

FEATURE_NAMES = "bias", "odd_size", "fill", "edge", "stretch", "saliency"  # As in `component_features`.
MIN_OBJECT_IOU = 0.6  # A component is an object if its box has this IoU with a labelled box.
HELD_OUT_STRIDE = 3  # Every third image is held out of the fit.


def labelled_components(data: Labelled, key: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the features of each component of an image, and whether it is a labelled object."""
    picture = decode(read(data.path(key)), WORKING_SIDE)
    pixels = resize_longer_side(picture.pixels, WORKING_SIDE)
    maps = objectness(pixels, attend(feature_maps(pixels)).saliency)
    rows = connected_components(maps.layers, maps.lab, maps.saliency)
    boxes = rows[:, :4] * np.tile(np.divide(picture.size, maps.saliency.shape[::-1]), 2)
    found = [
        any(iou(box, label.box) >= MIN_OBJECT_IOU for label in data.labels[key] if label.box) for box in boxes
    ]
    values = [component_features(row, maps.saliency.size, float(maps.saliency.sum())) for row in rows]
    return np.reshape(values, (-1, len(FEATURE_NAMES))), np.array(found, bool)


def fit_regions(folders: Sequence[Labelled], output: Path) -> str:
    """Write the weights. Report how often they, and the package's, rank a held-out object first."""
    images = [labelled_components(data, key) for data in folders for key in data.labels]
    used = [image for number, image in enumerate(images) if number % HELD_OUT_STRIDE]
    model = LogisticRegression(fit_intercept=False, C=100, max_iter=1000)
    model.fit(np.vstack([rows for rows, _ in used]), np.hstack([found for _, found in used]))
    output.write_text(
        json.dumps(dict(zip(FEATURE_NAMES, model.coef_[0].round(2).tolist(), strict=True))) + "\n"
    )

    def top_1_rate(weights: np.ndarray) -> float:
        held_out = images[::HELD_OUT_STRIDE]
        return float(np.mean([len(found) and found[(rows @ weights).argmax()] for rows, found in held_out]))

    rates = [("new", top_1_rate(model.coef_[0])), ("the package's", top_1_rate(WEIGHTS))]
    return table(["Weights", "The first region is an object, in images left out"], rates)
