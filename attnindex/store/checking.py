"""Finding everything that is wrong with an index file, however damaged it is."""

import os
from contextlib import closing
from itertools import islice

from attnindex.errors import StoreError
from attnindex.store import pages
from attnindex.store.connection import translated
from attnindex.store.consistency import content_problems
from attnindex.store.store import Store

_MAX_PROBLEMS = 100


def check_file(path: str | os.PathLike[str]) -> list[str]:
    """Return the problems of the index at `path`, even one that will not open; none if it is sound."""
    with closing(Store(path, readonly=True)) as store:
        return check_store(store)


def check_store(store: Store) -> list[str]:
    store.check_open()
    try:
        with translated(store.path, OSError), store.locked(shared=True):
            problems = pages.structural_problems(store.path)
        if not problems:  # Only now is it safe to let LMDB walk the file.
            with store.reading() as snapshot:
                problems.extend(islice(content_problems(snapshot), _MAX_PROBLEMS))
    except StoreError as error:
        return [str(error)]
    return problems
