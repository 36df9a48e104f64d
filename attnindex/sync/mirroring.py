"""Bringing an index up to date with a folder. docs/folders.md states the rules."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from contextlib import suppress
from itertools import chain
from pathlib import Path

from attnindex.errors import Error, ImageError
from attnindex.images import absolute, read
from attnindex.ingest.describing import Job, origin_of
from attnindex.ingest.disks import Absence
from attnindex.ingest.folders import images_in, walk
from attnindex.ingest.pipeline import COMMIT_IMAGES, count_workers, ingest
from attnindex.ingest.report import Counter, Failure, Progress, Report, failure
from attnindex.store import Move, Remember, Remove, Store
from attnindex.sync.moves import departures, plan_moves
from attnindex.sync.survey import Known, Survey, is_under, known_by_path
from attnindex.vision.describer import Describer

_UNREADABLE = (OSError, ImageError)


def sync(
    store: Store,
    describer: Describer,
    previews: bool,
    folder: str | os.PathLike[str],
    prune: bool,
    workers: int | None,
    executor: Executor | None,
    progress: Progress | None,
) -> Report:
    root, report, workers = absolute(folder), Report(), count_workers(workers)
    try:
        os.scandir(root).close()
    except OSError as error:
        raise Error(
            f"{root}: the folder cannot be read ({error.strerror}), so nothing was changed"
        ) from error
    paths = list(walk(root, on_error=report.failed.append))
    counter = Counter(progress, len(paths))
    run = _Sync(store, root, report, counter)

    unsettled = run.compare(paths)
    run.look_for_absent_files()
    if prune:
        run.search_other_folders()
    run.note_stamps()
    unsettled += run.follow_moves(unsettled, prune=prune)
    ingest(
        store, run.jobs(unsettled), describer, previews, report, counter, workers=workers, executor=executor
    )
    if prune:
        run.prune()
    run.remember_folder()
    return report


class _Sync:
    """The stages of one sync. Each commits its own work, and a sync that was stopped can be run again."""

    def __init__(self, store: Store, root: str, report: Report, counter: Counter) -> None:
        self._store, self._root, self._report, self._counter = store, root, report, counter
        with store.reading() as snapshot:
            self._survey, self._folders = Survey(snapshot), snapshot.folders()
        self._known = self._survey.known  # Unlike the survey's, these are brought up to date after moves.

    def compare(self, paths: list[str]) -> list[str]:
        """Report the files that are indexed as they are, and return the others."""
        unsettled = []
        for path in paths:
            try:
                self._survey.look(path)
            except _UNREADABLE as error:
                self._report.failed.append(failure(path, error))
            else:
                if not (current := self._survey.current(path)) or self._outdated(path):
                    unsettled.append(path)
                    continue
                self._report.unchanged.extend(entry.key for entry in current)
            self._counter.step()
        return unsettled

    def _outdated(self, path: str) -> list[Known]:
        """Return the entries of a file that are to be described again."""
        digest = self._survey.files[path].digest
        return [
            entry
            for entry in self._known.get(path, [])
            if (entry.from_preview if entry.origin.digest == digest else entry.is_file_key)
        ]

    def look_for_absent_files(self) -> None:
        """Look for the other known files in the folder, and for those elsewhere that may be their copies."""
        survey = self._survey
        inside = (e.origin for path in survey.known if is_under(path, self._root) for e in survey.known[path])
        sizes = {origin.nbytes for origin in chain(survey.files.values(), inside)}
        unseen = {
            path: entries[-1].origin
            for path, entries in survey.known.items()
            if path not in survey.files and any(entry.origin.nbytes in sizes for entry in entries)
        }
        for path in unseen:  # First all that are there, since they show which disks are.
            with suppress(*_UNREADABLE):
                survey.look(path)
        for path, origin in unseen.items():
            if path not in survey.files and (absence := survey.disks.absence(origin)):
                survey.absent[path] = absence

    def search_other_folders(self) -> None:
        """Before metadata is pruned, look for its file in the index's other folders: it may have moved."""
        survey = self._survey
        deleted = [d for d in departures(survey) if d.absence is Absence.DELETED and d.is_annotated]
        wanted = {d.origin.digest: d.origin.nbytes for d in deleted if is_under(d.path, self._root)}
        self._identify(list(survey.files), set(wanted.values()))
        for origin in survey.files.values():
            wanted.pop(origin.digest, None)
        if wanted:
            outside = (path for path in survey.known if not is_under(path, self._root))
            parents = sorted({str(Path(path).parent) for path in outside})
            others = [folder for folder in self._folders.synced if folder != self._root]
            self._identify(chain(*map(walk, others), *map(images_in, parents)), set(wanted.values()))

    def _identify(self, paths: Iterable[str], sizes: set[int]) -> None:
        """Read the files that have one of these sizes. No other can hold the content that is looked for."""
        for path in paths:
            with suppress(*_UNREADABLE):
                seen = self._survey.files.get(path)
                if (seen.nbytes if seen else Path(path).stat().st_size) in sizes:
                    self._survey.identify(path)

    def note_stamps(self) -> None:
        """Record the new times and inodes of files with unchanged content, so they are not read again."""
        survey, steps = self._survey, []
        for path, entries in survey.known.items():
            for entry in entries:
                now = survey.disks.renewed(entry.origin) if path in survey.absent else survey.files.get(path)
                if now and now != entry.origin and now.digest == entry.origin.digest:
                    steps.append(entry.step_to(now))
        for start in range(0, len(steps), COMMIT_IMAGES):
            self._store.write(Move(steps[start : start + COMMIT_IMAGES]))

    def follow_moves(self, unsettled: list[str], *, prune: bool) -> list[str]:
        """Make the moves. Return the edited files elsewhere whose old content has turned up here."""
        survey, report, former_paths = self._survey, self._report, self._former_paths(unsettled)
        sizes = {departure.origin.nbytes for departure in departures(survey)}
        sizes |= {entry.origin.nbytes for former in former_paths.values() for entry in survey.known[former]}
        self._identify(unsettled, sizes)
        plan = plan_moves(survey, self._root, former_paths, prune=prune)
        if not plan.steps:
            return []
        done = set(self._store.write(Move(plan.steps)))
        steps = [step for step in plan.steps if step.key in done]
        moved = dict.fromkeys(step.new_key for step in steps if step.key not in plan.pruned)
        report.moved.extend(moved)
        report.removed.extend(step.key for step in steps if step.key in plan.pruned)
        report.unchanged[:] = [key for key in report.unchanged if key not in moved]
        with self._store.reading() as snapshot:
            self._known = known_by_path(snapshot)
        copied = {step.key for step in steps if step.copy}
        edited = {path for path, entries in survey.known.items() if any(e.key in copied for e in entries)}
        elsewhere = sorted(edited.difference(unsettled))
        self._counter.expect(len(elsewhere))
        return elsewhere

    def _former_paths(self, paths: list[str]) -> dict[str, str]:
        """If the index was copied with its library: return the known paths that new files had beside it."""
        home, known = str(Path(self._store.path).parent), self._survey.known
        former_paths = {}
        for former_home in (folder for folder in self._folders.homes if folder != home):
            for path in paths:
                with suppress(ValueError):  # On Windows, no relative path leads to another drive.
                    former = os.path.normpath(Path(former_home, os.path.relpath(path, home)))
                    if path not in known and former in known and not is_under(former, self._root):
                        former_paths[path] = former
        return former_paths

    def jobs(self, unsettled: list[str]) -> Iterator[Job]:
        """Yield the work for the new and the edited files, and for entries that a preview stood in for."""
        for path in unsettled:
            outdated = self._outdated(path)
            is_new = not any(entry.is_file_key for entry in self._known.get(path, []))
            if not (outdated or is_new):
                self._counter.step()
                continue
            try:
                source = read(path)
            except ImageError as error:
                self._report.failed.append(failure(path, error))
                self._counter.step()
                continue
            origin = origin_of(source, self._survey.disks)
            jobs = [
                Job(old.key, None, origin, source, size=old.size, box=old.box, may_preview=old.has_preview)
                for old in outdated
            ]
            if is_new:
                jobs.append(Job(path, None, origin, source))
            self._counter.expect(len(jobs) - 1)
            yield from jobs

    def prune(self) -> None:
        deleted, kept = [], set()
        for path, (absence, folder) in self._survey.absent.items():
            keys = [entry.key for entry in self._known.get(path, []) if entry.is_file_key]
            if keys and is_under(path, self._root):
                if absence is Absence.DELETED:
                    deleted.extend(keys)
                elif absence is not Absence.EVICTED:
                    kept.add(str(folder))
        reason = "empty or offline, so its images stay in the index"
        self._report.failed.extend(Failure(folder, reason) for folder in sorted(kept))
        deleted.sort()
        for start in range(0, len(deleted), COMMIT_IMAGES):
            self._report.removed.extend(self._store.write(Remove(deleted[start : start + COMMIT_IMAGES])))

    def remember_folder(self) -> None:
        """Record the folder for `search_other_folders`, unless it lies in one that is recorded."""
        synced = self._folders.synced
        if not any(self._root == folder or is_under(self._root, folder) for folder in synced):
            inner = [folder for folder in synced if is_under(folder, self._root)]
            self._store.write(Remember(synced=[self._root], forget=inner))
