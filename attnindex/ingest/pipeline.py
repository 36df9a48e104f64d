"""Streaming jobs through workers into a store: in order, in batched commits, and with back-pressure."""

import operator
import os
import time
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from typing import TypeVar

from attnindex.ingest.describing import DescriptionJob, describe_jobs, recipe_of
from attnindex.ingest.report import Failure, ProgressCounter, Report
from attnindex.store import Put, Record, Store
from attnindex.vision.describer import Describer

MAX_DEFAULT_WORKERS = 8  # With more, the one thread that reads files and writes the index is the bottleneck.
_IMAGES_PER_COMMIT = 256  # This many hide the cost of the commit's fsync.
_MAX_SECONDS_PER_COMMIT = 2.0  # A killed process loses at most this much work.
_MIN_IMAGES_PER_CHUNK = 4  # Sending a task to a worker costs a noticeable part of describing one image.
_MAX_CHUNKS_PER_WORKER = 6  # A queue of this length keeps the workers busy during a commit.
_MAX_BYTES_IN_FLIGHT = 2**27  # This bounds the memory of images that are read but not yet described.

Element = TypeVar("Element")


def count_workers(workers: int | None) -> int:
    """Check the caller's number of workers, or choose one for each core that this process may use."""
    if workers is None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return min(cores or 1, MAX_DEFAULT_WORKERS)
    if operator.index(workers) < 1:
        raise ValueError(f"workers must be at least 1, not {workers}")
    return workers


def commit_batches(images: list[Element]) -> Iterator[list[Element]]:
    """Split a list with one element for each image into the batches that are written in one commit."""
    return (images[start : start + _IMAGES_PER_COMMIT] for start in range(0, len(images), _IMAGES_PER_COMMIT))


def ingest(
    store: Store,
    jobs: Iterable[DescriptionJob],
    describer: Describer,
    previews: bool,
    report: Report,
    counter: ProgressCounter,
    *,
    workers: int,
    executor: Executor | None = None,
) -> None:
    """Describe and store `jobs`. After an error or Ctrl-C, the images described so far are committed."""
    batch: list[Record] = []
    deadline = time.monotonic() + _MAX_SECONDS_PER_COMMIT

    def commit() -> None:
        records, batch[:] = batch[:], []  # The batch is emptied first, so a failed write is not repeated.
        if records:
            report.added.extend(store.write(Put(recipe_of(describer), records)))
            report.from_previews.extend(record.key for record in records if record.from_preview)

    try:
        with closing(_describe_in_order(jobs, describer, previews, workers, executor)) as results:
            for result in results:
                if isinstance(result, Failure):
                    report.failed.append(result)
                else:
                    batch.append(result)
                if len(batch) >= _IMAGES_PER_COMMIT or time.monotonic() > deadline:
                    commit()
                    deadline = time.monotonic() + _MAX_SECONDS_PER_COMMIT
                counter.step()
    finally:
        commit()


def _describe_in_order(
    jobs: Iterable[DescriptionJob],
    describer: Describer,
    previews: bool,
    workers: int,
    executor: Executor | None,
) -> Generator[Record | Failure, None, None]:
    """Send chunks of jobs to the workers, and yield each chunk's results in the order of submission."""
    describe = partial(describe_jobs, describer, previews)
    if executor is None and workers == 1:
        for chunk, _ in _chunks(jobs, describer.batch, _MAX_BYTES_IN_FLIGHT):
            yield from describe(chunk)
        return
    pending: deque[tuple[Future[list[Record | Failure]], int]] = deque()
    chunks = _chunks(jobs, max(describer.batch, _MIN_IMAGES_PER_CHUNK), _MAX_BYTES_IN_FLIGHT // (2 * workers))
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
            except (Exception, KeyboardInterrupt) as error:  # The images that came before it are kept.
                interruption = error
                break
            pending.append((executor.submit(describe, chunk), nbytes))
            # Back-pressure: wait for the oldest chunk while too many chunks or bytes are in flight.
            while pending and (
                pending[0][0].done()
                or len(pending) > workers * _MAX_CHUNKS_PER_WORKER
                or (len(pending) > 1 and sum(nbytes for _, nbytes in pending) > _MAX_BYTES_IN_FLIGHT)
            ):
                yield from pending.popleft()[0].result()
        # After Ctrl-C only finished chunks are taken: the signal has probably ended a process pool's workers.
        while pending and (not isinstance(interruption, KeyboardInterrupt) or _succeeded(pending[0][0])):
            yield from pending.popleft()[0].result()
        if interruption:
            raise interruption


def _succeeded(future: Future[list[Record | Failure]]) -> bool:
    return future.done() and not future.cancelled() and future.exception() is None


def _chunks(
    jobs: Iterable[DescriptionJob], max_length: int, max_bytes: int
) -> Iterator[tuple[list[DescriptionJob], int]]:
    """Yield lists of jobs, each with its images' bytes. If `jobs` raises, the unfinished list comes first."""
    chunk: list[DescriptionJob] = []
    nbytes = 0
    try:
        for job in jobs:
            chunk.append(job)
            nbytes += job.origin.nbytes if job.source else 0
            if len(chunk) >= max_length or nbytes > max_bytes:
                yield chunk, nbytes
                chunk, nbytes = [], 0
    except Exception:
        if chunk:
            yield chunk, nbytes
        raise
    if chunk:
        yield chunk, nbytes
