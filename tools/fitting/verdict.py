"""From labelled trials to matching/weights.json, with a report on subjects that were left out of the fit.

The questions are fitted in turn, since each is asked only of what the earlier ones let through.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from functools import cache, partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from attnindex.matching import weights
from attnindex.matching.confidence import MIN_VERIFIED_CONFIDENCE
from attnindex.matching.rivals import MIN_CONTESTED_LOG_ODDS, RIVALRY_RAMP, Contender, Rivals
from attnindex.matching.verdict import MIN_GEOMETRY_LOG_ODDS, Judge
from attnindex.matching.weights import FEATURES, Network
from attnindex.vision.keypoints.detail import decode_detail
from tools.fitting.alignments import (
    DISTRACTOR,
    FOLDS,
    RIGHT,
    WRONG,
    Compared,
    Rows,
    compare,
    fold_of,
    labelled_alignments,
    thumbnail_rows,
)
from tools.fitting.networks import fit_network, write_networks
from tools.fitting.trials import Trial
from tools.markdown import table

# With no rival, some synthetic siblings cannot be told apart in their photos. Their rows count this much.
SYNTHETIC_WEIGHT = 0.5
CLAIMED = 0.9  # The report says how often a confidence of this much is right.
# Each question's network is the mean of several small ones: their hidden units, number and penalty.
SIZES = {
    "geometry": (4, 2, 1),
    "thumbnail": (8, 2, 1),
    "detail": (12, 8, 0.15),
    "rivals": (6, 4, 0.5),
    "contest": (6, 4, 0.5),
}

Networks = Mapping[str, Network]
Trials = Callable[[], Iterable[Trial]]


def using(networks: Networks) -> AbstractContextManager[Any]:
    """Have the package judge by these networks. A question that has none yet gets log-odds of 0."""
    blank = {
        name: Network(np.zeros((len(FEATURES[name]), 1)), np.zeros(1), np.zeros(1), 0.0) for name in SIZES
    }
    return patch.object(weights, "saved_networks", lambda: blank | dict(networks))


def _fit(question: str, rows: Rows, used: np.ndarray, row_weights: np.ndarray) -> Network:
    features = rows.features[used, : len(FEATURES[question])].astype(float)
    return fit_network(features, rows.right[used], row_weights[used], *SIZES[question])


def fit_thumbnails(rows: Rows, used: np.ndarray) -> Networks:
    # Against distractors every alignment counts once, so that the odds are those of a real search.
    searched = np.isin(rows.queries, rows.queries[rows.kinds == DISTRACTOR]) & (rows.kinds != WRONG)
    rights = np.bincount(rows.queries, rows.right)[rows.queries].clip(1)
    geometry = _fit("geometry", rows, used & searched, np.where(rows.right, 1 / rights, 1))
    needs_detail = rows.needs_rival | np.char.endswith(rows.families, ", mirrored")[rows.queries]
    aligned = (geometry(rows.features) > MIN_GEOMETRY_LOG_ODDS) & ~needs_detail
    return {
        "geometry": geometry,
        "thumbnail": _fit("thumbnail", rows, used & aligned, rows.weights(aligned, SYNTHETIC_WEIGHT)),
    }


def fit_details(found: Compared, left_out: int) -> Networks:
    """Fit the three questions about detail to all folds but one."""
    pairs, stored, contests = found.pairs, found.stored_pairs, found.contests
    alone = ~pairs.needs_rival
    detail = _fit("detail", pairs, alone & (pairs.folds != left_out), pairs.weights(alone, SYNTHETIC_WEIGHT))
    log_odds = detail(pairs.features)
    led = log_odds[found.leaders] >= MIN_CONTESTED_LOG_ODDS
    rivals = _fit("rivals", stored, led & (stored.folds != left_out), stored.weights(led))
    rivalry = rivals(stored.features)[found.differences]
    columns = [FEATURES["contest"].index(name) for name in ("own_log_odds", "rival_log_odds", "rivalry")]
    contests.features[:, columns] = np.column_stack([log_odds[found.sides], rivalry])
    # A side that is out of the running needs no contest, and would teach it nothing.
    fought = (
        led[found.differences]
        & (rivalry > RIVALRY_RAMP[0][0])
        & (log_odds[found.sides[:, 0]] >= MIN_CONTESTED_LOG_ODDS)
    )
    contest = _fit(
        "contest", contests, fought & (contests.folds != left_out), contests.weights(fought, SYNTHETIC_WEIGHT)
    )
    return {"detail": detail, "rivals": rivals, "contest": contest}


def outcomes(trial: Trial) -> tuple[float, float, float]:
    """Return the best confidence of a right picture and of a wrong one; and that with no right one stored."""
    judge, pairs = Judge(trial.query), {}
    found = labelled_alignments(trial, judge, MIN_GEOMETRY_LOG_ODDS)
    contenders = {
        Contender(
            id(each.stored),
            each.verdict,
            judge,
            cache(partial(decode_detail, each.stored.detail)),
            lambda: None,
        ): each.kind
        for each in found
    }

    def best(stored: list[Contender]) -> list[float]:
        (rivals := Rivals(pairs)).add(stored)
        possible = [each for each in stored if judge.log_odds_upper_bound(each.aligned) > 0]
        sides = (
            [each for each in possible if (contenders[each] == RIGHT) == right][:12]
            for right in (True, False)
        )
        return [max((rivals.settled(each).confidence for each in side), default=0) for side in sides]

    ordered = sorted(contenders, key=lambda each: -each.aligned.log_odds)
    right, wrong = best(ordered)
    return right, wrong, best([each for each in ordered if contenders[each] != RIGHT])[1]


def report(trials: Trials, by_fold: list[Networks]) -> str:
    """Judge each trial as a search does, by a fit that left its subject out. Give each family's rates."""
    families = defaultdict(list)
    for trial in trials():
        if not trial.family.endswith(", detect"):
            with using(by_fold[fold_of(trial)]):
                families[trial.family].append(outcomes(trial))
    families["all"] = [each for found in families.values() for each in found]
    rows = []
    for name, found in families.items():
        right, wrong, stranger = np.transpose(found)
        sure, mistaken = (right >= CLAIMED).sum(), (np.maximum(wrong, stranger) >= CLAIMED).sum()
        shares = (
            (right >= MIN_VERIFIED_CONFIDENCE) & (right > wrong),
            (wrong >= MIN_VERIFIED_CONFIDENCE) & (wrong >= right),
            stranger >= MIN_VERIFIED_CONFIDENCE,
        )
        rows.append(
            [
                name,
                len(right),
                *(f"{share.mean():.3f}" for share in shares),
                sure / (sure + mistaken) if sure else None,
            ]
        )
    return table(
        ["Queries left out of the fit", "Count", "accepted", "wrong", "false", f"right at {CLAIMED}"], rows
    )


def fit_verdict(trials: Trials, output: Path) -> str:
    """Write the fit to all trials, and return the report."""
    with using({}):
        rows = thumbnail_rows(trials())
    gates = fit_thumbnails(rows, rows.folds >= 0)
    with using(gates):
        found = compare(trials())
    write_networks({**gates, **fit_details(found, -1)}, FEATURES, output)
    by_fold = [
        {**fit_thumbnails(rows, rows.folds != fold), **fit_details(found, fold)} for fold in range(FOLDS)
    ]
    return report(trials, by_fold)
