"""`Index.evaluate`: how often `identify` names the right thing in photos whose labels are known."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence, Sized
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from attnindex.display.text import counted, printable
from attnindex.display.views import Scene
from attnindex.errors import ImageError
from attnindex.images import ImageInput, Source, read
from attnindex.ingest.report import Failure, Progress, ProgressCounter, failure
from attnindex.results import Answer
from attnindex.search.filters import Filter
from attnindex.search.options import check_field_name, group_of, thing_of
from attnindex.store.overwriting import check_output

THRESHOLDS = 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99
MAX_NOTEBOOK_FAILURES = 20
MAX_PAGE_FAILURES = 500  # Each takes about 100 KB of the page.

Result = Literal["right", "wrong", "unanswered"]


class Shares(NamedTuple):
    """The shares of some `photos` that were answered rightly, wrongly and not at all. They sum to 1."""

    right: float
    wrong: float
    unanswered: float
    photos: int

    @classmethod
    def of(cls, results: Iterable[Result]) -> "Shares":
        counts = Counter(results)
        total = counts.total()
        return cls(counts["right"] / total, counts["wrong"] / total, counts["unanswered"] / total, total)


@dataclass(frozen=True)
class Outcome:
    """The `answer` to one photo. `source` is its path, or else its position."""

    source: str
    label: Any
    answer: Answer
    _is_first_right: bool = field(repr=False)

    @property
    def result(self) -> Result:
        return self.result_if(named=self.answer.hit is not None)

    def result_if(self, *, named: bool) -> Result:
        """Return the result if the first candidate is named, or if none is, which is right for a stranger."""
        if named:
            return "right" if self._is_first_right else "wrong"
        return "right" if self.label is None else "unanswered"


class Evaluation:
    """What `identify` made of some labelled photos.

    Attributes
    ----------
    right, wrong, unanswered
        The shares of all photos, if sure and likely answers are taken. A stranger is right if it gets none.
    sure
        The `Shares` if only sure answers are taken.
    by_threshold
        The `Shares` if the first candidate is taken whenever the answer has at least this confidence.
    by_label
        The `Shares` of each label's photos, the worst first.
    failures
        The `Outcome` of each photo that was not right: the wrong ones first, and the most confident first.
    unreadable
        A `Failure` for each photo that could not be read. These count in no share.
    """

    def __init__(
        self,
        outcomes: Sequence[Outcome],
        scenes: dict[int, Scene],
        unreadable: list[Failure],
        index: str,
        files: list[Source],
    ) -> None:
        self._all = Shares.of(each.result for each in outcomes)
        self.right, self.wrong, self.unanswered, self.photos = self._all
        self.sure = Shares.of(each.result_if(named=each.answer.status == "sure") for each in outcomes)
        self.by_threshold = {
            threshold: Shares.of(
                each.result_if(named=each.answer.confidence >= threshold) for each in outcomes
            )
            for threshold in THRESHOLDS
        }
        results = defaultdict(list)
        for each in outcomes:
            results[each.label].append(each.result)
        labels = ((label, Shares.of(each)) for label, each in results.items())
        self.by_label = dict(sorted(labels, key=lambda item: (-item[1].wrong, item[1].right)))
        failed = sorted(
            scenes, key=lambda at: (outcomes[at].result != "wrong", -outcomes[at].answer.confidence)
        )
        self.failures, self._scenes = [outcomes[at] for at in failed], [scenes[at] for at in failed]
        self.unreadable, self._index, self._files = unreadable, index, files

    def __repr__(self) -> str:
        shares = f"{self.right:.1%} right, {self.wrong:.1%} wrong, {self.unanswered:.1%} unanswered"
        return f"<Evaluation of {counted(self.photos, 'photo')}: {shares}>"

    def tables(self) -> list[tuple[list[str], list[list[str]]]]:
        """Return the header and the rows of two tables of shares: by the answers taken, and by label."""
        taken = {"sure or likely": self._all, "sure": self.sure}
        taken |= {f"confidence {threshold:.2f}": shares for threshold, shares in self.by_threshold.items()}
        labels = [(_name_of(label), shares) for label, shares in self.by_label.items()]
        return [
            (
                [title, *Shares._fields],
                [
                    [name, *(f"{share:.1%}" for share in shares[:3]), f"{shares.photos:,}"]
                    for name, shares in rows
                ],
            )
            for title, rows in (("answers taken", list(taken.items())), ("label", labels))
        ]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained page with the shares and the failures. No index or photo is replaced."""
        from attnindex.display.html import page

        check_output(path, index=self._index, images=self._files)
        text = page(f"Evaluation of {counted(self.photos, 'photo')}", self._fragment(MAX_PAGE_FAILURES))
        Path(path).expanduser().write_text(text, encoding="utf-8")

    def _repr_html_(self) -> str:
        return self._fragment(MAX_NOTEBOOK_FAILURES)

    def _fragment(self, max_failures: int) -> str:
        from attnindex.display.html import evaluation_fragment

        rows = (
            (_heading(each), each.source, scene.picture(), each.answer.candidates)
            for each, scene in zip(self.failures[:max_failures], self._scenes, strict=False)
        )
        return evaluation_fragment(self.tables(), list(rows), len(self.failures))


def _name_of(label: object) -> str:
    return "(stranger)" if label is None else printable(str(label))


def _heading(outcome: Outcome) -> str:
    answer = f"{outcome.answer.status} ({outcome.answer.confidence:.2f})"
    return f"{outcome.result.capitalize()}: a photo of {_name_of(outcome.label)}, answered as {answer}"


def evaluate(
    allowed: Filter,
    identify: Callable[[Source], Answer],
    photos: Iterable[tuple[ImageInput, Any]],
    group_by: Hashable | None,
    progress: Progress | None,
) -> Evaluation:
    check_field_name(group_by)
    things = _things_by_label(allowed, group_by)
    counter = ProgressCounter(progress, len(photos) if isinstance(photos, Sized) else None)
    outcomes, scenes, unreadable, files = list[Outcome](), {}, [], []
    for position, pair in enumerate(photos):
        if not (isinstance(pair, tuple | list) and len(pair) == 2 and isinstance(pair[1], Hashable)):
            raise TypeError("photos takes pairs of an image and its label")
        image, label = pair
        name = os.fsdecode(image) if isinstance(image, str | os.PathLike) else f"<item {position}>"
        if label is not None and label not in things:
            known = "no stored key" if group_by is None else f"no stored key, and no value of {group_by!r}"
            raise ValueError(f"{name}: its label {label!r} is {known}; a stranger's label is None")
        try:
            answer = identify(source := read(image))
        except ImageError as error:
            unreadable.append(failure(name, error))
        else:
            firsts = [thing_of(hit.key, hit.metadata, group_by) for hit in answer.candidates[:1]]
            outcomes.append(Outcome(name, label, answer, label is not None and firsts == [things[label]]))
            files += [source.without_content()] if source.path else []
            if outcomes[-1].result != "right":
                scenes[len(outcomes) - 1] = Scene(source)
        counter.step()
    if not outcomes:
        raise ValueError(
            "there is no photo to evaluate" + "".join(f"; {s}: {why}" for s, why in unreadable[:1])
        )
    return Evaluation(outcomes, scenes, unreadable, allowed.snapshot.tables.path, files)


def _things_by_label(allowed: Filter, group_by: Hashable | None) -> dict[Hashable, Hashable]:
    """Return the thing that each key and each value of `group_by` names. A value goes before an equal key."""
    by_key, by_value = dict[Hashable, Hashable](), dict[Hashable, Hashable]()
    for entry in map(allowed.snapshot.entry, allowed.ids().tolist()):
        by_key[entry.key] = thing = thing_of(entry.key, entry.metadata, group_by)
        if group_of(entry.metadata, group_by) and isinstance(value := entry.metadata[group_by], Hashable):
            by_value[value] = thing
    return by_key | by_value
