"""`Index.relocate`: following a whole library to another folder, without reading its files."""

import os

from attnindex.images import absolute_path
from attnindex.ingest.report import Report
from attnindex.store import Move, MoveStep, RememberFolders, Snapshot, Store
from attnindex.sync.survey import file_entry, is_under


def relocate(store: Store, old: str | os.PathLike[str], new: str | os.PathLike[str]) -> Report:
    old, new = absolute_path(old), absolute_path(new)
    with store.transaction():
        with store.reading() as snapshot:
            steps = [] if old == new else _steps(snapshot, old, new)
            synced = [folder for folder in snapshot.folders().synced if is_under(folder + os.sep, old)]
        applied = set(store.write(Move(steps)))
        if old != new:
            store.write(
                RememberFolders(
                    synced=[_replace_prefix(folder, old, new) for folder in synced], forget=synced
                )
            )
    return Report(moved=[step.new_key for step in steps if step.key in applied])


def _steps(snapshot: Snapshot, old: str, new: str) -> list[MoveStep]:
    """Return the step for each entry under `old`."""
    # A stamp describes the file on the old disk, so it is dropped. The next sync records a new one.
    steps = [
        file_entry(entry).step_to(
            entry.origin._replace(path=_replace_prefix(entry.path, old, new), stamp=None)
        )
        for _, entry in snapshot.entries()
        if entry.path and is_under(entry.path, old)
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


def _replace_prefix(path: str, old: str, new: str) -> str:
    return os.path.normpath(new.rstrip(os.sep) + os.sep + path[len(old) :].lstrip(os.sep))
