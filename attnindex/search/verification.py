"""One picture's keypoints against an index: the images that they vote for, and the verdict on each."""

import math
from functools import partial

import numpy as np

from attnindex.matching.agreement import QUERY_ATTENTION, STORED_ATTENTION
from attnindex.matching.verdict import CHANCE, TRIES, Judge, Verdict
from attnindex.search.candidates import cheapest, find_candidates
from attnindex.search.filters import Filter
from attnindex.search.votes import Voters
from attnindex.vision.keypoints.values import Keypoints

# The lists that are read for each keypoint, at first and in a deep count. Lists grow with the collection, so
# they are at most `PROBED_IMAGES` over its size.
PROBES, PROBED_IMAGES = (1.5, 10), (700_000, 3_000_000)
CHUNK = 1024  # Images aligned at once, which bounds the memory of an exact search.

# A verdict's lift is the product of three ramps, tuned for ranking. The first rises with its `geometry`.
# Chance gives more alignments among more images, so past `USUAL_COUNT` those odds fall as the index grows.
BY_GEOMETRY, USUAL_COUNT = ((CHANCE, -2.5), (0, 1)), 5000
BY_ATTENTION = (0, 0.8), (0, 1)  # That of its inliers, which is low on a shared background.
BY_LOG_ODDS = (-9, -6, -4, -2, 0, 1, 5), (0.03, 0.1, 0.25, 0.46, 0.85, 0.95, 1)


class Verifier:
    """Votes are counted once, and each image is judged once, however often they are asked for."""

    def __init__(
        self,
        allowed: Filter,
        keypoints: Keypoints | None,
        margins: np.ndarray | None = None,
        tries: int = TRIES,
    ) -> None:
        self.snapshot = allowed.snapshot
        self._keypoints = keypoints if self.snapshot.header.with_keypoints else None
        self._judge = Judge(self._keypoints, tries) if self._keypoints else None
        self._voters = Voters(allowed, self._keypoints.signatures, margins) if self._keypoints else None
        self._allowed, self._counted = allowed, dict[bool, tuple[np.ndarray, np.ndarray]]()
        self._growth = math.log(max(self.snapshot.count / USUAL_COUNT, 1))
        self._judged: dict[int, list[Verdict]] = {}

    def most_voted(self, count: int, *, deep: bool = True, among: Filter | None = None) -> np.ndarray:
        """Return the ids of about `count` allowed images with the most votes, or of all that have any.

        A `deep` count reads several times as many lists, which a hard view of an object needs. `among` may
        allow fewer images still.
        """
        return find_candidates(
            among or self._allowed, count, lambda *wanted: cheapest(*self._costs(deep), *wanted)
        )

    def _costs(self, deep: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return the ids that have any votes, and their costs."""
        if self._voters is None:
            return np.empty(0, np.int64), np.empty(0)
        if deep not in self._counted:
            ids, votes = self._voters.count(min(PROBES[deep], PROBED_IMAGES[deep] / self.snapshot.count))
            self._counted[deep] = ids, -votes
        return self._counted[deep]

    def verdicts(self, ids: np.ndarray) -> list[tuple[int, Verdict]]:
        """Return the id and the verdict of each alignment of these images."""
        if self._judge is None:
            return []
        new = [image_id for image_id in ids.tolist() if image_id not in self._judged]
        for chunk in (new[start : start + CHUNK] for start in range(0, len(new), CHUNK)):
            found = self._judge(self.snapshot.packed_keypoints(chunk), partial(self._detail, chunk))
            self._judged.update(zip(chunk, found, strict=True))
        return [(image_id, verdict) for image_id in ids.tolist() for verdict in self._judged[image_id]]

    def _detail(self, ids: list[int], at: int) -> bytes | None:
        return self.snapshot.detail_or_preview(ids[at])

    def best(self, ids: np.ndarray) -> dict[int, Verdict]:
        """Return the best verdict on each of these images that has one, by id."""
        return dict(
            sorted(
                self.verdicts(ids),
                key=lambda found: (found[1].verified, self.lift(found[1]), found[1].log_odds),
            )
        )

    def lift(self, verdict: Verdict) -> float:
        """Return how much a verdict raises the score that an image has by its regions, in 0..1."""
        lift = float(np.interp(verdict.log_odds, *BY_LOG_ODDS))
        if verdict.verified:
            return lift
        attention = verdict.measures[[QUERY_ATTENTION, STORED_ATTENTION]].max()
        return lift * float(
            np.interp(verdict.geometry - self._growth, *BY_GEOMETRY) * np.interp(attention, *BY_ATTENTION)
        )
