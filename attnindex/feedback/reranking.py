"""One round of relevance feedback, which finds candidates and scores them under the user's marks."""

from collections.abc import Mapping

import numpy as np

from attnindex.feedback.bags import attention_targets
from attnindex.feedback.collection_sample import CollectionSample
from attnindex.feedback.examples import Examples
from attnindex.feedback.marks import Marks
from attnindex.matching.verdict import Verdict
from attnindex.matching.weights import sigmoid
from attnindex.search.batch import Batch
from attnindex.search.budget import Budget
from attnindex.search.candidates import lowest_cost
from attnindex.search.filters import Filter
from attnindex.search.scan import scan
from attnindex.search.scoring import Comparison, Scorer, Scores, score_in_chunks
from attnindex.search.verification import Verifier
from attnindex.vision.description import FIRST_OBJECT, SCENE, UINT16_SCALE
from attnindex.vision.vectors import l2_normalise

TEMPERATURE = 0.25  # The softmax temperature of top-down attention.
BOX_TEMPERATURE = 0.09  # Attention is sharper for a query with a box, which says that one region is wanted.
MARKED_TEMPERATURE = 0.12  # It is also sharper in marked images, which are known to hold the wanted region.
SCENE_PRIOR = 0.2  # Marks may be about the whole picture, so the scene competes with the regions.
# The scene and the attended region lose weight in an image of several objects. With two equal objects, they
# keep exp(-MULTI_OBJECT_PENALTY / 2) of it.
MULTI_OBJECT_PENALTY = 8.0
MAX_UNMARKED = 100  # This many sampled images serve as weak negative examples.
BASE_SCORE_WEIGHT = 0.5  # The score without feedback steadies the ranking while there are few marks.
# This many marks of each kind are aligned with the query, to see which part they mean.
MAX_ALIGNED_MARKS = 50
# An irrelevant mark speaks against a verified image only if it has over this share of that image's inlier
# score. With less, it is another variant of the object, or aligns by chance.
MIN_OPPOSING_INLIER_RATIO = 0.45
SCAN_IRRELEVANT_WEIGHT = 0.5  # The scan's query is a Rocchio update, with this weight on the irrelevant mean.
SCORE_MARGIN = 1e-6  # Unmarked images score strictly between the marked ones.


class FeedbackRanker:
    """A ranker that learns from a query and its marks. Nothing is kept from one round to the next."""

    trusts_verdicts = False

    def __init__(self, scorer: Scorer, marks: Marks) -> None:
        self._scorer, self._marks = scorer, marks
        self.matcher, self.query = scorer.matcher, scorer.query
        self._sample = sample = CollectionSample.of(scorer)
        self._temperature = temperature = BOX_TEMPERATURE if scorer.query.boxed else TEMPERATURE
        self._relevant_count = relevant_count = 1 + len(marks.relevant)
        self._marked = Batch.load(scorer.snapshot, marks.ids)
        query_prior = np.zeros(len(scorer.query.description.regions))
        query_prior[scorer.used] = scorer.significance
        marked_prior = self._with_scene(self._marked, scorer.compare(self._marked).prior)
        bags = sample.bags_of(scorer.asked, _favour_objects(scorer.asked, query_prior))
        bags += sample.bags_of(self._marked, _favour_objects(self._marked, marked_prior))
        self._target, targets = attention_targets(bags, relevant_count, MARKED_TEMPERATURE)
        self._significances, pooled = bags.attend(targets, MARKED_TEMPERATURE)
        unmarked = sample.bags.attend(self._target, temperature)[1][~np.isin(sample.ids, marks.ids)]
        examples = Examples(
            relevant=sample.whiten(pooled[:relevant_count]),
            irrelevant=sample.whiten(pooled[relevant_count:]),
            unmarked=sample.whiten(unmarked[:MAX_UNMARKED]),
        )
        self._weights = examples.feature_weights()
        self._decision = marks.learner(examples.weighted(self._weights))

    def candidates(self, allowed: Filter, budget: Budget) -> np.ndarray:
        """Return the relevant images, and a shortlist whose codes lie in the direction of the marks."""
        scorer, marked = self._scorer, self._marked
        if not scorer.matcher.coded:
            return allowed.ids()
        images = [scorer.query.description.regions, *np.split(marked.rows, marked.offsets[1:-1])]
        significances = np.split(self._significances, np.cumsum([len(rows) for rows in images[:-1]]))
        rotate = scorer.matcher.simhash.rotate
        pooled = np.array(
            [w @ l2_normalise(rotate(r["descriptor"])) for w, r in zip(significances, images, strict=True)]
        )
        relevant, irrelevant = pooled[: self._relevant_count], pooled[self._relevant_count :]
        direction = relevant.mean(axis=0) - SCAN_IRRELEVANT_WEIGHT * irrelevant.sum(axis=0) / max(
            len(irrelevant), 1
        )
        ids, costs = scan(
            scorer.snapshot,
            allowed.pool,
            direction[None],
            np.ones(1),
            num_rescanned=budget.num_rescanned,
            scene=scorer.scene,
            temperature=self._temperature,
        )
        costs[np.isin(ids, self._marks.relevant)] = costs.min()
        return lowest_cost(ids, costs, allowed, budget.shortlist + len(self._marks.ids))

    def score(self, ids: np.ndarray) -> Scores:
        """Score the relevant images 1, the irrelevant ones 0, and the others by what was learnt."""
        scores = score_in_chunks(self._scorer.snapshot, ids, self._compare)
        scores.values[np.isin(ids, self._marks.relevant)] = 1
        scores.values[np.isin(ids, self._marks.irrelevant)] = 0
        return scores

    def lift(self, scores: Scores, aligned: Mapping[int, Verdict], verifier: Verifier) -> Scores:
        """Raise the verified images' scores, unless the marks speak against their place in the query."""
        marks = self._marks
        verified = {
            image_id: found
            for image_id, found in aligned.items()
            if found.verified and image_id not in marks.ids
        }
        if not verified:
            return scores
        relevant, irrelevant = (
            verifier.verdicts(ids[:MAX_ALIGNED_MARKS]) for ids in (marks.relevant, marks.irrelevant)
        )

        def is_wanted(found: Verdict) -> bool:
            supporting = (mark for _, mark in relevant if mark.verified)
            opposing = (
                mark
                for _, mark in irrelevant
                if mark.inlier_score > MIN_OPPOSING_INLIER_RATIO * found.inlier_score
            )
            asked_for = not len(marks.relevant) or any(map(found.shares_place_with, supporting))
            return asked_for and not any(map(found.shares_place_with, opposing))

        wanted = {image_id: found for image_id, found in verified.items() if is_wanted(found)}
        return self._scorer.lift(scores, wanted, verifier)

    def _compare(self, batch: Batch) -> Comparison:
        base = self._scorer.compare(batch)
        bags = self._sample.bags_of(batch, self._with_scene(batch, base.prior))
        steered, pooled = bags.attend(self._target, self._temperature)
        values = self._decision(l2_normalise(self._sample.whiten(pooled) * self._weights))
        scores = sigmoid(values + BASE_SCORE_WEIGHT * (base.scores - 0.5))
        return base._replace(
            scores=scores.clip(SCORE_MARGIN, 1 - SCORE_MARGIN),
            matches=self._scorer.matching_rows(batch, steered),
        )

    def _with_scene(self, batch: Batch, prior: np.ndarray) -> np.ndarray:
        return prior if self._scorer.query.boxed else prior + SCENE_PRIOR * (batch.positions == SCENE)


def _favour_objects(batch: Batch, prior: np.ndarray) -> np.ndarray:
    """Move the prior from the scene and the attended region to the objects, where there are several.

    Pictures of two things resemble each other as wholes, which would hide the one thing that they share.
    """
    boxes, objects = batch.rows["box"] / UINT16_SCALE, prior * (batch.positions >= FIRST_OBJECT)
    shares = batch.shares(objects)
    leading = boxes[batch.best(objects)[batch.owners]]
    apart = (np.maximum(boxes[:, :2], leading[:, :2]) >= np.minimum(boxes[:, 2:], leading[:, 2:])).any(axis=1)
    elsewhere = np.add.reduceat(shares * apart, batch.offsets[:-1])[batch.owners]
    return np.where(batch.positions < FIRST_OBJECT, prior * np.exp(-MULTI_OBJECT_PENALTY * elsewhere), prior)
