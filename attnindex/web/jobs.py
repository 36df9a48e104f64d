"""Work on the whole collection, which may take minutes. It runs apart, and the page asks until it is done."""

import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future, wait
from pathlib import Path
from typing import Any, TypeVar

from attnindex.index import Index
from attnindex.ingest.report import Progress

RESULTS_KEPT = 4
PATIENCE = 0.5  # Seconds that a request waits, so that quick work is answered at once.

Result = TypeVar("Result")


def version_of(index: Index) -> Hashable:
    """Return a value that changes whenever the index does."""
    return len(index), Path(index.info()["path"]).stat().st_mtime_ns


class Unfinished(Exception):
    """The result is not there yet. `fraction` of the work is done, if that is known."""

    def __init__(self, fraction: float | None) -> None:
        self.fraction = fraction


class _Job:
    def __init__(self, work: Callable[[Progress], Any], version: Hashable) -> None:
        self.version = version
        self.fraction: float | None = None
        self.delivered = False
        self.future: Future[Any] = Future()
        # A daemon, unlike an executor's thread, does not hold up Ctrl-C.
        threading.Thread(target=self._run, args=[work], daemon=True).start()

    def _run(self, work: Callable[[Progress], Any]) -> None:
        try:
            self.future.set_result(work(self._note_progress))
        except Exception as error:
            self.future.set_exception(error)

    def _note_progress(self, done: int, total: int | None) -> None:
        self.fraction = done / total if total else None


class Jobs:
    """Runs one job at a time, and keeps the last few results."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._lock = threading.Lock()
        self._jobs: dict[Hashable, _Job] = {}

    def result(self, name: Hashable, work: Callable[[Progress], Result], *, fresh: bool = True) -> Result:
        """Return the result of `work`, which `name` stands for, or raise `Unfinished`.

        Unless it must be `fresh`, it is the last one given, even if the index has changed since.
        """
        job = self._find_or_start(name, work, fresh)
        if not wait([job.future], PATIENCE).done:
            raise Unfinished(job.fraction if job is self._jobs.get(name) else None)
        if job is not self._jobs.get(name):
            return self.result(name, work, fresh=fresh)  # Another job was in the way.
        job.delivered = True
        return job.future.result()

    def _find_or_start(self, name: Hashable, work: Callable[[Progress], Any], fresh: bool) -> _Job:
        """Return the job of this name, or else the running one that it has to wait for."""
        version = version_of(self._index)
        with self._lock:
            job = self._jobs.get(name)
            # Every result is delivered once, or none would ever be while another process keeps adding.
            if job and not job.delivered:
                return job
            if job and not job.future.exception() and (job.version == version or not fresh):
                return job
            if running := [other for other in self._jobs.values() if not other.future.done()]:
                return running[0]
            self._jobs.pop(name, None)
            job = self._jobs[name] = _Job(work, version)
            if len(self._jobs) > RESULTS_KEPT:
                del self._jobs[next(iter(self._jobs))]
            return job
