"""From labelled alignments to matching/weights.json, with a report on subjects that were left out."""

import json
import zlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.special import expit

from attnindex.matching.verdict import MIN_DETAIL_LOG_ODDS, MIN_GEOMETRY_LOG_ODDS, MIN_VERIFIED_CONFIDENCE
from attnindex.matching.weights import FEATURES, Network, unless_by_chance
from tools.fitting.networks import fit_network
from tools.fitting.pairs import DISTRACTOR, RIGHT, WRONG, Example
from tools.markdown import table

FOLDS = 4
FAMILY_SIZE = 150  # Each family counts as this many queries, but as at most three times its own.
REPEATED = ", similar", ", detect", ", patched", ", recoloured"  # These use photos again, and count half.
WRONG_WEIGHT = 1.5  # A false "sure" is worse than a missed one.
CLAIMED = 0.9  # The report says how often a confidence of this much is right.


class Alignments:
    """The alignments of all examples, one a row."""

    def __init__(self, examples: Sequence[Example]) -> None:
        self.examples = examples
        self.queries = np.repeat(np.arange(len(examples)), [len(example.kinds) for example in examples])
        self.kinds = np.concatenate([example.kinds for example in examples])
        self.features = np.vstack([example.features for example in examples])
        self.right, self.compared = self.kinds == RIGHT, ~np.isnan(self.features[:, -1])
        self.folds = np.array([zlib.crc32(e.subject.encode()) % FOLDS for e in examples])[self.queries]

    def weights(self) -> np.ndarray:
        """Weigh a query's right alignments as one, and its wrong ones as the root of their number."""
        sizes, groups = Counter(e.family for e in self.examples), 2 * self.queries + self.right
        family = np.array([min(FAMILY_SIZE / sizes[e.family], 3.0) for e in self.examples])
        family[[e.family.endswith(REPEATED) for e in self.examples]] /= 2
        counts = np.bincount(groups, self.compared)[groups].clip(1)
        return family[self.queries] * np.where(self.right, 1 / counts, WRONG_WEIGHT / np.sqrt(counts))


def fit(found: Alignments, used: np.ndarray) -> dict[str, Network]:
    """Fit each question to the `used` rows."""

    def fitted(question: str, rows: np.ndarray, weights: np.ndarray, units: int, seeds: int) -> Network:
        features = found.features[rows, : len(FEATURES[question])].astype(float)
        return fit_network(features, found.right[rows], weights[rows], units, seeds)

    # Against distractors every alignment counts once, so that the odds are those of a real search.
    searched = np.isin(found.queries, found.queries[found.kinds == DISTRACTOR]) & (found.kinds != WRONG)
    rights = np.bincount(found.queries, found.right)[found.queries].clip(1)
    geometry = fitted("geometry", used & searched, np.where(found.right, 1 / rights, 1), 4, 2)
    judged, weights = (
        used & found.compared & (geometry(found.features) > MIN_GEOMETRY_LOG_ODDS),
        found.weights(),
    )
    return {
        "geometry": geometry,
        "thumbnail": fitted("thumbnail", judged, weights, 8, 2),
        "detail": fitted("detail", judged, weights, 10, 4),
    }


def confidences(networks: dict[str, Network], features: np.ndarray) -> np.ndarray:
    """Judge rows as `Judge` does. Those whose detail was not compared get 0."""
    geometry = networks["geometry"](features)
    rough, fine = (
        unless_by_chance(np.nan_to_num(networks[name](features), nan=-np.inf), geometry)
        for name in ("thumbnail", "detail")
    )
    return expit(np.where(rough > MIN_DETAIL_LOG_ODDS, fine, rough)) * (geometry > MIN_GEOMETRY_LOG_ODDS)


def report(found: Alignments) -> str:
    """Cross-validate by subject, and give each family's rates by query."""
    claims = np.zeros(len(found.kinds))
    for fold in range(FOLDS):
        left_out = found.folds == fold
        claims[left_out] = confidences(fit(found, ~left_out), found.features[left_out])
    best = np.zeros((2, len(found.examples)))  # Of each query: its wrong alignments, and its right ones.
    np.maximum.at(best, (found.right.astype(int), found.queries), claims)
    families, rows = np.array([example.family for example in found.examples]), []
    for name in [*dict.fromkeys(families), "all"]:
        wrong, right = best[:, (families == name) | (name == "all")]
        accepted, false = (
            (right >= MIN_VERIFIED_CONFIDENCE) & (right > wrong),
            wrong >= MIN_VERIFIED_CONFIDENCE,
        )
        sure, mistaken = (right >= CLAIMED).sum(), (wrong >= CLAIMED).sum()
        rows.append(
            [name, len(right), accepted.mean(), false.mean(), sure / (sure + mistaken) if sure else None]
        )
    return table(["Queries left out of the fit", "Count", "accepted", "false", f"right at {CLAIMED}"], rows)


def write(networks: dict[str, Network], path: Path) -> None:
    def short(values: np.ndarray) -> str:
        return json.dumps([float(f"{value:.5g}") for value in values])

    parts = []
    for question, (hidden, hidden_bias, output, output_bias) in networks.items():
        rows = [
            f'  "{name}": {short(row)}'
            for name, row in zip(FEATURES[question], hidden, strict=True)
            if row.any()
        ]
        rest = f'"hidden_bias": {short(hidden_bias)},\n "output": {short(output)},\n "output_bias": '
        parts.append(
            f'"{question}": {{"hidden": {{\n' + ",\n".join(rows) + f"}},\n {rest}{output_bias:.5g}}}"
        )
    path.write_text("{" + ",\n".join(parts) + "}\n")
