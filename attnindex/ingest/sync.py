"""Bringing an index up to date with a folder.

Only entries whose key is the path of their own file are ever moved or pruned.
"""

import os
from collections.abc import Iterator
from concurrent.futures import Executor
from functools import cache
from pathlib import Path

from attnindex.errors import Error, ImageError
from attnindex.images import Source, absolute, read
from attnindex.ingest.folders import holds_something, walk
from attnindex.ingest.jobs import Job, origin_of
from attnindex.ingest.pipeline import COMMIT_IMAGES, count_workers, ingest
from attnindex.ingest.report import Counter, Failure, Progress, Report, failure
from attnindex.presets.preset import Preset
from attnindex.store import Move, Origin, Remove, Store


def sync(
    store: Store,
    preset: Preset,
    folder: str | os.PathLike[str],
    *,
    previews: bool,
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
    jobs = _Comparison(store, report, counter).jobs(paths)
    ingest(store, jobs, preset, previews, report, counter, workers=workers, executor=executor)
    if prune:
        _prune(store, root, set(paths), report)
    return report


class _Comparison:
    """Sorts files into unchanged, moved and to be described, and makes the moves."""

    def __init__(self, store: Store, report: Report, counter: Counter) -> None:
        self._store, self._report, self._counter = store, report, counter
        self._changed: dict[str, Origin] = {}  # Known paths that now hold other content.
        self._vacated: dict[bytes, list[str]] = {}  # By content: keys whose file has gone elsewhere.
        self._moves: list[tuple[str, Origin]] = []

    def jobs(self, paths: list[str]) -> Iterator[Job]:
        new = [path for path in paths if not self._is_known(path)]
        for path in new:
            if (source := self._read(path)) and not self._follow(origin_of(source)):
                yield Job(path, None, origin_of(source), source)
            self._make_moves(at_least=COMMIT_IMAGES)
        # Moves onto known paths come last and together: each displaces an entry that may itself have moved.
        edited = [path for path, origin in self._changed.items() if not self._follow(origin)]
        self._make_moves()
        for path in edited:
            if source := self._read(path):
                yield Job(path, None, origin_of(source), source)

    def _is_known(self, path: str) -> bool:
        with self._store.reading() as snapshot:
            entry = snapshot.lookup(path)
        if entry is None:
            return False
        if (entry.path, entry.nbytes, entry.mtime_ns) == (path, *_size_and_time(path)):
            self._report.unchanged.append(path)
            self._counter.step()
        elif source := self._read(path):
            if source.digest == entry.digest:  # Only touched: note the time, to skip it from now on.
                self._moves.append((path, origin_of(source)))
                self._counter.step()
                self._make_moves(at_least=COMMIT_IMAGES)
            else:
                self._changed[path] = origin_of(source)
        return True

    def _read(self, path: str) -> Source | None:
        try:
            return read(path)
        except ImageError as error:
            self._report.failed.append(failure(path, error))
            self._counter.step()
            return None

    def _follow(self, origin: Origin) -> bool:
        """Plan a move, if this content has left a path under which it is stored."""
        if origin.digest not in self._vacated:
            with self._store.reading() as snapshot:
                twins = [snapshot.entry(image_id) for image_id in snapshot.with_digest(origin.digest)]
            if not twins:
                return False
            keys = [twin.key for twin in twins if twin.key == twin.path]
            self._vacated[origin.digest] = [key for key in keys if self._has_left(key, origin.digest)]
        keys = self._vacated[origin.digest]
        if not keys:
            return False
        # Among identical files, the one whose path ends most alike is the one that moved here.
        backwards = str(origin.path)[::-1]
        key = max(keys, key=lambda key: len(os.path.commonprefix([key[::-1], backwards])))  # noqa: RUF071
        keys.remove(key)
        self._moves.append((key, origin))
        self._counter.step()
        return True

    def _has_left(self, path: str, digest: bytes) -> bool:
        return self._changed[path].digest != digest if path in self._changed else _is_gone(path)

    def _make_moves(self, *, at_least: int = 1) -> None:
        if len(self._moves) >= at_least:
            touched = {key for key, origin in self._moves if key == origin.path}
            for key in self._store.write(Move(self._moves)):
                (self._report.unchanged if key in touched else self._report.moved).append(key)
            self._moves = []


def _size_and_time(path: str) -> tuple[int, ...]:
    try:
        status = Path(path).stat()
    except OSError:
        return ()
    return status.st_size, status.st_mtime_ns


def _is_gone(path: str) -> bool:
    """Tell whether there is surely no file at `path`. A link that leads nowhere may only be offline."""
    try:
        Path(path).lstat()
    except (FileNotFoundError, NotADirectoryError):
        return True
    except OSError:
        return False
    return False


def _prune(store: Store, root: str, found: set[str], report: Report) -> None:
    with store.reading() as snapshot:
        unseen = [key for key in snapshot.keys(root.rstrip(os.sep) + os.sep) if key not in found]
        unseen = [key for key in unseen if snapshot.entry(snapshot.id_of(key)).path == key]

    @cache
    def is_online(folder: Path) -> bool:
        """An unplugged disk looks like an empty folder, or a link that leads nowhere."""
        if str(folder) != root and (_is_gone(str(folder)) or folder.is_file()):
            return is_online(folder.parent)
        if holds_something(folder):
            return True
        report.failed.append(Failure(str(folder), "empty or offline, so its images stay in the index"))
        return False

    gone = [key for key in unseen if _is_gone(key) and is_online(Path(key).parent)]
    for start in range(0, len(gone), COMMIT_IMAGES):
        report.removed.extend(store.write(Remove(gone[start : start + COMMIT_IMAGES])))
