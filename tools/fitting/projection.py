"""Fitting the PCA whitening with which the mobile preset stores its network's features.

attnindex/presets/mobile/projection.npz is part of the file format: other axes need a new revision of the
preset. It was fitted, with no labels, to 4,000 photos of Caltech-101 and 120 of ECSSD.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from attnindex.images import decode, read
from attnindex.presets.mobile.features import region_features
from attnindex.presets.mobile.layout import FEATURES
from attnindex.presets.mobile.weights import packed_network
from attnindex.presets.table import load_describer
from attnindex.vision.network.mobilenet import MobileNet
from tools.markdown import table

# These are the scene, the attended region and two objects. Others are mostly fragments.
REGIONS_PER_PHOTO = 4
HELD_OUT_STRIDE = 10  # Every tenth photo is held out of the fit, and reported on.


def fit(vectors: np.ndarray) -> dict[str, np.ndarray]:
    """Return the principal `axes` as int8, the `scales` that whiten them, and the projected `mean`."""
    variances, axes = np.linalg.eigh(np.cov(vectors.T))
    variances, axes = variances[::-1][:FEATURES], axes[:, ::-1][:, :FEATURES]
    steps = abs(axes).max(axis=0) / 127
    quantised = np.rint(axes / steps).astype(np.int8)
    # Adding the smallest variance keeps the last axes, which are the noisiest, from counting in full.
    scales = (steps / np.sqrt(variances + variances[-1])).astype(np.float32)
    mean = (vectors.mean(axis=0) @ quantised * scales).astype(np.float32)
    return {"axes": quantised, "scales": scales, "mean": mean}


def kept_variance(vectors: np.ndarray, axes: np.ndarray) -> float:
    along_axes = vectors @ np.linalg.qr(axes.astype(float))[0]
    return float(along_axes.var(axis=0).sum() / vectors.var(axis=0).sum())


def fit_projection(files: Sequence[Path], output: Path, model: Path | None = None) -> str:
    """Write the projection and report the variance that it keeps. With no `model`, one is downloaded."""
    describer, network = load_describer("default"), MobileNet(packed_network(model))
    segmentations = (describer.segment(decode(read(file), describer.side)) for file in files)
    photos = [region_features(network, segmentation)[0][:REGIONS_PER_PHOTO] for segmentation in segmentations]
    unseen = np.concatenate(photos[::HELD_OUT_STRIDE])
    del photos[::HELD_OUT_STRIDE]
    fitted = fit(seen := np.concatenate(photos))
    np.savez_compressed(output, **fitted)
    kept = [
        ("fitted", kept_variance(seen, fitted["axes"])),
        ("left out", kept_variance(unseen, fitted["axes"])),
    ]
    return table(["Photos", "Share of the variance that is kept"], kept)
