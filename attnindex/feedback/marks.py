"""The images that a user has marked, and the three ways to learn from them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from attnindex.feedback.examples import Decision, Examples
from attnindex.feedback.svm import Settings, train
from attnindex.feedback.swarm import choose
from attnindex.store import Snapshot
from attnindex.vision.vectors import unit

Learner = Callable[[Examples], Decision]

AWAY = 0.5  # Of the irrelevant mean. It is near the query, so all of it would leave mostly noise.

# An SVM rates the likes of one stray mark as high as those of many that agree. The moved query does not.
MOVED_SHARE = 0.15


def move(examples: Examples) -> Decision:
    """Move the query to the mean of the relevant images, and away from the irrelevant ones (Rocchio)."""
    away = AWAY * examples.wrong.sum(axis=0) / max(len(examples.wrong), 1)
    query = unit(examples.right.mean(axis=0) - away)
    return lambda images: 3 * images @ query - 1  # Relevant images have a cosine of about 2/3.


def svm(examples: Examples) -> Decision:
    return _steadied(train(examples, Settings()), examples)


def swarm(examples: Examples) -> Decision:
    kept, settings = choose(examples)
    return _steadied(train(kept, settings), kept)


def _steadied(machine: Decision, examples: Examples) -> Decision:
    moved = move(examples)
    return lambda images: (1 - MOVED_SHARE) * machine(images) + MOVED_SHARE * moved(images)


LEARNERS: dict[str, Learner] = {"move": move, "svm": svm, "swarm": swarm}
DEFAULT_LEARNER = "svm"


@dataclass(frozen=True, eq=False)
class Marks:
    """Ids in the order of their keys, so that the order of marking does not matter."""

    relevant: np.ndarray
    irrelevant: np.ndarray
    learner: Learner

    @classmethod
    def read(
        cls,
        snapshot: Snapshot,
        relevant: Iterable[str] | None,
        irrelevant: Iterable[str] | None,
        feedback: str | None,
    ) -> Self | None:
        """Check the feedback options of `Index.query`. Return None if nothing is marked."""
        if feedback not in (None, *LEARNERS):
            raise ValueError(f"feedback={feedback!r}: it takes one of {', '.join(map(repr, LEARNERS))}")
        right, wrong = _keys("relevant", relevant), _keys("irrelevant", irrelevant)
        if both := right & wrong:
            raise ValueError(f"{min(both)!r} is marked both relevant and irrelevant")
        if not (right or wrong):
            return None
        ids = [np.array([snapshot.id_of(key) for key in sorted(keys)], np.int64) for keys in (right, wrong)]
        return cls(ids[0], ids[1], LEARNERS[feedback or DEFAULT_LEARNER])

    @property
    def ids(self) -> np.ndarray:
        return np.concatenate([self.relevant, self.irrelevant])


def _keys(name: str, marked: Iterable[str] | None) -> set[str]:
    if marked is None:
        return set()
    if isinstance(marked, str | bytes) or not isinstance(marked, Iterable):
        raise TypeError(f"{name} takes a list of keys, such as {name}=[hit.key], not {type(marked).__name__}")
    keys = list(marked)
    for key in keys:
        if not isinstance(key, str):
            raise TypeError(f"{name} takes keys, which are text, not {type(key).__name__}")
    return set(keys)
