"""From labelled trials to rows of features: one for each alignment, as the package computes them."""

import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from attnindex.matching.differences import Difference, StoredPair, contest_features
from attnindex.matching.rivals import Contender
from attnindex.matching.verdict import MIN_GEOMETRY_LOG_ODDS, Judge, Verdict
from attnindex.matching.weights import FEATURES
from attnindex.vision.keypoints.detail import decode_detail
from tools.fitting.trials import Stored, Trial

FOLDS = 4
MIN_ON_OBJECT = 0.6  # An alignment is of a boxed object if this share of its inliers lie in the box.
FAMILY_SIZE = 150  # Each family counts as this many queries, but as at most three times its own.
REPEATED = ", similar", ", detect", ", edited"  # These families use photos again, and count half.
GENERATED = ", synthetic", ", edited"  # These families have generated siblings,
GENERATED_WEIGHT = 0.6  # and count this much.


# The kinds of alignment.
WRONG = 0
RIGHT = 1
DISTRACTOR = 2
MAX_COMPARED = {WRONG: 10, RIGHT: 4, DISTRACTOR: 4}  # The detail of this many is compared for each query.
MAX_STORED_PAIRS = 6  # This many pairs of those are compared with each other.

_SAME_AREA = FEATURES["detail"].index("same_area")


class Labelled(NamedTuple):
    kind: int
    verdict: Verdict
    stored: Stored


def labelled_alignments(trial: Trial, judge: Judge, min_geometry: float) -> list[Labelled]:
    """Align a trial's query with its pictures. A right picture gives only its best one on the object."""
    found = []
    for stored, verdicts in zip(
        trial.stored, judge.align([each.keypoints for each in trial.stored], min_geometry), strict=True
    ):
        shared = [(a.box, b.box) for a in trial.labels for b in stored.labels or () if a.name == b.name]
        if shared:
            on_object = [
                v for v in verdicts if any(_rests_on(v, boxes, (trial.size, stored.size)) for boxes in shared)
            ]
            verdicts = sorted(on_object, key=lambda verdict: -verdict.inlier_score)[:1]
        kind = RIGHT if shared else DISTRACTOR if stored.labels is None else WRONG
        found += [Labelled(kind, verdict, stored) for verdict in verdicts]
    return found


def _rests_on(verdict: Verdict, boxes: Sequence[Any], sizes: Sequence[tuple[int, int]]) -> bool:
    """Whether an alignment is of the object, which has these boxes in the query and the stored image."""
    for keypoints, rows, box, size in zip(
        (verdict.query, verdict.stored), verdict.inliers.T, boxes, sizes, strict=True
    ):
        points = keypoints.in_image(keypoints.positions[rows], size)
        if box and ((points >= box[:2]) & (points <= box[2:])).all(axis=1).mean() < MIN_ON_OBJECT:
            return False
    return True


def with_detail(judge: Judge, found: Sequence[Labelled]) -> Iterator[Labelled]:
    """Compare the detail of the alignments of each kind that the thumbnails find most convincing."""
    for kind, limit in MAX_COMPARED.items():
        chosen = [each for each in found if each.kind == kind and judge.needs_detail_check(each.verdict)]
        for each in sorted(chosen, key=lambda each: -each.verdict.log_odds)[:limit]:
            yield each._replace(verdict=judge.with_detail(each.verdict, decode_detail(each.stored.detail)))


def fold_of(trial: Trial) -> int:
    return zlib.crc32(trial.subject.encode()) % FOLDS


class Rows:
    """Labelled rows of features, each of which belongs to one of the queries. Add them, and then `finish`.

    Attributes
    ----------
    families
        The family of each query.
    queries, kinds, folds, features
        For each row: its query, its kind, the fold of that query's subject, and its features.
    """

    def __init__(self) -> None:
        self._families, self._rows = list[str](), list[tuple[int, int, int, np.ndarray]]()

    def add(self, trial: Trial, rows: Iterable[tuple[int, np.ndarray]]) -> None:
        self._rows += [(len(self._families), kind, fold_of(trial), features) for kind, features in rows]
        self._families.append(trial.family)

    def __len__(self) -> int:
        return len(self._rows)

    def finish(self) -> "Rows":
        self.families = np.array(self._families)
        self.queries, self.kinds, self.folds, self.features = map(np.array, zip(*self._rows, strict=True))
        self.right = self.kinds == RIGHT
        return self

    @property
    def needs_rival(self) -> np.ndarray:
        """Which rows are of a sibling that differs in fine print alone. Only a contest can tell those."""
        return np.char.startswith(self.families, "numbered")[self.queries] & ~self.right

    @property
    def is_generated(self) -> np.ndarray:
        """Which rows are of a family with generated siblings."""
        return np.array([name.endswith(GENERATED) for name in self._families])[self.queries]

    def weights(self, used: np.ndarray, synthetic: float = 1.0) -> np.ndarray:
        """Weigh a query's right rows as one, and its wrong ones as the root of their number.

        The wrong rows of generated siblings are multiplied by `synthetic`.
        """
        sizes, groups = Counter(self._families), 2 * self.queries + self.right
        shares = [
            min(FAMILY_SIZE / sizes[name], 3.0) / (1 + name.endswith(REPEATED)) for name in self._families
        ]
        family = np.take(shares, self.queries) * np.where(self.is_generated, GENERATED_WEIGHT, 1)
        wrong = np.where(self.is_generated, synthetic, 1)
        counts = np.bincount(groups, used)[groups].clip(1)
        return family * np.where(self.right, 1 / counts, wrong / np.sqrt(counts))


def thumbnail_rows(trials: Iterable[Trial]) -> Rows:
    """Return the features that keypoints and thumbnails give, for every alignment."""
    rows = Rows()
    for trial in trials:
        found = labelled_alignments(trial, Judge(trial.query), -np.inf)
        rows.add(trial, [(each.kind, each.verdict.features) for each in found])
    return rows.finish()


class Compared(NamedTuple):
    """The rows for the three questions about detail.

    Attributes
    ----------
    pairs
        A query and a stored picture. The right ones show one thing.
    stored_pairs, leaders
        Two stored pictures, where the right ones show two things; and the row of `pairs` for the first.
    contests, differences, sides
        One of two rivals; their row of `stored_pairs`; and the rows of `pairs` for it and for the other.
    """

    pairs: Rows
    stored_pairs: Rows
    leaders: np.ndarray
    contests: Rows
    differences: np.ndarray
    sides: np.ndarray


def compare(trials: Iterable[Trial]) -> Compared:
    """Compare each query's detail with its most convincing pictures', and theirs with each other's."""
    pairs, stored_pairs, contests = Rows(), Rows(), Rows()
    leaders, differences, sides = [], [], []
    for trial in trials:
        judge, start = Judge(trial.query), len(pairs)
        found = list(with_detail(judge, labelled_alignments(trial, judge, MIN_GEOMETRY_LOG_ODDS)))
        pairs.add(trial, [(each.kind, each.verdict.features) for each in found])
        stored_rows, contest_rows = [], []
        for first, second, difference in islice(_differences(found, judge), MAX_STORED_PAIRS):
            two = found[first], found[second]
            features = contest_features(two[0].verdict, two[1].verdict, difference)
            contest_rows += [(each.kind, row) for each, row in zip(two, features, strict=True)]
            differences += [len(stored_pairs) + len(stored_rows)] * 2
            sides += [(start + first, start + second), (start + second, start + first)]
            stored_rows.append((WRONG if _show_one_thing(*two) else RIGHT, difference.features))
            leaders.append(start + first)
        stored_pairs.add(trial, stored_rows)
        contests.add(trial, contest_rows)
    return Compared(
        pairs=pairs.finish(),
        stored_pairs=stored_pairs.finish(),
        leaders=np.array(leaders),
        contests=contests.finish(),
        differences=np.array(differences),
        sides=np.array(sides),
    )


def _differences(found: Sequence[Labelled], judge: Judge) -> Iterator[tuple[int, int, Difference]]:
    """Yield how the pictures that agree most with the query differ from the others on their places."""
    agreement = [each.verdict.features[_SAME_AREA] * (each.kind != DISTRACTOR) for each in found]
    order = [at for at in np.argsort(agreement)[::-1].tolist() if agreement[at]]
    places = [Contender(at, each.verdict, judge, lambda: None, lambda: None) for at, each in enumerate(found)]
    # The best wrong picture leads too, as it does when the right one is not stored.
    for first in dict.fromkeys([*order[:1], *[at for at in order if found[at].kind == WRONG][:1]]):
        ours, others = found[first], [at for at in order if found[at].stored is not found[first].stored]
        for second in [at for at in others if places[first].faces(places[at])][: MAX_STORED_PAIRS // 2]:
            theirs = found[second]
            details = partial(tuple, [decode_detail(each.stored.detail) for each in (ours, theirs)])
            pair = StoredPair(ours.verdict, theirs.verdict)
            difference = pair.difference(ours.verdict, theirs.verdict, details)
            if difference and difference.log_odds > -np.inf:
                yield first, second, difference


def _show_one_thing(first: Labelled, second: Labelled) -> bool:
    names = [{label.name for label in each.stored.labels or ()} for each in (first, second)]
    return first.kind == second.kind and bool(names[0] & names[1])
