"""The one check before an output is written: it may replace no index, and no image that it was made from."""

import os
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path

from attnindex.errors import Error, ImageError, StoreError
from attnindex.images import Source, read
from attnindex.store.files import is_index_file, resolved
from attnindex.store.lmdb.locking import LOCK_SUFFIX
from attnindex.store.store import Store

PAGE_START = "<!doctype html>"


def check_output(
    path: str | os.PathLike[str], *, index: str | None = None, images: Iterable[Source] = ()
) -> None:
    """Raise `Error` if `path` is any index or lock file, one of `images`, or an original of `index`.

    Files are known by their identity and by their content, so no link or second name gets past this.
    """
    file = Path(resolved(path))
    if is_index_file(file):
        raise Error(_refusal(path, "an index or its lock file"))
    if not file.is_file() or _is_page(file):
        return
    status, digest = file.stat(), None
    with suppress(ImageError):
        digest = read(file).digest
    if any(image.digest == digest or _is_at(image.name, status) for image in images):
        raise Error(_refusal(path, "an input image"))
    for name, content in _originals(index) if index else ():
        if content == digest or (name and _is_at(name, status)):
            raise Error(_refusal(path, "the original of an indexed image"))


def check_index_output(path: str | os.PathLike[str], *, index: str | None = None) -> None:
    """As `check_output`, for a copy of `index`. The store decides whether that may replace an index."""
    name = resolved(path)
    if name.endswith(LOCK_SUFFIX) and is_index_file(locked := name.removesuffix(LOCK_SUFFIX)):
        own = index is not None and resolved(index) == locked
        raise StoreError(_refusal(path, f"the lock file of {'the index itself' if own else 'an index'}"))
    if not is_index_file(name):
        check_output(path, index=index)


def _refusal(path: str | os.PathLike[str], what: str) -> str:
    return f"{os.fsdecode(path)}: this is {what}, so it is not overwritten; choose another name"


def _is_page(file: Path) -> bool:
    """Tell whether a file is an earlier page of results, which is replaced without a look at every entry."""
    with suppress(OSError), file.open("rb") as opened:
        return opened.read(len(PAGE_START)) == PAGE_START.encode()
    return False


def _is_at(name: str, status: os.stat_result) -> bool:
    with suppress(OSError, ValueError):
        return os.path.samestat(Path(name).stat(), status)
    return False


def _originals(index: str) -> Iterator[tuple[str | None, bytes]]:
    """Yield the path and digest of each stored image. A result may outlive its index, which then has none."""
    with suppress(StoreError), closing(Store(index, readonly=True)) as store, store.reading() as snapshot:
        for _, entry in snapshot.entries():
            yield entry.path, entry.digest
