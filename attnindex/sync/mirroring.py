"""`Index.sync`: bringing an index up to date with a folder. docs/folders.md states the rules."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from contextlib import suppress
from itertools import chain
from pathlib import Path

from attnindex.errors import DamagedIndexError, Error, ImageError
from attnindex.images import Box, Source, read
from attnindex.ingest.describing import DescriptionJob, origin_of
from attnindex.ingest.disks import Absence
from attnindex.ingest.folders import images_in, walk
from attnindex.ingest.pipeline import commit_batches, count_workers, ingest
from attnindex.ingest.report import Failure, Progress, ProgressCounter, Report, failure
from attnindex.ingest.spelling import folded, forget_listings, listed_path
from attnindex.store import Move, RememberFolders, Remove, Store
from attnindex.sync.moves import move_sources, plan_moves
from attnindex.sync.survey import FileEntry, FileSurvey, entries_by_path, is_under
from attnindex.vision.describer import Describer

_READ_ERRORS = (OSError, ImageError)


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
    forget_listings()
    root, report, workers = listed_path(folder), Report(), count_workers(workers)
    try:
        os.scandir(root).close()
    except OSError as error:
        raise Error(
            f"{root}: the folder cannot be read ({error.strerror}), so nothing was changed"
        ) from error
    paths = list(walk(root, on_error=report.failed.append))
    counter = ProgressCounter(progress, len(paths))
    run = _SyncRun(store, root, report, counter)

    run.follow_spellings(paths)
    changed = run.find_changed_files(paths)
    run.find_absent_files()
    if prune:
        run.search_other_folders()
    run.refresh_stamps()
    changed += run.follow_moves(changed, prune=prune)
    ingest(
        store,
        run.jobs(changed, describer),
        describer,
        previews,
        report,
        counter,
        workers=workers,
        executor=executor,
    )
    if prune:
        run.prune()
    run.remember_folder()
    return report


class _SyncRun:
    """The stages of one sync. Each commits its own work, so a sync that was stopped can be run again."""

    def __init__(self, store: Store, root: str, report: Report, counter: ProgressCounter) -> None:
        self._store, self._root, self._report, self._counter = store, root, report, counter
        self._start_survey()

    def _start_survey(self) -> None:
        with self._store.reading() as snapshot:
            self._survey, self._folders = FileSurvey(snapshot), snapshot.folders()
        self._indexed = self._survey.indexed  # Unlike the survey's entries, these are reloaded after moves.

    def follow_spellings(self, paths: list[str]) -> None:
        """Move the entries whose paths are another spelling of what the folders now list.

        Such a path still leads to its file, so the later stages would keep its entry, and add a second.
        """
        walked, folded_root, steps = set(paths), folded(self._root), []
        for path, entries in self._indexed.items():
            if path not in walked and is_under(folded(path), folded_root):
                # No folder lists a network drive's name, so that is spelt as in the root.
                listed = listed_path(Path(Path(self._root).anchor, *Path(path).parts[1:]))
                if listed != path:
                    steps += [entry.step_to(entry.origin._replace(path=listed)) for entry in entries]
        for batch in commit_batches(steps):
            applied = set(self._store.write(Move(batch)))
            self._report.moved.extend(step.new_key for step in batch if step.key in applied)
        if steps:
            self._start_survey()

    def find_changed_files(self, paths: list[str]) -> list[str]:
        """Report the files that are unchanged or unreadable, and return the others."""
        changed, moved = [], set(self._report.moved)
        for path in paths:
            try:
                self._survey.inspect(path)
            except _READ_ERRORS as error:
                self._report.failed.append(failure(path, error))
            else:
                if not (current := self._survey.current_entries(path)) or self._outdated_entries(path):
                    changed.append(path)
                    continue
                self._report.unchanged.extend(entry.key for entry in current if entry.key not in moved)
            self._counter.step()
        return changed

    def _outdated_entries(self, path: str) -> list[FileEntry]:
        """Return a file's entries that must be described again: it was edited, or a preview was used."""
        digest = self._survey.files[path].digest
        return [
            entry
            for entry in self._indexed.get(path, [])
            if (entry.from_preview if entry.origin.digest == digest else entry.has_default_key)
        ]

    def find_absent_files(self) -> None:
        """Check the indexed files that the walk missed, and those elsewhere that may be copies by size."""
        survey = self._survey
        inside = (
            e.origin for p, entries in survey.indexed.items() if is_under(p, self._root) for e in entries
        )
        sizes = {origin.nbytes for origin in chain(survey.files.values(), inside)}
        unseen = {
            path: entries[-1].origin
            for path, entries in survey.indexed.items()
            if path not in survey.files and any(entry.origin.nbytes in sizes for entry in entries)
        }
        for path in unseen:  # The files that exist go first, since they show which disks are mounted.
            with suppress(*_READ_ERRORS):
                survey.inspect(path)
        for path, origin in unseen.items():
            if path not in survey.files and (absence := survey.disks.absence(origin)):
                survey.absent[path] = absence

    def search_other_folders(self) -> None:
        """Before metadata is pruned, look for its file in the index's other folders: it may have moved."""
        survey = self._survey
        wanted = {
            source.origin.digest: source.origin.nbytes
            for source in move_sources(survey)
            if source.absence is Absence.DELETED and source.is_annotated and is_under(source.path, self._root)
        }
        self._hash_files(list(survey.files), set(wanted.values()))
        found = {file.digest for file in survey.files.values()}
        if sizes := {nbytes for digest, nbytes in wanted.items() if digest not in found}:
            parents = {str(Path(path).parent) for path in survey.indexed if not is_under(path, self._root)}
            synced = [folder for folder in self._folders.synced if folder != self._root]
            self._hash_files(chain(*map(walk, synced), *map(images_in, sorted(parents))), sizes)

    def _hash_files(self, paths: Iterable[str], sizes: set[int]) -> None:
        """Hash the readable files that have one of these sizes. No others can hold the missing content."""
        for path in paths:
            with suppress(*_READ_ERRORS):
                inspected = self._survey.files.get(path)
                nbytes = inspected.nbytes if inspected else Path(path).stat().st_size
                if nbytes in sizes and not self._survey.inspect(path).digest:
                    self._survey.files[path] = origin_of(read(path), self._survey.disks)

    def refresh_stamps(self) -> None:
        """Record the new times and inodes of files with unchanged content, so they are not read again."""
        survey, steps = self._survey, []
        for path, entries in survey.indexed.items():
            for entry in entries:
                now = (
                    survey.disks.remounted(entry.origin) if path in survey.absent else survey.files.get(path)
                )
                if now and now != entry.origin and now.digest == entry.origin.digest:
                    steps.append(entry.step_to(now))
        for batch in commit_batches(steps):
            self._store.write(Move(batch))

    def follow_moves(self, changed: list[str], *, prune: bool) -> list[str]:
        """Move entries to their files' new paths.

        Returns the edited files outside `changed` whose old content has turned up at one of those paths.
        """
        survey, report, former_paths = self._survey, self._report, self._former_paths(changed)
        sizes = {source.origin.nbytes for source in move_sources(survey)}
        sizes |= {entry.origin.nbytes for former in former_paths.values() for entry in survey.indexed[former]}
        self._hash_files(changed, sizes)
        plan = plan_moves(survey, self._root, former_paths, prune=prune)
        if not plan.steps:
            return []
        applied = set(self._store.write(Move(plan.steps)))
        steps = [step for step in plan.steps if step.key in applied]
        moved = dict.fromkeys(step.new_key for step in steps if step.key not in plan.pruned)
        report.moved.extend(moved)
        report.removed.extend(step.key for step in steps if step.key in plan.pruned)
        report.unchanged[:] = [key for key in report.unchanged if key not in moved]
        with self._store.reading() as snapshot:
            self._indexed = entries_by_path(snapshot)
        copied = {step.key for step in steps if step.copy}
        edited = {path for path, entries in survey.indexed.items() if any(e.key in copied for e in entries)}
        edited_elsewhere = sorted(edited.difference(changed))
        self._counter.add_to_total(len(edited_elsewhere))
        return edited_elsewhere

    def _former_paths(self, paths: list[str]) -> dict[str, str]:
        """Map new files to their indexed paths, if the index file was copied along with its library.

        A file's former path lies relative to an earlier folder of the index as the file does to today's.
        """
        home, indexed = str(Path(self._store.path).parent), self._survey.indexed
        former_paths = {}
        for former_home in (folder for folder in self._folders.homes if folder != home):
            for path in paths:
                with suppress(ValueError):  # On Windows, no relative path leads to another drive.
                    former = os.path.normpath(Path(former_home, os.path.relpath(path, home)))
                    if path not in indexed and former in indexed and not is_under(former, self._root):
                        former_paths[path] = former
        return former_paths

    def jobs(self, changed: list[str], describer: Describer) -> Iterator[DescriptionJob]:
        """Yield the jobs for new and edited files, and for entries that were described from a preview."""
        for path in changed:
            outdated = self._outdated_entries(path)
            is_new = not any(entry.has_default_key for entry in self._indexed.get(path, []))
            if not (outdated or is_new):
                self._counter.step()
                continue
            try:
                source = read(path)
            except ImageError as error:
                self._report.failed.append(failure(path, error))
                self._counter.step()
                continue
            self._counter.add_to_total(len(outdated) + is_new - 1)  # The file was counted as one job.
            origin = origin_of(source, self._survey.disks)
            for entry in outdated:
                try:
                    box = self._box_in(source, entry, describer)
                except (ImageError, DamagedIndexError) as error:
                    self._report.failed.append(failure(path, error))
                    self._counter.step()
                    continue
                yield DescriptionJob(
                    key=entry.key,
                    metadata=None,
                    origin=origin,
                    source=source,
                    box=box,
                    allow_preview=entry.has_preview,
                )
            if is_new:
                yield DescriptionJob(key=path, metadata=None, origin=origin, source=source)

    def _box_in(self, source: Source, entry: FileEntry, describer: Describer) -> Box | None:
        """Return the box that an entry's object has in its file as that is now."""
        if entry.box is None or entry.origin.digest == source.digest:
            return entry.box
        from attnindex.sync.boxes import follow_box

        with self._store.reading() as snapshot:
            if (image_id := snapshot.find(entry.key)) is None:
                raise ImageError(f"{entry.key!r} was removed during the sync")
            stored = snapshot.intact_record(image_id)
        return follow_box(describer, stored, source)

    def prune(self) -> None:
        """Remove the entries of deleted files, and report the folders whose absent files may come back."""
        deleted, doubtful_folders = [], set()
        for path, (absence, folder) in self._survey.absent.items():
            keys = [entry.key for entry in self._indexed.get(path, []) if entry.has_default_key]
            if keys and is_under(path, self._root):
                if absence is Absence.DELETED:
                    deleted.extend(keys)
                elif absence is not Absence.EVICTED:
                    doubtful_folders.add(str(folder))
        reason = "empty or offline, so its images stay in the index"
        self._report.failed.extend(Failure(folder, reason) for folder in sorted(doubtful_folders))
        for batch in commit_batches(sorted(deleted)):
            self._report.removed.extend(self._store.write(Remove(batch)))

    def remember_folder(self) -> None:
        """Record the folder for `search_other_folders`, unless it lies in one that is already recorded."""
        synced = self._folders.synced
        if not any(self._root == folder or is_under(self._root, folder) for folder in synced):
            subfolders = [folder for folder in synced if is_under(folder, self._root)]
            self._store.write(RememberFolders(synced=[self._root], forget=subfolders))
