"""One round of feedback: the candidates and the scores, as the marks steer them."""

from collections.abc import Mapping

import numpy as np

from attnindex.feedback.bags import wanted_targets
from attnindex.feedback.collection_sample import CollectionSample
from attnindex.feedback.examples import Examples
from attnindex.feedback.marks import Marks
from attnindex.matching.verdict import Verdict
from attnindex.search.batch import Batch
from attnindex.search.candidates import cheapest
from attnindex.search.filters import Filter
from attnindex.search.scan import scan
from attnindex.search.scoring import Comparison, Scorer, Scores, score_in_chunks
from attnindex.search.verification import Verifier
from attnindex.vision.description import FIRST_OBJECT, SCENE, UNIT
from attnindex.vision.vectors import unit

TEMPERATURE, BOX_TEMPERATURE = 0.25, 0.09  # Of top-down attention; a box says that one region is wanted.
MARKED_TEMPERATURE = 0.12  # Sharper in marked images, where the wanted region is known to be.
SCENE_SHARE = 0.2  # Marks may be about the whole picture, so it is a candidate beside the regions.
SPLIT = 8.0  # Two equal objects leave exp(-SPLIT / 2) of the weight on the regions that span both.
UNMARKED = 100  # Images of the sample that stand for what the user did not ask for.
PLAIN_WEIGHT = 0.5  # Of the score without feedback, which steadies the ranking while marks are few.
ALIGNED_MARKS = 50  # This many of each kind are aligned with the query, to find the part that they are about.
SAME_INLIERS = 0.45  # A mark with less of a verified image's is another flavour, or there by chance.
SCAN_AWAY = 0.5  # Of the irrelevant mean, in the direction that the scan looks for.
MARGIN = 1e-6  # Unmarked images score strictly between the marked ones.


class FeedbackRanker:
    """What is learnt from a query and its marks. Nothing is kept from one round to the next."""

    def __init__(self, scorer: Scorer, marks: Marks) -> None:
        self._scorer, self._marks = scorer, marks
        self.matcher, self.query = scorer.matcher, scorer.query
        self._sample = sample = CollectionSample.of(scorer)
        self._temperature = temperature = BOX_TEMPERATURE if scorer.query.boxed else TEMPERATURE
        self._right = right = 1 + len(marks.relevant)
        self._marked = Batch.load(scorer.snapshot, marks.ids)
        asked = np.zeros(len(scorer.query.description.regions))
        asked[scorer.used] = scorer.significance
        found = self._with_scene(self._marked, scorer.compare(self._marked).prior)
        bags = sample.bags_of(scorer.asked, _singled_out(scorer.asked, asked))
        bags += sample.bags_of(self._marked, _singled_out(self._marked, found))
        self._target, targets = wanted_targets(bags, right, MARKED_TEMPERATURE)
        self._wanted, pooled = bags.attend(targets, MARKED_TEMPERATURE)
        unmarked = sample.bags.attend(self._target, temperature)[1][~np.isin(sample.ids, marks.ids)]
        examples = Examples(*map(sample.whiten, (pooled[:right], pooled[right:], unmarked[:UNMARKED])))
        self._weights = examples.feature_weights()
        self._decision = marks.learner(examples.weighted(self._weights))

    def candidates(self, allowed: Filter, size: int) -> np.ndarray:
        """Return the relevant images, and about `size` more whose codes lie in the direction of the marks."""
        scorer, marked = self._scorer, self._marked
        if not scorer.matcher.coded:
            return allowed.ids()
        images = [scorer.query.description.regions, *np.split(marked.rows, marked.offsets[1:-1])]
        wanted = np.split(self._wanted, np.cumsum([len(rows) for rows in images[:-1]]))
        rotate = scorer.matcher.sketch.rotate
        pooled = np.array([w @ unit(rotate(r["descriptor"])) for w, r in zip(wanted, images, strict=True)])
        right, wrong = pooled[: self._right], pooled[self._right :]
        direction = right.mean(axis=0) - SCAN_AWAY * wrong.sum(axis=0) / max(len(wrong), 1)
        ids, costs = scan(
            scorer.snapshot,
            allowed.pool,
            direction[None],
            np.ones(1),
            scene=scorer.scene,
            temperature=self._temperature,
        )
        costs[np.isin(ids, self._marks.relevant)] = costs.min()
        return cheapest(ids, costs, allowed, size + len(self._marks.ids))

    def score(self, ids: np.ndarray) -> Scores:
        """Score the relevant images 1, the irrelevant ones 0, and the others by what was learnt."""
        scores = score_in_chunks(self._scorer.snapshot, ids, self._compare)
        scores.values[np.isin(ids, self._marks.relevant)] = 1
        scores.values[np.isin(ids, self._marks.irrelevant)] = 0
        return scores

    def lift(self, scores: Scores, aligned: Mapping[int, Verdict], verifier: Verifier) -> Scores:
        """Let geometry lift the verified images whose place in the query the marks do not speak against."""
        marks = self._marks
        sure = {
            image_id: found
            for image_id, found in aligned.items()
            if found.verified and image_id not in marks.ids
        }
        if not sure:
            return scores
        right, wrong = (verifier.verdicts(ids[:ALIGNED_MARKS]) for ids in (marks.relevant, marks.irrelevant))

        def is_wanted(found: Verdict) -> bool:
            backing = (mark for _, mark in right if mark.verified)
            opposing = (mark for _, mark in wrong if mark.inlier_score > SAME_INLIERS * found.inlier_score)
            asked_for = not len(marks.relevant) or any(map(found.shares_place_with, backing))
            return asked_for and not any(map(found.shares_place_with, opposing))

        wanted = {image_id: found for image_id, found in sure.items() if is_wanted(found)}
        return self._scorer.lift(scores, wanted, verifier)

    def _compare(self, batch: Batch) -> Comparison:
        plain = self._scorer.compare(batch)
        bags = self._sample.bags_of(batch, self._with_scene(batch, plain.prior))
        steered, pooled = bags.attend(self._target, self._temperature)
        values = self._decision(unit(self._sample.whiten(pooled) * self._weights))
        scores = (1 + np.tanh((values + PLAIN_WEIGHT * (plain.scores - 0.5)) / 2)) / 2
        return plain._replace(
            scores=scores.clip(MARGIN, 1 - MARGIN), matches=self._scorer.matching_rows(batch, steered)
        )

    def _with_scene(self, batch: Batch, prior: np.ndarray) -> np.ndarray:
        return prior if self._scorer.query.boxed else prior + SCENE_SHARE * (batch.positions == SCENE)


def _singled_out(batch: Batch, prior: np.ndarray) -> np.ndarray:
    """Turn from the scene and the attended region to the objects, in images where they span several.

    Pictures of two things resemble each other as wholes, which would hide the one thing that they share.
    """
    boxes, objects = batch.rows["box"] / UNIT, prior * (batch.positions >= FIRST_OBJECT)
    shares = batch.shares(objects)
    leading = boxes[batch.best(objects)[batch.owners]]
    apart = (np.maximum(boxes[:, :2], leading[:, :2]) >= np.minimum(boxes[:, 2:], leading[:, 2:])).any(axis=1)
    elsewhere = np.add.reduceat(shares * apart, batch.offsets[:-1])[batch.owners]
    return np.where(batch.positions < FIRST_OBJECT, prior * np.exp(-SPLIT * elsewhere), prior)
