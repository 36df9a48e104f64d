"""From an index to its groups of versions, each led by the one to keep.

Likely pairs join groups as in a tournament: the two keepers are compared, and the better leads both. Whoever
has not met the final keeper is then judged against it. A group of n thus costs fewer than 2 n comparisons.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise

import numpy as np

from attnindex.duplicates.candidates import SIGNATURES, likely_pairs
from attnindex.duplicates.copies import Level, relate
from attnindex.duplicates.versions import File, State, Version
from attnindex.ingest.pipeline import count_workers
from attnindex.ingest.report import Counter, Progress
from attnindex.search.filters import Filter
from attnindex.search.scoring import FEATURELESS, structure
from attnindex.store import Entry, Snapshot

CHUNK = 64  # Pairs whose records are read at a time.
SAME_BYTES = "the same bytes"

Pair = tuple[int, int]
Outcome = tuple[int, tuple[str | None, str | None]] | None  # A relation's keeper and reasons.


def find_duplicates(
    allowed: Filter, level: Level, workers: int | None, progress: Progress | None
) -> list[dict[str, str]]:
    """Return each group's keys, the keeper first, each of the others with how it falls short.

    An entry that is one object of a photo is in none, nor is one whose file has changed.
    """
    snapshot, by_digest = allowed.snapshot, defaultdict(list)
    for image_id in allowed.ids().tolist():
        if (entry := snapshot.entry(image_id)).box is None:
            by_digest[entry.digest].append((image_id, entry))
    # Sorting by digest makes the order of adds irrelevant.
    contents = [Content(snapshot, by_digest[digest]) for digest in sorted(by_digest)]
    pairs = likely_pairs([content.signatures() for content in contents])

    with ThreadPoolExecutor(count_workers(workers), thread_name_prefix="attnindex") as executor:
        tournament = _Tournament(partial(_judge, contents, level, executor.map))
        groups = list(tournament.groups(range(len(contents)), pairs, Counter(progress, len(contents))))
    listed = [_listed([(contents[at], reason) for at, reason in group]) for group in groups]
    return sorted((group for group in listed if len(group) > 1), key=list)


class Content:
    """The stored images that have the same bytes. Their files are looked at only when that matters."""

    def __init__(self, snapshot: Snapshot, images: list[tuple[int, Entry]]) -> None:
        self.snapshot, self.images = snapshot, sorted(images, key=lambda image: image[1].key)
        self.best_described = max(self.images, key=self._merit)[0] if images[1:] else images[0][0]

    def _merit(self, image: tuple[int, Entry]) -> tuple[bool, ...]:
        image_id, entry = image
        return self.snapshot.keypoints(image_id) is not None, entry.has_preview, not entry.from_preview

    @cached_property
    def files(self) -> tuple[State, list[Entry]]:
        """One entry for each file that is there, or else for each that is missing. A file beats its links."""
        found = sorted(
            ((File.of(entry), entry) for _, entry in self.images),
            key=lambda f: (f[0].is_link, f[1].key != f[1].path),
        )
        for state in State.THERE, State.MISSING:
            firsts = {file.identity: entry for file, entry in reversed(found) if file.state == state}
            if firsts:
                return state, sorted(firsts.values(), key=lambda entry: (entry.path is None, entry.key))
        return State.CHANGED, []

    def signatures(self) -> np.ndarray:
        keypoints = self.snapshot.keypoints(self.best_described)
        return keypoints.signatures[:SIGNATURES].copy() if keypoints else np.empty(0, np.uint64)

    def version(self) -> Version:
        """Return the best records, with an entry that leads to the file."""
        return replace(Version.load(self.snapshot, self.best_described), entry=self.files[1][0])


def _judge(
    contents: Sequence[Content], level: Level, spread: Callable, pairs: Sequence[Pair]
) -> Iterator[Outcome]:
    """Yield each pair's outcome. Only this thread reads records; `spread` maps the rest over the workers."""

    def outcome(versions: tuple[Version, Version] | None) -> Outcome:
        # Fresh objects, so that the decoded originals are freed as soon as the pair is judged.
        relation = versions and relate(replace(versions[0]), replace(versions[1]), level)
        return relation[:2] if relation else None

    def versions(a: Content, b: Content) -> tuple[Version, Version] | None:
        # A missing file must lead none that is there, and cannot be deleted behind one.
        return (a.version(), b.version()) if a.files[0] == b.files[0] != State.CHANGED else None

    for start in range(0, len(pairs), CHUNK):
        yield from spread(
            outcome, [versions(contents[a], contents[b]) for a, b in pairs[start : start + CHUNK]]
        )


class _Tournament:
    """Players are positions among the contents. `judge` is asked about each pair at most once."""

    def __init__(self, judge: Callable[[Sequence[Pair]], Iterator[Outcome]]) -> None:
        self._judge, self._outcomes = judge, dict[Pair, Outcome]()

    def groups(
        self, players: Sequence[int], pairs: Sequence[Pair], counter: Counter
    ) -> Iterator[list[tuple[int, str]]]:
        """Yield each group: its keeper, then every other member with its reason. Each player is in one."""
        waiting = [(players, pairs, counter)]
        while waiting:
            members = self._play(*waiting.pop())
            self._settle([(keeper, member) for keeper in members for member in members[keeper]])
            for keeper, others in members.items():
                reasons = {member: self._reason(keeper, member) for member in others}
                yield [(keeper, ""), *((member, reason) for member, reason in reasons.items() if reason)]
                # Those that the keeper does not hold may still be copies of each other.
                if rest := [member for member in others if not reasons[member]]:
                    waiting.append((rest, list(pairwise(rest)), Counter(None, None)))

    def _play(self, players: Sequence[int], pairs: Sequence[Pair], counter: Counter) -> dict[int, list[int]]:
        """Return the members behind each keeper. In each round, a keeper meets at most one other."""
        keepers, members = {player: player for player in players}, {player: list[int]() for player in players}
        total, counted = len(pairs), 0
        while True:
            busy, now, later = set[int](), list[Pair](), list[Pair]()
            for pair in pairs:
                a, b = sorted(keepers[player] for player in pair)
                if a != b and self._outcomes.get((a, b), True):
                    is_free = a not in busy and b not in busy
                    (now if is_free else later).append((a, b))
                    busy.update((a, b) if is_free else ())
            while counted < len(players) * (1 - (len(now) + len(later)) / max(total, 1)):
                counted += 1
                counter.step()
            if not now:
                return members
            self._settle(now)
            for pair in now:
                if outcome := self._outcomes[pair]:
                    winner, loser = pair[outcome[0]], pair[1 - outcome[0]]
                    joining = [loser, *members.pop(loser)]
                    members[winner] += joining
                    keepers.update(dict.fromkeys(joining, winner))
            pairs = later

    def _settle(self, pairs: Sequence[Pair]) -> None:
        new = [pair for a, b in pairs if (pair := (min(a, b), max(a, b))) not in self._outcomes]
        self._outcomes.update(zip(new, self._judge(new), strict=True))

    def _reason(self, keeper: int, member: int) -> str | None:
        outcome = self._outcomes[min(keeper, member), max(keeper, member)]
        return outcome[1][member > keeper] if outcome else None


def _listed(group: Sequence[tuple[Content, str]]) -> dict[str, str]:
    """Return a group's keys and reasons. Blank pages are in none: equal bytes may be different pages."""
    keeper = group[0][0]
    is_alone = len(group) == len(keeper.images) == 1
    if is_alone or structure(keeper.snapshot.maps(keeper.best_described)) <= FEATURELESS[0]:
        return {}
    found = [(entry, reason or SAME_BYTES) for content, reason in group for entry in content.files[1]]
    rest = sorted(found[1:], key=lambda each: (each[1] != SAME_BYTES, -math.prod(each[0].size), each[0].key))
    return {entry.key: "" for entry, _ in found[:1]} | {entry.key: reason for entry, reason in rest}
