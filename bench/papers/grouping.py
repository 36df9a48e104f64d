"""Region extraction and grouping, measured as by Marques et al. (section 4.2).

python -m bench.papers.grouping --data DIR --boxed DIR

A member of a group has its photo's label. In a `--boxed` folder it has the label of the box that it
overlaps, or none. Extraction is measured on every folder that has boxes.
"""

import argparse
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from attnindex.grouping.methods import METHODS
from attnindex.images import decode, read
from attnindex.papers.marques.layout import HISTOGRAMS
from attnindex.papers.marques.seeded_regions import seeded_regions
from attnindex.papers.marques.stentiford import stentiford
from attnindex.results import Group, Member
from attnindex.vision.attention.feature_maps import feature_maps
from attnindex.vision.attention.itti_koch import attend
from attnindex.vision.describer import WORKING_SIDE, resize_longer_side
from bench.measures import FOUND_IOU, matched
from bench.options import parse_with_folders
from tools.datasets.indexes import indexed
from tools.datasets.labelled import Labelled, iou
from tools.markdown import table

SEED_THRESHOLDS = range(70, 251, 20)  # These apply to the saliency map, scaled to 0..255.


class GroupingQuality(NamedTuple):
    """Purity and entropy (eq. 6, 7) weighted by group size, and the mean of each label's best F1 (eq. 8).

    `coverage` is the share of the photos that are in some group.
    """

    purity: float
    entropy: float
    f1: float
    coverage: float


def label_of(data: Labelled, member: Member) -> str | None:
    if data.mode != "boxed":
        return data.wanted(member.key)
    overlap, name = max((iou(member.box, box), name) for name, box in data.labels[member.key] if box)
    return name if overlap >= FOUND_IOU else None


def judge(data: Labelled, groups: Sequence[Group]) -> GroupingQuality:
    """Measure groups. Members with no label are a class of their own, which is never a group's majority."""
    names = sorted({name for labels in data.labels.values() for name, _ in labels})
    labelled = [[(member.key, label_of(data, member)) for member in group.members] for group in groups]
    tallies = [Counter(name for _, name in members) for members in labelled]
    counts = np.array([[tally[name] for name in [*names, None]] for tally in tallies])
    sizes = counts.sum(axis=1, keepdims=True)
    classes = len(names) + bool(counts[:, -1].any())
    entropy = (counts * np.log(sizes / counts.clip(1))).sum() / sizes.sum() / np.log(classes)
    photos = np.array([[len({k for k, n in members if n == name}) for name in names] for members in labelled])
    precision, recall = counts[:, :-1] / sizes, photos / [len(data.holding(name)) for name in names]
    f1 = (2 * precision * recall / (precision + recall + 1e-12)).max(axis=0).mean()
    covered = {key for members in labelled for key, _ in members}
    return GroupingQuality(
        purity=counts[:, :-1].max(axis=1).sum() / sizes.sum(),
        entropy=entropy,
        f1=f1,
        coverage=len(covered) / len(data.labels),
    )


def extraction(data: Labelled) -> list[tuple]:
    """Return the hit rate, false alarms and F1 (eq. 3 to 5) of the "roi" regions at each threshold."""
    hits, proposed, objects = np.zeros(len(SEED_THRESHOLDS)), np.zeros(len(SEED_THRESHOLDS)), 0
    for key, labels in data.labels.items():
        picture = decode(read(data.path(key)), WORKING_SIDE)
        pixels = resize_longer_side(picture.pixels, WORKING_SIDE)
        saliency, novelty = attend(feature_maps(pixels)).saliency, stentiford(pixels)
        objects += len(labels)
        for step, threshold in enumerate(SEED_THRESHOLDS):
            regions = seeded_regions(saliency, novelty, threshold=threshold / 255)
            hits[step] += matched([np.multiply(s.box, picture.size * 2) for s in regions], labels)
            proposed[step] += len(regions)
    false = proposed - hits
    columns = (
        hits / objects,
        false / max(false.max(), 1),
        false / len(data.labels),
        2 * hits / (proposed + objects),
    )
    return [(data.name, *row) for row in zip(SEED_THRESHOLDS, *columns, strict=True)]


def grouping(data: Labelled, preset: str = "default") -> list[tuple]:
    """Measure each method on a preset, and each histogram on "roi", with a group for each label."""
    count = len({name for labels in data.labels.values() for name, _ in labels})
    trials = {
        preset: [(count, method, None) for method in METHODS] + [(None, "kmeans", None)],
        "roi": [(count, "kmeans", features) for features in HISTOGRAMS],
    }
    rows = []
    for name, settings in trials.items():
        with indexed(data, preset=name) as index:
            for n, method, features in settings:
                groups = index.cluster(n, method=method, features=features)
                size = str(len(groups)) if n else f"{len(groups)} (chosen)"
                rows.append((data.name, name, features or method, size, *judge(data, groups)))
    return rows


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--preset", choices=["default", "mobile", "neural"], default="default")
    parsed = parse_with_folders(parser, arguments)
    folders = parsed.folders
    boxed = [data for data in folders if all(box for labels in data.labels.values() for _, box in labels)]
    if boxed:
        header = "Set", "Threshold", "Hit rate", "False alarm rate", "False alarms a photo", "F1"
        print(table(header, [row for data in boxed for row in extraction(data)]), end="\n\n", flush=True)
    header = "Set", "Preset", "Method or features", "Groups", "Purity", "Entropy", "F1", "Coverage"
    print(table(header, [row for data in folders for row in grouping(data, parsed.preset)]))


if __name__ == "__main__":
    main()
