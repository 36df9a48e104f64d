"""The images that a user has marked, and the three ways to learn from them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from attnindex.feedback.examples import Decision, Examples
from attnindex.feedback.svm import DEFAULT_SETTINGS, SvmSettings, train
from attnindex.feedback.swarm import tune_svm
from attnindex.store import Snapshot
from attnindex.vision.vectors import l2_normalise

Learner = Callable[[Examples], Decision]

# Rocchio's update subtracts this share of the irrelevant mean. That mean is near the query, so subtracting
# all of it would leave mostly noise.
ROCCHIO_IRRELEVANT_WEIGHT = 0.5
# An SVM rates images like one stray mark as high as images like many marks that agree. Rocchio's score does
# not, so it gets this share of the decision.
ROCCHIO_SHARE = 0.15


def rocchio(examples: Examples) -> Decision:
    """Move the query toward the relevant images and away from the irrelevant ones, by Rocchio's update."""
    away = ROCCHIO_IRRELEVANT_WEIGHT * examples.irrelevant.sum(axis=0) / max(len(examples.irrelevant), 1)
    query = l2_normalise(examples.relevant.mean(axis=0) - away)
    return lambda images: 3 * images @ query - 1  # Relevant images have a cosine of about 2/3.


def svm(examples: Examples, settings: SvmSettings = DEFAULT_SETTINGS) -> Decision:
    """Train an SVM, and blend its decision with Rocchio's."""
    machine, moved = train(examples, settings), rocchio(examples)
    return lambda images: (1 - ROCCHIO_SHARE) * machine(images) + ROCCHIO_SHARE * moved(images)


def swarm(examples: Examples) -> Decision:
    """Train an SVM whose marks and settings are chosen by particle swarm optimisation."""
    kept, settings = tune_svm(examples)
    return svm(kept, settings)


LEARNERS: dict[str, Learner] = {"move": rocchio, "svm": svm, "swarm": swarm}
DEFAULT_LEARNER = "svm"


@dataclass(frozen=True, eq=False)
class Marks:
    """The ids of the marked images, sorted by key so that the order of marking does not matter."""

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
        positives, negatives = _keys("relevant", relevant), _keys("irrelevant", irrelevant)
        if both := positives & negatives:
            raise ValueError(f"{min(both)!r} is marked both relevant and irrelevant")
        if not (positives or negatives):
            return None
        return cls(
            relevant=np.array([snapshot.id_of(key) for key in sorted(positives)], np.int64),
            irrelevant=np.array([snapshot.id_of(key) for key in sorted(negatives)], np.int64),
            learner=LEARNERS[feedback or DEFAULT_LEARNER],
        )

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
