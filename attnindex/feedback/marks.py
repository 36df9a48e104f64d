"""The images that a user has marked, and how to learn from them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from attnindex.feedback.learners import DEFAULT_LEARNER, LEARNERS, Learner
from attnindex.store import Snapshot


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
