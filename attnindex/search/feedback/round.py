"""One round of feedback: the scan and the scores, as the marks steer them."""

from functools import partial

import numpy as np

from attnindex.description import FIRST_OBJECT, SCENE
from attnindex.results import Hit
from attnindex.search.batch import Batch
from attnindex.search.feedback.backdrop import Backdrop
from attnindex.search.feedback.bags import Bags, wanted_targets
from attnindex.search.feedback.examples import Examples
from attnindex.search.feedback.marks import Marks
from attnindex.search.ranking import Search, rank
from attnindex.search.scan import scan
from attnindex.search.sphere import unit

TEMPERATURE, BOX_TEMPERATURE = 0.2, 0.09  # Of top-down attention; a box says that one region is wanted.
SCENE_SHARE = 0.2  # Marks may be about the whole picture, so it is a candidate beside the regions.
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
        bags = self._bags(search.query.batch, asked, whole=False)
        bags += self._bags(self._marked, search.compare(self._marked).prior, whole=True)
        self._target, targets = wanted_targets(bags, right, temperature)
        self._wanted, pooled = bags.attend(targets, temperature)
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
        ids, costs = scan(search.snapshot, direction[None], np.ones(1), scene=scene)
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
        steered, pooled = self._bags(batch, plain.prior, whole=True).attend(self._target, self._temperature)
        values = self._decision(unit(self._backdrop.whiten(pooled) * self._weights))
        scores = (1 + np.tanh((values + PLAIN_WEIGHT * (plain.scores - 0.5)) / 2)) / 2
        if not self._search.query.boxed:  # As in a plain search, an object locates the match if one can.
            steered = np.where(batch.positions >= FIRST_OBJECT, steered, 1e-30 * steered)
        return scores.clip(lowest, highest), batch.best(steered)

    def _bags(self, batch: Batch, prior: np.ndarray, *, whole: bool) -> Bags:
        if whole and not self._search.query.boxed:
            prior = prior + SCENE_SHARE * (batch.positions == SCENE)
        return Bags(self._backdrop.sphere.place(self._search.space.vectors(batch)), batch.offsets, prior)
