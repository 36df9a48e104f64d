"""Fit the axes along which the mobile preset stores its network's features.

    python tools/fit_projection.py OUTPUT.npz FOLDER...

attnindex/presets/mobile/projection.npz is part of the file format: other axes need a new revision of the
preset. It was fitted, with no labels, to 4,000 photos of Caltech-101 and 120 of ECSSD.
"""

import argparse
from pathlib import Path

import numpy as np

from attnindex.images import decode, read
from attnindex.presets.mobile.features import region_features
from attnindex.presets.mobile.layout import FEATURES
from attnindex.presets.mobile.weights import packed_network
from attnindex.presets.table import load_describer
from attnindex.vision.network.mobilenet import MobileNet

REGIONS = 4  # Of each photo: its scene, its attended region and two objects. The others are mostly scraps.
HELD_OUT = 10  # Every tenth photo is left out of the fit, and reported on.


def fit(vectors: np.ndarray) -> dict[str, np.ndarray]:
    """Return the principal `axes` as int8, the `scales` that whiten them, and the projected `mean`."""
    variances, axes = np.linalg.eigh(np.cov(vectors.T))
    variances, axes = variances[::-1][:FEATURES], axes[:, ::-1][:, :FEATURES]
    steps = abs(axes).max(axis=0) / 127
    whole = np.rint(axes / steps).astype(np.int8)
    # Adding the least variance keeps the last axes, which are the noisiest, from counting in full.
    scales = (steps / np.sqrt(variances + variances[-1])).astype(np.float32)
    return {
        "axes": whole,
        "scales": scales,
        "mean": (vectors.mean(axis=0) @ whole * scales).astype(np.float32),
    }


def kept_variance(vectors: np.ndarray, axes: np.ndarray) -> float:
    return float(
        (vectors @ np.linalg.qr(axes.astype(float))[0]).var(axis=0).sum() / vectors.var(axis=0).sum()
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("output", type=Path)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--model", help="a folder with the network's weights, if they are not to be fetched")
    asked = parser.parse_args()
    describer, network = load_describer("default"), MobileNet(packed_network(asked.model))
    photos = [
        region_features(network, describer.look(decode(read(file), describer.side)))[0][:REGIONS]
        for folder in asked.folders
        for file in sorted(folder.iterdir())
    ]
    unseen = np.concatenate(photos[::HELD_OUT])
    del photos[::HELD_OUT]
    fitted = fit(seen := np.concatenate(photos))
    np.savez_compressed(asked.output, **fitted)
    for name, vectors in ("fitted", seen), ("unseen", unseen):
        print(f"{kept_variance(vectors, fitted['axes']):.3f} of the variance of the {name} photos is kept")


if __name__ == "__main__":
    main()
