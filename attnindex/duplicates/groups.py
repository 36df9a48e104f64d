"""`Index.duplicates`: joining related pairs into groups, each led by the version to keep.

Grouping is a union-find in which each set's representative is its keeper. A candidate pair makes the two
keepers meet, as in a tournament, and the better one leads both sets. Members that have not met the final
keeper are then judged against it. So a group of n costs fewer than 2 n comparisons.
"""

import math
import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise

import numpy as np

from attnindex.duplicates.candidates import SIGNATURES_PER_IMAGE, candidate_pairs
from attnindex.duplicates.copies import MatchLevel, Relation, relate
from attnindex.duplicates.files import Companions, FileState, FileStatus, Preference
from attnindex.duplicates.reasons import SAME_BYTES
from attnindex.duplicates.versions import Version
from attnindex.ingest.pipeline import count_workers
from attnindex.ingest.report import Progress, ProgressCounter
from attnindex.search.filters import Filter
from attnindex.search.scoring import FEATURELESS_RAMP, strongest_edge
from attnindex.store import Entry, Snapshot

PAIRS_PER_CHUNK = 64  # The records of this many pairs are read at a time, which bounds the memory.

IndexPair = tuple[int, int]
Outcome = tuple[int, Sequence[str | None]] | None  # A relation's keeper and reasons, if any.


def find_duplicates(
    allowed: Filter,
    level: MatchLevel,
    prefer: str | os.PathLike[str] | None,
    workers: int | None,
    progress: Progress | None,
) -> list[dict[str, str]]:
    """Return each group as a dict from key to how it differs from the keeper. That is first, with "".

    Entries that have a box, and entries whose file is gone or has changed, are in no group.
    """
    snapshot, by_digest = allowed.snapshot, defaultdict(list)
    for image_id in allowed.ids().tolist():
        if (entry := snapshot.entry(image_id)).box is None:
            by_digest[entry.digest].append((image_id, entry))
    entries = (entry for images in by_digest.values() for _, entry in images)
    preference = Preference(Companions(snapshot, entries), prefer)
    # Sorting by digest makes the result independent of the order of adds.
    contents = [IdenticalImages(snapshot, by_digest[digest], preference) for digest in sorted(by_digest)]
    pairs = candidate_pairs([content.signatures() for content in contents])

    with ThreadPoolExecutor(count_workers(workers), thread_name_prefix="attnindex") as executor:
        tournament = Tournament(partial(_compare_pairs, contents, level, executor))
        groups = list(tournament.groups(range(len(contents)), pairs, progress))
    listed = [_keys_and_reasons([(contents[at], reason) for at, reason in group]) for group in groups]
    return sorted((group for group in listed if len(group) > 1), key=list)


class IdenticalImages:
    """The stored images that have the same bytes. Their files are checked only when that is needed."""

    def __init__(self, snapshot: Snapshot, images: list[tuple[int, Entry]], preference: Preference) -> None:
        self._preference = preference
        self.snapshot, self.images = snapshot, sorted(images, key=lambda image: image[1].key)
        self.best_id = max(self.images, key=self._completeness)[0] if images[1:] else images[0][0]

    def _completeness(self, image: tuple[int, Entry]) -> tuple[bool, ...]:
        image_id, entry = image
        return self.snapshot.keypoints(image_id) is not None, entry.has_preview, not entry.from_preview

    @cached_property
    def present(self) -> list[Entry]:
        """One entry for each distinct file that is there, and those that never had one; the best first.

        Among the names of one file, a real path is preferred to a link, and a default key to the user's own.
        """
        found = [(FileStatus.of(entry), entry) for _, entry in self.images]
        found = [(file, entry) for file, entry in found if file.state == FileState.PRESENT]
        if len(found) > 1:
            found.sort(key=lambda pair: self._preference.rank(pair[1]))
        names: dict[Hashable, list[tuple[FileStatus, Entry]]] = defaultdict(list)
        for file, entry in found:
            names[file.identity].append((file, entry))
        return [
            min(each, key=lambda pair: (pair[0].is_link, pair[1].key != pair[1].path))[1]
            for each in names.values()
        ]

    @cached_property
    def rank(self) -> tuple:
        return self._preference.rank(self.present[0])

    def signatures(self) -> np.ndarray:
        keypoints = self.snapshot.keypoints(self.best_id)
        return keypoints.signatures[:SIGNATURES_PER_IMAGE].copy() if keypoints else np.empty(0, np.uint64)

    def version(self) -> Version:
        """Return the most complete records, with an entry whose path leads to the file."""
        return replace(Version.load(self.snapshot, self.best_id), entry=self.present[0])


def _compare_pairs(
    contents: Sequence[IdenticalImages], level: MatchLevel, executor: Executor, pairs: Sequence[IndexPair]
) -> Iterator[Outcome]:
    """Yield each pair's outcome. Only this thread reads the snapshot, and the workers compare the pixels."""

    def compare(versions: tuple[Version, Version] | None) -> Relation | None:
        # The copies cache the decoded originals, which are thus freed as soon as the pair is judged.
        return versions and relate(replace(versions[0]), replace(versions[1]), level)

    for start in range(0, len(pairs), PAIRS_PER_CHUNK):
        chunk = [(contents[a], contents[b]) for a, b in pairs[start : start + PAIRS_PER_CHUNK]]
        loaded = [(a.version(), b.version()) if a.present and b.present else None for a, b in chunk]
        for (a, b), relation in zip(chunk, executor.map(compare, loaded), strict=True):
            yield relation and _outcome(a, b, relation)


def _outcome(first: IdenticalImages, second: IdenticalImages, relation: Relation) -> Outcome:
    """Decide between equals. An entry that has no file never leads one that has."""
    has_file = [each.present[0].path is not None for each in (first, second)]
    if has_file[0] != has_file[1]:
        return int(has_file[1]), (relation.reasons[0], None) if has_file[1] else (None, relation.reasons[1])
    return int(second.rank < first.rank) if relation.keeper is None else relation.keeper, relation.reasons


class Tournament:
    """Groups numbered players. `compare` gives the outcomes of pairs, and gets each pair at most once."""

    def __init__(self, compare: Callable[[Sequence[IndexPair]], Iterator[Outcome]]) -> None:
        self._compare, self._outcomes = compare, dict[IndexPair, Outcome]()

    def groups(
        self, players: Sequence[int], pairs: Sequence[IndexPair], progress: Progress | None = None
    ) -> Iterator[list[tuple[int, str]]]:
        """Yield each group: its keeper, then every other member with its reason. Each player is in one."""
        waiting = [(players, pairs, ProgressCounter(progress, len(players)))]
        while waiting:
            members = self._merge(*waiting.pop())
            self._compare_new([(keeper, member) for keeper in members for member in members[keeper]])
            for keeper, others in members.items():
                reasons = {member: self._reason(keeper, member) for member in others}
                yield [(keeper, ""), *((member, reason) for member, reason in reasons.items() if reason)]
                # The members that the keeper cannot replace may still be copies of each other.
                if rest := [member for member in others if not reasons[member]]:
                    waiting.append((rest, list(pairwise(rest)), ProgressCounter()))

    def _merge(
        self, players: Sequence[int], pairs: Sequence[IndexPair], counter: ProgressCounter
    ) -> dict[int, list[int]]:
        """Unite the sets of related pairs, and return each keeper's members.

        In each round a keeper meets at most one other, so a round's comparisons can run in parallel.
        """
        keeper_of = {player: player for player in players}
        members = {player: list[int]() for player in players}
        total = max(len(pairs), 1)
        while True:
            busy, this_round, later = set[int](), list[IndexPair](), list[IndexPair]()
            for pair in pairs:
                a, b = sorted(keeper_of[player] for player in pair)
                if a != b and self._outcomes.get((a, b), True):  # They are not known to be unrelated.
                    is_free = a not in busy and b not in busy
                    (this_round if is_free else later).append((a, b))
                    busy.update((a, b) if is_free else ())
            # Progress is counted in players, in proportion to the pairs that are settled.
            counter.step(math.ceil(len(players) * (1 - len(this_round + later) / total)) - counter.done)
            if not this_round:
                return members
            self._compare_new(this_round)
            for pair in this_round:
                if outcome := self._outcomes[pair]:
                    winner, loser = pair[outcome[0]], pair[1 - outcome[0]]
                    joining = [loser, *members.pop(loser)]
                    members[winner] += joining
                    keeper_of.update(dict.fromkeys(joining, winner))
            pairs = later

    def _compare_new(self, pairs: Sequence[IndexPair]) -> None:
        new = [pair for a, b in pairs if (pair := (min(a, b), max(a, b))) not in self._outcomes]
        self._outcomes.update(zip(new, self._compare(new), strict=True))

    def _reason(self, keeper: int, member: int) -> str | None:
        """Return why `member` is worse than `keeper`, or None if the keeper cannot replace it."""
        outcome = self._outcomes[min(keeper, member), max(keeper, member)]
        return outcome[1][member > keeper] if outcome else None


def _keys_and_reasons(group: Sequence[tuple[IdenticalImages, str]]) -> dict[str, str]:
    """List a group by key. Blank pages are left out, since equal bytes may stand for different pages."""
    keeper = group[0][0]
    is_alone = len(group) == len(keeper.images) == 1
    if is_alone or strongest_edge(keeper.snapshot.maps(keeper.best_id)) <= FEATURELESS_RAMP[0]:
        return {}
    found = [(entry, reason or SAME_BYTES) for content, reason in group for entry in content.present]
    # The keeper's exact copies come first, and then the others from the largest down.
    rest = sorted(found[1:], key=lambda each: (each[1] != SAME_BYTES, -math.prod(each[0].size), each[0].key))
    return {entry.key: "" for entry, _ in found[:1]} | {entry.key: reason for entry, reason in rest}
