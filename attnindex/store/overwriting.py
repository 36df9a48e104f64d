"""The check before an output is written: it may overwrite neither an index nor one of its own inputs."""

import os
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path

from attnindex.errors import Error, ImageError, StoreError
from attnindex.images import Source, read
from attnindex.store.files import canonical_path, is_index_file
from attnindex.store.lmdb.locking import LOCK_SUFFIX
from attnindex.store.store import Store

HTML_DOCTYPE = "<!doctype html>"  # The HTML pages of results that we write all begin with this.


def check_output(
    path: str | os.PathLike[str], *, index: str | None = None, images: Iterable[Source] = ()
) -> None:
    """Raise `Error` if `path` is any index or lock file, one of `images`, or the file of an image in `index`.

    Files are compared by inode and by content, so no link or second name gets past the check.
    """
    file = Path(canonical_path(path))
    if is_index_file(file):
        raise Error(_refusal(path, "an index or its lock file"))
    if not file.is_file() or _is_html(file):
        return
    status, digest = file.stat(), None
    with suppress(ImageError):
        digest = read(file).digest
    if any(image.digest == digest or _is_same_file(image.name, status) for image in images):
        raise Error(_refusal(path, "an input image"))
    for name, content in _originals(index) if index else ():
        if content == digest or (name and _is_same_file(name, status)):
            raise Error(_refusal(path, "the original of an indexed image"))


def check_index_output(path: str | os.PathLike[str], *, index: str | None = None) -> None:
    """As `check_output`, for a copy of `index`. Whether that may replace an index is left to the store."""
    name = canonical_path(path)
    if name.endswith(LOCK_SUFFIX) and is_index_file(locked := name.removesuffix(LOCK_SUFFIX)):
        own = index is not None and canonical_path(index) == locked
        raise StoreError(_refusal(path, f"the lock file of {'the index itself' if own else 'an index'}"))
    if not is_index_file(name):
        check_output(path, index=index)


def _refusal(path: str | os.PathLike[str], what: str) -> str:
    return f"{os.fsdecode(path)}: this is {what}, so it is not overwritten; choose another name"


def _is_html(file: Path) -> bool:
    """Return whether a file is an earlier page of results, which can be overwritten with no more checks."""
    with suppress(OSError), file.open("rb") as opened:
        return opened.read(len(HTML_DOCTYPE)) == HTML_DOCTYPE.encode()
    return False


def _is_same_file(name: str, status: os.stat_result) -> bool:
    with suppress(OSError, ValueError):
        return os.path.samestat(Path(name).stat(), status)
    return False


def _originals(index: str) -> Iterator[tuple[str | None, bytes]]:
    """Yield the path and digest of each stored image, or nothing if the index can no longer be read."""
    with suppress(StoreError), closing(Store(index, readonly=True)) as store, store.reading() as snapshot:
        for _, entry in snapshot.entries():
            yield entry.path, entry.digest
