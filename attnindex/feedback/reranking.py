"""One round of feedback: the scan and the scores, as the marks steer them."""

from functools import partial

import numpy as np

from attnindex.description import FIRST_OBJECT, SCENE, UNIT
from attnindex.feedback.bags import wanted_targets
from attnindex.feedback.collection_sample import Backdrop
from attnindex.feedback.examples import Examples
from attnindex.feedback.marks import Marks
from attnindex.results import Hit
from attnindex.search.batch import Batch
from attnindex.search.scan import scan
from attnindex.search.scoring import Search, rank
from attnindex.search.spaces.sphere import unit

TEMPERATURE, BOX_TEMPERATURE = 0.25, 0.09  # Of top-down attention; a box says that one region is wanted.
MARKED_TEMPERATURE = 0.12  # Sharper in marked images, where the wanted region is known to be.
SCENE_SHARE = 0.2  # Marks may be about the whole picture, so it is a candidate beside the regions.
SPLIT = 8.0  # Two equal objects leave exp(-SPLIT / 2) of the weight on the regions that span both.
UNMARKED = 100  # Images of the backdrop that stand for what the user did not ask for.
PLAIN_WEIGHT = 0.5  # Of the score without feedback, which steadies the ranking while marks are few.
SCAN_AWAY = 0.5  # Of the irrelevant mean, in the direction that the scan looks for.
MARGIN = 1e-6  # Unmarked images score strictly between the marked ones.


class Round:
    """What is learnt from a search and its marks. Nothing is kept from one round to the next."""

    def __init__(self, search: Search, marks: Marks) -> None:
        self._search, self._marks = search, marks
        self._backdrop = backdrop = Backdrop.of(search)
        self._temperature = temperature = BOX_TEMPERATURE if search.query.boxed else TEMPERATURE
        self._right = right = 1 + len(marks.relevant)
        self._marked = Batch.load(search.snapshot, marks.ids)
        asked = np.zeros(len(search.query.description.regions))
        asked[search.used] = search.significance
        found = self._with_scene(self._marked, search.compare(self._marked).prior)
        bags = backdrop.bags_of(search.query.batch, _singled_out(search.query.batch, asked))
        bags += backdrop.bags_of(self._marked, _singled_out(self._marked, found))
        self._target, targets = wanted_targets(bags, right, MARKED_TEMPERATURE)
        self._wanted, pooled = bags.attend(targets, MARKED_TEMPERATURE)
        unmarked = backdrop.bags.attend(self._target, temperature)[1][~np.isin(backdrop.ids, marks.ids)]
        examples = Examples(*map(backdrop.whiten, (pooled[:right], pooled[right:], unmarked[:UNMARKED])))
        self._weights = examples.feature_weights()
        self._decision = marks.learner(examples.weighted(self._weights))

    def scan(self) -> tuple[np.ndarray, np.ndarray]:
        """Return every image's id and its cost by the codes. The relevant images are the cheapest."""
        search, marked = self._search, self._marked
        images = [search.query.description.regions, *np.split(marked.rows, marked.offsets[1:-1])]
        wanted = np.split(self._wanted, np.cumsum([len(rows) for rows in images[:-1]]))
        rotate = search.matching.sketch.rotate
        pooled = np.array([w @ unit(rotate(r["descriptor"])) for w, r in zip(wanted, images, strict=True)])
        right, wrong = pooled[: self._right], pooled[self._right :]
        direction = right.mean(axis=0) - SCAN_AWAY * wrong.sum(axis=0) / max(len(wrong), 1)
        scene = search.query.options.focus == "scene"
        ids, costs = scan(
            search.snapshot, direction[None], np.ones(1), scene=scene, temperature=self._temperature
        )
        costs[np.searchsorted(ids, self._marks.relevant)] = costs.min()
        return ids, costs

    def rank(self, ids: np.ndarray, k: int) -> list[Hit]:
        """Return the best `k` of these images: the relevant ones score 1, and the irrelevant ones 0."""
        marks, hits = self._marks, list[Hit]()
        for part, lowest, highest in (
            (np.isin(ids, marks.relevant), 1.0, 1.0),
            (~np.isin(ids, marks.ids), MARGIN, 1 - MARGIN),
            (np.isin(ids, marks.irrelevant), 0.0, 0.0),
        ):
            if len(hits) < k:
                judge = partial(self._judge, lowest, highest)
                hits += rank(self._search.snapshot, ids[part], judge, k - len(hits))
        return hits

    def _judge(self, lowest: float, highest: float, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        plain = self._search.compare(batch)
        bags = self._backdrop.bags_of(batch, self._with_scene(batch, plain.prior))
        steered, pooled = bags.attend(self._target, self._temperature)
        values = self._decision(unit(self._backdrop.whiten(pooled) * self._weights))
        scores = (1 + np.tanh((values + PLAIN_WEIGHT * (plain.scores - 0.5)) / 2)) / 2
        return scores.clip(lowest, highest), self._search.matches(batch, steered)

    def _with_scene(self, batch: Batch, prior: np.ndarray) -> np.ndarray:
        return prior if self._search.query.boxed else prior + SCENE_SHARE * (batch.positions == SCENE)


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
