"""Deciding where the entries go whose content has left its path."""

import os
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from functools import partial
from typing import NamedTuple

from attnindex.ingest.disks import Absence
from attnindex.store import Origin, Step
from attnindex.sync.survey import Known, Survey, is_under


class Departure(NamedTuple):
    """The entries of one content that is no longer at its path. Without `absence`, another file is there."""

    path: str
    entries: tuple[Known, ...]
    absence: Absence | None

    @property
    def origin(self) -> Origin:
        return self.entries[0].origin

    @property
    def is_unreachable(self) -> bool:
        return self.absence in (Absence.OFFLINE, Absence.EVICTED)

    @property
    def has_file_key(self) -> bool:
        return any(entry.is_file_key for entry in self.entries)

    @property
    def is_annotated(self) -> bool:
        return any(entry.is_file_key and entry.is_annotated for entry in self.entries)


class Plan(NamedTuple):
    """The steps of one `Move`. Those from the keys in `pruned` hand an entry over as it is pruned."""

    steps: list[Step]
    pruned: set[str]


def departures(survey: Survey) -> list[Departure]:
    groups = defaultdict(list)
    for path, entries in survey.known.items():
        for entry in entries:
            if path in survey.absent or survey.files.get(path, entry.origin).digest != entry.origin.digest:
                groups[path, entry.origin.digest].append(entry)
    return [
        Departure(path, tuple(entries), survey.absent[path][0] if path in survey.absent else None)
        for (path, _), entries in sorted(groups.items())
    ]


def plan_moves(survey: Survey, root: str, former_paths: Mapping[str, str], *, prune: bool) -> Plan:
    """Plan the moves of a sync. `former_paths` has, for new files, a path that they are known to replace."""
    pairs: dict[Departure, Origin] = {}
    for path, former in former_paths.items():
        found = survey.files[path]
        if entries := tuple(e for e in survey.known[former] if e.origin.digest == found.digest):
            pairs[Departure(former, entries, Absence.DELETED)] = found
    paired = {(departure.path, departure.origin.digest) for departure in pairs}
    left = [d for d in departures(survey) if (d.path, d.origin.digest) not in paired]

    taken = {origin.path for origin in pairs.values()}
    arrivals = [o for path, o in survey.files.items() if o.digest and not survey.current(path)]
    pairs |= _pair([d for d in left if d.has_file_key], [o for o in arrivals if o.path not in taken])
    taken = {origin.path for departure, origin in pairs.items() if departure.has_file_key}
    pairs |= _pair([d for d in left if not d.has_file_key], arrivals)
    # A path that now holds unknown content was edited. It keeps its entries, so those that move are copies.
    steps = [
        entry.step_to(origin, copy=departure.absence is None and departure.path not in taken)
        for departure, origin in pairs.items()
        for entry in departure.entries
    ]

    annotated = {path for path in survey.files if any(e.is_annotated for e in survey.current(path))}
    annotated |= {str(origin.path) for departure, origin in pairs.items() if departure.is_annotated}
    left = [departure for departure in left if departure not in pairs]
    handed = _hand_over(survey, root, left, annotated, prune=prune)
    return Plan(steps + handed.steps, handed.pruned)


def _hand_over(survey: Survey, root: str, left: list[Departure], annotated: set[str], *, prune: bool) -> Plan:
    """Pass the entries that found no new file on to a copy of their file that is already indexed."""
    plan = Plan([], set())
    reachable = [departure for departure in left if not departure.is_unreachable]
    heirs = _heirs(reachable, [origin for origin in survey.files.values() if origin.digest], annotated)
    if prune:  # As a last resort, a copy that is absent too but stays in the index.
        doomed = {d for d in left if d.absence is Absence.DELETED and is_under(d.path, root)}
        staying = [d.origin for d in left if d.absence and d.has_file_key and d not in doomed]
        orphans = [d for d in left if d in doomed and d not in heirs and d.is_annotated]
        heirs |= _heirs(orphans, staying, annotated)

    for departure, heir in heirs.items():
        if not (is_under(departure.path, root) or is_under(str(heir.path), root)):
            continue
        vacant, pruning = heir.path not in annotated, prune and departure.absence is not None
        for entry in departure.entries:
            if not entry.is_file_key or (entry.is_annotated and vacant and not pruning):
                plan.steps.append(entry.step_to(heir, copy=departure.absence is None))
            elif pruning and (entry.is_annotated or departure.absence is Absence.DELETED):
                plan.steps.append(entry.step_to(heir))
                plan.pruned.add(entry.key)
        if departure.is_annotated:
            annotated.add(str(heir.path))
    return plan


def _heirs(left: list[Departure], files: list[Origin], annotated: Collection[str]) -> dict[Departure, Origin]:
    """Choose a file of the same content for each departure, if possible one with nothing of its own."""
    heirs = _pair([d for d in left if d.is_annotated], [o for o in files if o.path not in annotated])
    heirs |= _pair([departure for departure in left if departure not in heirs], files)
    any_copy = {origin.digest: origin for origin in files}
    rest = [d for d in left if d not in heirs and d.origin.digest in any_copy]
    return heirs | {d: any_copy[d.origin.digest] for d in rest}


def _pair(left: list[Departure], files: Iterable[Origin]) -> dict[Departure, Origin]:
    """Match departures with files of the same content, each at most once, in linear time.

    Among identical files, one with the same inode is the file that moved; else the one whose path ends
    most alike. A file that may only be offline is matched by its inode alone.
    """
    digests = {departure.origin.digest for departure in left}
    free = {origin.path: origin for origin in files if origin.digest in digests}
    pairs: dict[Departure, Origin] = {}

    def match(candidates: Iterable[Departure], trait: Callable[[Origin], Hashable]) -> None:
        queues: dict[Hashable, deque[Origin]] = defaultdict(deque)
        for origin in free.values():
            queues[origin.digest, trait(origin)].append(origin)
        for departure in candidates:
            if queue := queues.get((departure.origin.digest, trait(departure.origin))):
                pairs[departure] = free.pop(queue.popleft().path)

    match((departure for departure in left if departure.origin.stamp), _file_identity)
    left = [departure for departure in left if not departure.is_unreachable]
    for depth in range(max((departure.path.count(os.sep) for departure in left), default=0), -1, -1):
        left = [departure for departure in left if departure not in pairs]
        if left and free:
            match(left, partial(_last_names, depth))
    return pairs


def _file_identity(origin: Origin) -> Hashable:
    return origin.stamp and (origin.stamp.disk, origin.stamp.inode, origin.mtime_ns)


def _last_names(count: int, origin: Origin) -> Hashable:
    return tuple(str(origin.path).split(os.sep)[::-1][:count])  # noqa: PTH206
