"""One picture's keypoints against an index: the images that they vote for, and the verdict on each."""

import math
from functools import cached_property

import numpy as np

from attnindex.matching.verdict import CHANCE, TRIES, VERIFIED_GEOMETRY, Verdict, judge
from attnindex.search.candidates import cheapest, find_candidates
from attnindex.search.filters import Filter
from attnindex.search.votes import count_votes
from attnindex.vision.keypoints.values import Keypoints

CHUNK = 1024  # Images aligned at once, which bounds the memory of an exact search.

# An alignment lifts nothing at a `geometry` of `CHANCE`, and in full at `BEYOND_CHANCE`. Past `USUAL_COUNT`
# images chance gives more, so both rise by `PER_DECADE` for each tenfold growth.
BEYOND_CHANCE, USUAL_COUNT, PER_DECADE = 6.4, 5000, 2.5
# The lift by `identity`. Another flavour of the product, at about -2, still outranks look-alikes; a shared
# background, at about -7, gains nothing.
LIFTS = (-4.2, -3.1, -2, 0, 2, 6), (0, 0.12, 0.5, 0.86, 0.95, 1)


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
        self._allowed, self._margins, self._tries = allowed, margins, tries
        self._chance = CHANCE + PER_DECADE * math.log10(max(self.snapshot.count / USUAL_COUNT, 1))
        self._judged: dict[int, list[Verdict]] = {}

    @cached_property
    def _votes(self) -> tuple[np.ndarray, np.ndarray]:
        """The ids that have any votes, and their costs."""
        if self._keypoints is None:
            return np.empty(0, np.int64), np.empty(0)
        votes = count_votes(
            self.snapshot, self._allowed.possible(), self._keypoints.signatures, self._margins
        )
        return (voted := np.flatnonzero(votes > 0)), -votes[voted]

    def most_voted(self, count: int) -> np.ndarray:
        """Return the ids of about `count` allowed images with the most votes, or of all that have any."""
        return find_candidates(self._allowed, count, lambda *wanted: cheapest(*self._votes, *wanted))

    def verdicts(self, ids: np.ndarray) -> list[tuple[int, Verdict]]:
        """Return the id and the verdict of each alignment of these images that chance does not explain."""
        if self._keypoints is None:
            return []
        new = [image_id for image_id in ids.tolist() if image_id not in self._judged]
        for chunk in (new[start : start + CHUNK] for start in range(0, len(new), CHUNK)):
            found = judge(self._keypoints, self.snapshot.packed_keypoints(chunk), self._tries)
            self._judged.update(zip(chunk, found, strict=True))
        return [
            (image_id, verdict)
            for image_id in ids.tolist()
            for verdict in self._judged[image_id]
            if verdict.geometry > self._chance or verdict.geometry >= VERIFIED_GEOMETRY
        ]

    def best(self, ids: np.ndarray) -> dict[int, Verdict]:
        """Return the best verdict on each of these images that has one, by id."""
        return dict(sorted(self.verdicts(ids), key=lambda found: (found[1].verified, self.lift(found[1]))))

    def lift(self, verdict: Verdict) -> float:
        """Return how much a verdict raises the score that an image has by its regions, in 0..1."""
        beyond = min(max((verdict.geometry - self._chance) / (BEYOND_CHANCE - CHANCE), 0), 1)
        return beyond * float(np.interp(verdict.identity, *LIFTS))
