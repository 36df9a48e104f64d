"""Making keys that are absolute paths relative, in the same way from one export to the next."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from itertools import islice
from pathlib import Path, PurePath, PurePosixPath, PureWindowsPath
from typing import NamedTuple

from attnindex.images import absolute_path
from attnindex.ingest.spelling import listed_path
from attnindex.shipping.catalogues import hash_of

_ROOT_SAMPLE_SIZE = 200  # This many of the oldest images vote on where the root folder now lies.
# This matches a user's home folder on any system, also as seen from WSL, on another drive or in a share.
_HOME_FOLDER = re.compile(
    r"([a-z]:|/mnt/[a-z]|/Volumes/[^/]+|//[^/]+/[^/]+|/var)?/(home|Users|Documents and Settings)/[^/]+",
    re.IGNORECASE,
)


class Roots(NamedTuple):
    """How an export's keys were made relative.

    Attributes
    ----------
    folders
        A key is relative to the first of these that holds it.
    bare_names
        Whether a key that none of them holds is reduced to its file's name.
    samples
        The `sample_of` some images, by which a root is found again after the library has moved.
    """

    folders: Collection[str] = ()
    bare_names: bool = False
    samples: Collection[bytes] = ()


def sample_of(exported_key: str, digest: bytes) -> bytes:
    return hash_of([exported_key, digest])


def as_absolute(text: str) -> PurePath | None:
    """Parse an absolute path of either Windows or POSIX, since the index may come from another system."""
    path = PurePosixPath(text) if text.startswith("/") else PureWindowsPath(text)
    return path if path.is_absolute() else None


def relative_keys(
    digests: Mapping[str, bytes], root: str | os.PathLike[str] | None, earlier: Roots, synced: list[str]
) -> tuple[dict[str, str], Roots]:
    """Map each key of `digests` to its exported key. Absolute paths become relative, and others stay."""
    paths = {key: path for key in digests if (path := as_absolute(key))}
    if root is None:
        folders, bare_names = _default_roots(paths, digests, earlier, synced)
    else:  # The root may be a folder of the system that made the index.
        spellings = dict.fromkeys([absolute_path(root), listed_path(root), os.fsdecode(root)])
        folders, bare_names = [folder for folder in map(as_absolute, spellings) if folder], False
    names, owners = {}, dict[str, str]()
    for key in digests:
        name = key
        if path := paths.get(key):
            folder = _first_above(path, folders)
            if folder is None and root is not None:
                raise ValueError(f"the key {key!r} is a path outside the root {os.fsdecode(root)!r}")
            name = path.relative_to(folder).as_posix() if folder else path.name
        if owners.setdefault(name, key) != key:
            raise ValueError(
                f"the keys {owners[name]!r} and {key!r} would both be exported as {name!r}; "
                "name a root that holds all files, or give one of them another key"
            )
        names[key] = name
    samples = [sample_of(names[key], digests[key]) for key in islice(paths, _ROOT_SAMPLE_SIZE)]
    return names, Roots(list(map(str, folders)), bare_names, samples)


def _first_above(path: PurePath, folders: list[PurePath]) -> PurePath | None:
    return next((folder for folder in folders if folder in path.parents), None)


def _default_roots(
    paths: Mapping[str, PurePath], digests: Mapping[str, bytes], earlier: Roots, synced: list[str]
) -> tuple[list[PurePath], bool]:
    """Return the earlier roots, with more if they have moved or do not hold all paths; and `bare_names`."""
    folders = [folder for folder in map(as_absolute, earlier.folders) if folder]
    if earlier.bare_names:
        return folders, True
    samples = set(earlier.samples)
    votes = Counter(
        folder
        for key, path in islice(paths.items(), _ROOT_SAMPLE_SIZE)
        for folder in reversed(path.parents)
        if sample_of(path.relative_to(folder).as_posix(), digests[key]) in samples
    )
    folders = [folder for folder, _ in votes.most_common(1) if folder not in folders] + folders
    if all(_first_above(path, folders) for path in paths.values()):
        return folders, False
    common = _common_folder(paths.values(), synced)
    return ([*folders, common], False) if common else (folders, True)


def _common_folder(paths: Iterable[PurePath], synced: list[str]) -> PurePath | None:
    """Return the deepest folder that holds all paths, unless paths relative to it would show a user name.

    A synced folder counts as a whole, so that the keys stay the same when one of its subfolders is filled.
    """
    folders = {path.parent for path in paths}
    tops = (top for top in map(as_absolute, synced) if top)
    folders |= {top for top in tops if any(folder == top or top in folder.parents for folder in folders)}
    first = next(iter(folders))
    for common in [first, *first.parents][:-1]:  # The last is the top of a disk.
        if all(folder == common or common in folder.parents for folder in folders):
            return None if any(_lies_above_home(common, folder) for folder in folders) else common
    return None


def _lies_above_home(common: PurePath, folder: PurePath) -> bool:
    """Return whether `common` lies above this user's home folder, or above anyone's that holds `folder`."""
    home = _HOME_FOLDER.match(folder.as_posix())
    homes = [Path(os.path.expanduser("~")), *([type(folder)(home[0])] if home else [])]  # noqa: PTH111
    return any(common in each.parents for each in homes)
