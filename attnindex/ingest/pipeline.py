"""Streaming jobs through workers into a store, in order, in batches and in bounded memory."""

import operator
import os
import time
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial

from attnindex.ingest.describing import Job, describe_jobs, recipe_of
from attnindex.ingest.report import Counter, Failure, Report
from attnindex.store import Put, Record, Store
from attnindex.vision.describer import Describer

MAX_DEFAULT_WORKERS = 8  # Beyond this, the one thread that reads files and writes the index is the limit.
COMMIT_IMAGES = 256  # Enough to hide the cost of syncing to disk.
_COMMIT_SECONDS = 2.0  # The most work that a kill can undo.
_CHUNK_IMAGES = 4  # Handing a task to a worker costs a noticeable part of describing one image.
_CHUNKS_PER_WORKER = 6  # Keeps workers busy during a commit.
_BYTES_IN_FLIGHT = 2**27  # Of images that are read and not yet described.


def count_workers(workers: int | None) -> int:
    if workers is None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return min(cores or 1, MAX_DEFAULT_WORKERS)
    if operator.index(workers) < 1:
        raise ValueError(f"workers must be at least 1, not {workers}")
    return workers


def ingest(
    store: Store,
    jobs: Iterable[Job],
    describer: Describer,
    previews: bool,
    report: Report,
    counter: Counter,
    *,
    workers: int,
    executor: Executor | None = None,
) -> None:
    """Describe and store `jobs`. What is described by the time of an error or Ctrl-C is kept."""
    batch: list[Record] = []
    due = time.monotonic() + _COMMIT_SECONDS

    def commit() -> None:
        records, batch[:] = batch[:], []
        if records:
            report.added.extend(store.write(Put(recipe_of(describer), records)))
            report.from_previews.extend(record.key for record in records if record.from_preview)

    try:
        with closing(_described(jobs, describer, previews, workers, executor)) as results:
            for result in results:
                if isinstance(result, Failure):
                    report.failed.append(result)
                else:
                    batch.append(result)
                if len(batch) >= COMMIT_IMAGES or time.monotonic() > due:
                    commit()
                    due = time.monotonic() + _COMMIT_SECONDS
                counter.step()
    finally:
        commit()


def _described(
    jobs: Iterable[Job], describer: Describer, previews: bool, workers: int, executor: Executor | None
) -> Generator[Record | Failure, None, None]:
    describe, batch = partial(describe_jobs, describer, previews), describer.batch
    if executor is None and workers == 1:
        for chunk, _ in _chunks(jobs, batch, _BYTES_IN_FLIGHT):
            yield from describe(chunk)
        return
    pending: deque[tuple[Future[list[Record | Failure]], int]] = deque()
    chunks = _chunks(jobs, max(batch, _CHUNK_IMAGES), _BYTES_IN_FLIGHT // (2 * workers))
    with ExitStack() as stack:
        if executor is None:
            executor = stack.enter_context(ThreadPoolExecutor(workers, thread_name_prefix="attnindex"))
        stack.callback(lambda: [future.cancel() for future, _ in pending])
        interruption = None
        while True:
            try:
                chunk, nbytes = next(chunks)
            except StopIteration:
                break
            except (Exception, KeyboardInterrupt) as error:  # What the caller already handed over is kept.
                interruption = error
                break
            pending.append((executor.submit(describe, chunk), nbytes))
            while pending and (
                pending[0][0].done()
                or len(pending) > workers * _CHUNKS_PER_WORKER
                or (len(pending) > 1 and sum(nbytes for _, nbytes in pending) > _BYTES_IN_FLIGHT)
            ):
                yield from pending.popleft()[0].result()
        # Ctrl-C waits for nothing, and it has probably ended the workers of a process pool.
        while pending and (not isinstance(interruption, KeyboardInterrupt) or _succeeded(pending[0][0])):
            yield from pending.popleft()[0].result()
        if interruption:
            raise interruption


def _succeeded(future: Future[list[Record | Failure]]) -> bool:
    return future.done() and not future.cancelled() and future.exception() is None


def _chunks(jobs: Iterable[Job], length: int, most_bytes: int) -> Iterator[tuple[list[Job], int]]:
    chunk: list[Job] = []
    nbytes = 0
    try:
        for job in jobs:
            chunk.append(job)
            nbytes += job.origin.nbytes if job.source else 0
            if len(chunk) >= length or nbytes > most_bytes:
                yield chunk, nbytes
                chunk, nbytes = [], 0
    except Exception:
        if chunk:
            yield chunk, nbytes
        raise
    if chunk:
        yield chunk, nbytes
