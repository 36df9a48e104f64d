"""`Index.relocate`: following a whole library to another folder, without reading its files."""

import os
from collections.abc import Callable
from functools import partial

from attnindex.images import absolute_path
from attnindex.ingest.report import Report
from attnindex.ingest.spelling import listed_path
from attnindex.store import Move, MoveStep, RememberFolders, Snapshot, Store
from attnindex.sync.survey import file_entry, is_under


def relocate(store: Store, old: str | os.PathLike[str], new: str | os.PathLike[str]) -> Report:
    moved_path = partial(_moved_path, [absolute_path(old), listed_path(old)], listed_path(new))
    with store.transaction():
        with store.reading() as snapshot:
            steps = _steps(snapshot, moved_path)
            synced = {folder: to for folder in snapshot.folders().synced if (to := moved_path(folder))}
        applied = set(store.write(Move(steps)))
        store.write(RememberFolders(synced=list(synced.values()), forget=list(synced)))
    return Report(moved=[step.new_key for step in steps if step.key in applied])


def _steps(snapshot: Snapshot, moved_path: Callable[[str], str | None]) -> list[MoveStep]:
    """Return the step for each entry whose path changes."""
    # A stamp describes the file on the old disk, so it is dropped. The next sync records a new one.
    steps = [
        file_entry(entry).step_to(entry.origin._replace(path=path, stamp=None))
        for _, entry in snapshot.entries()
        if entry.path and (path := moved_path(entry.path))
    ]
    leaving = {step.key for step in steps}
    # If the new folder has been synced already, the entry there has the more recent origin. That entry stays,
    # and gains the moved one's metadata.
    return [
        step._replace(origin=existing.origin)
        if step.new_key not in leaving and (existing := snapshot.lookup(step.new_key))
        else step
        for step in steps
    ]


def _moved_path(old_spellings: list[str], new: str, path: str) -> str | None:
    """Return where `path` lies once the old folder is `new`, or None if it stays as it is."""
    for old in old_spellings:
        if is_under(os.path.normcase(path) + os.sep, os.path.normcase(old)):
            moved = os.path.normpath(new.rstrip(os.sep) + os.sep + path[len(old) :].lstrip(os.sep))
            return None if moved == path else moved
    return None
