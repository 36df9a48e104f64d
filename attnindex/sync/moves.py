"""Rename detection: deciding where an entry goes when its content has left its path.

Content that left a path is a *move source*, and a file that holds the same bytes is a possible *target*.
"""

import os
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from functools import partial
from typing import NamedTuple

from attnindex.ingest.disks import Absence
from attnindex.store import MoveStep, Origin
from attnindex.sync.survey import FileEntry, FileSurvey, is_under


class MoveSource(NamedTuple):
    """The entries of one content that is no longer at `path`. `absence` is None if another file is there."""

    path: str
    entries: tuple[FileEntry, ...]
    absence: Absence | None

    @property
    def origin(self) -> Origin:
        return self.entries[0].origin

    @property
    def is_unreachable(self) -> bool:
        """Whether the file may still exist, on a disk or in a cloud that cannot be seen now."""
        return self.absence in (Absence.OFFLINE, Absence.EVICTED)

    @property
    def has_default_key(self) -> bool:
        return any(entry.has_default_key for entry in self.entries)

    @property
    def is_annotated(self) -> bool:
        return any(entry.has_default_key and entry.is_annotated for entry in self.entries)


class MovePlan(NamedTuple):
    """The steps of one `Move`. The keys in `pruned` are removed: their steps only pass on user data."""

    steps: list[MoveStep]
    pruned: set[str]


def move_sources(survey: FileSurvey) -> list[MoveSource]:
    """Return each indexed content whose file is absent, or now holds other bytes."""
    groups = defaultdict(list)
    for path, entries in survey.indexed.items():
        for entry in entries:
            if path in survey.absent or survey.files.get(path, entry.origin).digest != entry.origin.digest:
                groups[path, entry.origin.digest].append(entry)
    return [
        MoveSource(path, tuple(entries), survey.absent[path][0] if path in survey.absent else None)
        for (path, _), entries in sorted(groups.items())
    ]


def plan_moves(survey: FileSurvey, root: str, former_paths: Mapping[str, str], *, prune: bool) -> MovePlan:
    """Plan the moves of a sync. `former_paths` maps new files to the indexed paths that they replace."""
    moves: dict[MoveSource, Origin] = {}
    for path, former in former_paths.items():
        found = survey.files[path]
        if entries := tuple(e for e in survey.indexed[former] if e.origin.digest == found.digest):
            moves[MoveSource(former, entries, Absence.DELETED)] = found
    matched = {(source.path, source.origin.digest) for source in moves}
    sources = [s for s in move_sources(survey) if (s.path, s.origin.digest) not in matched]

    # The targets are the files whose content is not yet indexed at their paths. Each takes one source with a
    # default key. Entries under the user's own keys are matched separately, since they can share a file.
    targets = [
        file for path, file in survey.files.items() if file.digest and not survey.current_entries(path)
    ]
    taken = {target.path for target in moves.values()}
    moves |= _match([s for s in sources if s.has_default_key], [t for t in targets if t.path not in taken])
    taken = {target.path for source, target in moves.items() if source.has_default_key}
    moves |= _match([s for s in sources if not s.has_default_key], targets)
    # A path that now holds unknown content was edited. It keeps its entries, so they are copied, not moved.
    steps = [
        entry.step_to(target, copy=source.absence is None and source.path not in taken)
        for source, target in moves.items()
        for entry in source.entries
    ]

    annotated = {path for path in survey.files if any(e.is_annotated for e in survey.current_entries(path))}
    annotated |= {str(target.path) for source, target in moves.items() if source.is_annotated}
    unmatched = [source for source in sources if source not in moves]
    to_copies = _plan_moves_to_copies(survey, root, unmatched, annotated, prune=prune)
    return MovePlan(steps + to_copies.steps, to_copies.pruned)


def _plan_moves_to_copies(
    survey: FileSurvey, root: str, sources: list[MoveSource], annotated: set[str], *, prune: bool
) -> MovePlan:
    """Pass the entries that found no new file on to a copy of their file that is already indexed.

    `annotated` has the paths whose entries hold user data, and gains those that receive some.
    """
    plan = MovePlan([], set())
    reachable = [source for source in sources if not source.is_unreachable]
    copies = _choose_copies(reachable, [file for file in survey.files.values() if file.digest], annotated)
    if prune:  # As a last resort, user data goes to a copy that is absent too, but stays in the index.
        to_prune = {s for s in sources if s.absence is Absence.DELETED and is_under(s.path, root)}
        staying = [s.origin for s in sources if s.absence and s.has_default_key and s not in to_prune]
        orphans = [s for s in sources if s in to_prune and s not in copies and s.is_annotated]
        copies |= _choose_copies(orphans, staying, annotated)

    for source, target in copies.items():
        if not (is_under(source.path, root) or is_under(str(target.path), root)):
            continue
        is_pruning = prune and source.absence is not None
        for entry in source.entries:
            fills_target = entry.is_annotated and target.path not in annotated and not is_pruning
            if fills_target or not entry.has_default_key:
                plan.steps.append(entry.step_to(target, copy=source.absence is None))
            elif is_pruning and (entry.is_annotated or source.absence is Absence.DELETED):
                plan.steps.append(entry.step_to(target))
                plan.pruned.add(entry.key)
        if source.is_annotated:
            annotated.add(str(target.path))
    return plan


def _choose_copies(
    sources: list[MoveSource], files: list[Origin], annotated: Collection[str]
) -> dict[MoveSource, Origin]:
    """Choose a file of the same content for each source, preferably one without user data of its own."""
    copies = _match([s for s in sources if s.is_annotated], [f for f in files if f.path not in annotated])
    copies |= _match([s for s in sources if s not in copies], files)
    any_copy = {file.digest: file for file in files}
    return copies | {
        s: any_copy[s.origin.digest] for s in sources if s not in copies and s.origin.digest in any_copy
    }


def _match(sources: list[MoveSource], files: Iterable[Origin]) -> dict[MoveSource, Origin]:
    """Match sources one to one with files of the same content, in linear time, by a series of hash joins.

    Among identical files, the one with the source's inode is the file that moved. Failing that, it is the one
    whose path has the longest common suffix. A source that may only be offline is matched by its inode alone.
    """
    digests = {source.origin.digest for source in sources}
    free = {file.path: file for file in files if file.digest in digests}
    matches: dict[MoveSource, Origin] = {}

    def join(candidates: Iterable[MoveSource], join_key: Callable[[Origin], Hashable]) -> None:
        queues: dict[Hashable, deque[Origin]] = defaultdict(deque)
        for file in free.values():
            queues[file.digest, join_key(file)].append(file)
        for source in candidates:
            if queue := queues.get((source.origin.digest, join_key(source.origin))):
                matches[source] = free.pop(queue.popleft().path)

    join((source for source in sources if source.origin.stamp), _inode_key)
    sources = [source for source in sources if not source.is_unreachable]
    for length in range(max((source.path.count(os.sep) for source in sources), default=0), -1, -1):
        sources = [source for source in sources if source not in matches]
        if sources and free:
            join(sources, partial(_path_suffix, length))
    return matches


def _inode_key(origin: Origin) -> Hashable:
    """Return what a rename on one disk leaves unchanged."""
    return origin.stamp and (origin.stamp.disk, origin.stamp.inode, origin.mtime_ns)


def _path_suffix(length: int, origin: Origin) -> Hashable:
    """Return the last `length` components of a file's path."""
    return tuple(str(origin.path).split(os.sep)[::-1][:length])  # noqa: PTH206
