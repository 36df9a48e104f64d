"""Work on the whole collection, which may take minutes. It runs in a thread while the page polls."""

import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future, wait
from pathlib import Path
from typing import Any, TypeVar

from attnindex.index import Index
from attnindex.ingest.report import Progress

MAX_CACHED_RESULTS = 4  # Results are large, so only the latest few are cached.
MAX_WAIT_SECONDS = 0.5  # A request waits this long for a result, so that quick work needs no polling.

Result = TypeVar("Result")


def version_of(index: Index) -> Hashable:
    """Return a value that changes whenever the index does."""
    return len(index), Path(index.info()["path"]).stat().st_mtime_ns


class TaskUnfinished(Exception):
    """The result is not ready yet. `fraction` of the work is done, if that is known."""

    def __init__(self, fraction: float | None) -> None:
        self.fraction = fraction


class _Task:
    """One piece of work, started at once in its own thread, for one `version` of the index."""

    def __init__(self, work: Callable[[Progress], Any], version: Hashable) -> None:
        self.version = version
        self.fraction: float | None = None
        self.delivered = False
        self.future: Future[Any] = Future()
        # A daemon thread, unlike an executor's thread, does not hold up Ctrl-C.
        threading.Thread(target=self._run, args=[work], daemon=True).start()

    def is_current(self, version: Hashable, is_valid: Callable[[Any], bool]) -> bool:
        """Tell whether the finished work's result still holds for this `version` of the index."""
        return self.version == version and is_valid(self.future.result())

    def _run(self, work: Callable[[Progress], Any]) -> None:
        try:
            self.future.set_result(work(self._note_progress))
        except Exception as error:
            self.future.set_exception(error)

    def _note_progress(self, done: int, total: int | None) -> None:
        self.fraction = done / total if total else None


class BackgroundTasks:
    """Runs one task at a time, and caches the last few results."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._lock = threading.Lock()
        self._tasks: dict[Hashable, _Task] = {}

    def result(
        self,
        name: Hashable,
        work: Callable[[Progress], Result],
        *,
        fresh: bool = True,
        is_valid: Callable[[Result], bool] = lambda _: True,
    ) -> Result:
        """Return the result of `work`, which is cached under `name`, or raise `TaskUnfinished`.

        With `fresh=False`, the cached result is returned even if the index has changed since.
        Otherwise the work is also done again if `is_valid` rejects the cached result.
        """
        task = self._find_or_start(name, work, fresh, is_valid)
        if not wait([task.future], MAX_WAIT_SECONDS).done:
            raise TaskUnfinished(task.fraction if task is self._tasks.get(name) else None)
        if task is not self._tasks.get(name):
            # Another task had to finish first.
            return self.result(name, work, fresh=fresh, is_valid=is_valid)
        task.delivered = True
        return task.future.result()

    def _find_or_start(
        self, name: Hashable, work: Callable[[Progress], Any], fresh: bool, is_valid: Callable[[Any], bool]
    ) -> _Task:
        """Return the task of this name, or else the running one that it has to wait for."""
        version = version_of(self._index)
        with self._lock:
            task = self._tasks.get(name)
            # Even a stale result is delivered once, or none would be while another process keeps adding.
            if task and not task.delivered:
                return task
            if task and not task.future.exception() and (not fresh or task.is_current(version, is_valid)):
                return task
            if running := [other for other in self._tasks.values() if not other.future.done()]:
                return running[0]
            self._tasks.pop(name, None)
            task = self._tasks[name] = _Task(work, version)
            if len(self._tasks) > MAX_CACHED_RESULTS:
                del self._tasks[next(iter(self._tasks))]
            return task
