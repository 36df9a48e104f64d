"""Fitting regions/weights.json: the log-odds that a component of the attention maps is an object."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression

from attnindex.images import decode, read
from attnindex.vision.attention.feature_maps import feature_maps
from attnindex.vision.attention.itti_koch import attend
from attnindex.vision.attention.objectness import objectness
from attnindex.vision.describer import WORKING_SIDE, at_side
from attnindex.vision.regions.components import components
from attnindex.vision.regions.objects import WEIGHTS, features
from tools.datasets.labelled import Labelled, iou
from tools.markdown import table

NAMES = "bias", "odd_size", "fill", "edge", "stretch", "saliency"  # Those of `features`.
IS_OBJECT = 0.6  # A component is an object if its box has this intersection over union with a labelled one.
LEFT_OUT = 3  # One image in this many is left out of the fit.


def labelled_components(data: Labelled, key: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the features of each component of an image, and whether it is a labelled object."""
    picture = decode(read(data.path(key)), WORKING_SIDE)
    pixels = at_side(picture.pixels, WORKING_SIDE)
    maps = objectness(pixels, attend(feature_maps(pixels)).saliency)
    rows = components(maps.layers, maps.lab, maps.saliency)
    boxes = rows[:, :4] * np.tile(np.divide(picture.size, maps.saliency.shape[::-1]), 2)
    found = [
        any(iou(box, label.box) >= IS_OBJECT for label in data.labels[key] if label.box) for box in boxes
    ]
    values = [features(row, maps.saliency.size, float(maps.saliency.sum())) for row in rows]
    return np.reshape(values, (-1, len(NAMES))), np.array(found, bool)


def fit_regions(folders: Sequence[Labelled], output: Path) -> str:
    """Write the weights, and return how often they and the package's put an object first in other images."""
    images = [labelled_components(data, key) for data in folders for key in data.labels]
    used = [image for number, image in enumerate(images) if number % LEFT_OUT]
    model = LogisticRegression(fit_intercept=False, C=100, max_iter=1000)
    weights = model.fit(np.vstack([rows for rows, _ in used]), np.hstack([found for _, found in used])).coef_[
        0
    ]
    output.write_text(json.dumps(dict(zip(NAMES, weights.round(2).tolist(), strict=True))) + "\n")
    rates = [
        (
            name,
            float(
                np.mean([len(found) and found[(rows @ each).argmax()] for rows, found in images[::LEFT_OUT]])
            ),
        )
        for name, each in (("new", weights), ("the package's", WEIGHTS))
    ]
    return table(["Weights", "The first region is an object, in images left out"], rates)
