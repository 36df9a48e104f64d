"""Finding the image files under a folder."""

import os
import stat
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from attnindex.images import SUFFIXES
from attnindex.ingest.report import Failure, failure
from attnindex.ingest.spelling import listed_path

# A folder that spare files were set aside in has this record of them.
JOURNAL_NAME = ".attnindex-moves.jsonl"
# The lower-case names of recycle bins, snapshots and thumbnail caches that do not start with a dot.
_SYSTEM_FOLDERS = frozenset(
    [
        *("$recycle.bin", "recycler", "system volume information"),  # Windows
        *("__macosx", "network trash folder", "temporary items", "backups.backupdb"),  # macOS
        *("lost+found", "~snapshot", "~snapsht"),  # Linux, and NetApp
        *("@eadir", "#recycle", "#snapshot", "@sharesnap", "@sharebin", "@tmp"),  # Synology
        *("@recycle", "@recently-snapshot", "@__thumb", "@transcode"),  # QNAP
        *("#recyclebin", "@snapshot", "@snapshots", "#snapshots", "network recycle bin"),  # Other NAS
    ]
)


def walk(
    folder: str | os.PathLike[str], *, on_error: Callable[[Failure], object] = lambda _: None
) -> Iterator[str]:
    """Yield the absolute paths of the image files under `folder`, in a fixed order.

    Hidden and system files are skipped, and so are subfolders that spare files were set aside in.
    Symbolic links are followed, except to an ancestor of `folder`.
    A file that several paths lead to is yielded once, under its real name if that lies in `folder`.

    Parameters
    ----------
    on_error
        Called for each folder that cannot be read, and for each dangling link to an image.
    """
    root = listed_path(folder)
    real_root = Path(os.path.realpath(root))
    visited: set[str] = set()
    # Real folders go to the front of the queue and linked ones to the back, so real names are found first.
    folders, linked_files = deque([root]), []
    while folders:
        current = folders.popleft()
        real = os.path.realpath(current)
        if real in visited or Path(real) in real_root.parents:
            continue
        visited.add(real)
        try:
            with os.scandir(current) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError as error:
            on_error(failure(current, error))
            continue
        if current != root and any(entry.name == JOURNAL_NAME for entry in entries):
            continue
        subfolders: list[str] = []
        for entry in entries:
            try:
                if _is_hidden(entry):
                    continue
                if entry.is_dir():
                    (folders if entry.is_symlink() else subfolders).append(entry.path)
                elif _is_image(entry.name) and stat.S_ISREG(entry.stat().st_mode):
                    if entry.is_symlink():
                        linked_files.append(entry.path)
                    else:
                        yield entry.path
            except OSError as error:
                if _is_image(entry.name):
                    on_error(failure(entry.path, error))
        folders.extendleft(reversed(subfolders))

    # A link to a file counts only if the walk has not already yielded its target.
    targets = set()
    for link in linked_files:
        target = Path(os.path.realpath(link))
        if target not in targets and not (str(target.parent) in visited and _is_image(target.name)):
            targets.add(target)
            yield link


def expand_paths(names: Iterable[str]) -> tuple[list[str], list[Failure]]:
    """Return the paths of these files and of the images under these folders, and what `walk` could not read.

    Each path is returned once, even if `names` has a file and the folders above it, as `find` prints them.
    """
    files: list[str] = []
    failures: list[Failure] = []
    for name in names:
        is_folder = os.path.isdir(os.path.expanduser(name))  # noqa: PTH111, PTH112 (these never raise)
        files.extend(walk(name, on_error=failures.append) if is_folder else [listed_path(name)])
    return list(dict.fromkeys(files)), list(dict.fromkeys(failures))


def images_in(folder: str) -> Iterator[str]:
    """Yield the paths of the image files directly in `folder`, if it can be read."""
    with suppress(OSError):
        yield from sorted(str(path) for path in Path(folder).iterdir() if _is_image(path.name))


def _is_image(name: str) -> bool:
    return not name.startswith(".") and name[name.rfind(".") :].lower() in SUFFIXES


def _is_hidden(entry: os.DirEntry[str]) -> bool:
    if entry.name.startswith(".") or entry.name.lower() in _SYSTEM_FOLDERS:
        return True
    attributes = getattr(entry.stat(), "st_file_attributes", 0) if os.name == "nt" else 0
    return bool(attributes & stat.FILE_ATTRIBUTE_HIDDEN)


def has_visible_entries(folder: str | Path) -> bool:
    """Tell whether `folder` can be read, and has anything in it that is not hidden."""
    try:
        with os.scandir(folder) as listing:
            return not all(map(_is_hidden, listing))
    except OSError:
        return False
