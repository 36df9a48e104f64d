"""The three ways to learn from marks."""

from collections.abc import Callable

from attnindex.feedback.examples import Decision, Examples
from attnindex.feedback.svm import Settings, train
from attnindex.feedback.swarm import choose
from attnindex.vectors import unit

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
