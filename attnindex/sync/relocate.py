"""Following a whole library to another folder, without reading its files."""

import os

from attnindex.images import absolute
from attnindex.ingest.report import Report
from attnindex.store import Move, Remember, Snapshot, Step, Store
from attnindex.sync.survey import is_under, known_of


def relocate(store: Store, old: str | os.PathLike[str], new: str | os.PathLike[str]) -> Report:
    old, new = absolute(old), absolute(new)
    with store.transaction():
        with store.reading() as snapshot:
            steps = [] if old == new else _steps(snapshot, old, new)
            synced = [folder for folder in snapshot.folders().synced if is_under(folder + os.sep, old)]
        done = set(store.write(Move(steps)))
        if old != new:
            store.write(Remember(synced=[_rebased(folder, old, new) for folder in synced], forget=synced))
    return Report(moved=[step.new_key for step in steps if step.key in done])


def _steps(snapshot: Snapshot, old: str, new: str) -> list[Step]:
    steps = []
    for _, entry in snapshot.entries():
        if entry.path and is_under(entry.path, old):
            # The stamp is that of the old disk. The next sync takes a new one.
            origin = entry.origin._replace(path=_rebased(entry.path, old, new), stamp=None)
            steps.append(known_of(entry).step_to(origin))
    leaving = {step.key for step in steps}
    for position, step in enumerate(steps):
        # If the new folder has been synced already, its entry knows the file better, and gains the metadata.
        if step.new_key not in leaving and (resident := snapshot.lookup(step.new_key)):
            steps[position] = step._replace(origin=resident.origin)
    return steps


def _rebased(path: str, old: str, new: str) -> str:
    return os.path.normpath(new.rstrip(os.sep) + os.sep + path[len(old) :].lstrip(os.sep))
