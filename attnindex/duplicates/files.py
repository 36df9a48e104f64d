"""The files behind entries: whether they are there, what belongs to them, and which of equal ones to keep."""

import os
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable
from contextlib import suppress
from enum import Enum
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

from attnindex.images import SUFFIXES
from attnindex.ingest.describing import read_original
from attnindex.ingest.spelling import folded, listed_path
from attnindex.store import Entry, Snapshot

# These belong to the image of the same name: metadata, editors' settings, clips, voice notes and world files.
SIDECAR_SUFFIXES = (
    ".xmp", ".json", ".supplemental-metadata.json", ".yml", ".yaml", ".txt", ".thm",
    ".aae", ".pp3", ".dop", ".on1", ".arp", ".mov", ".mp4", ".wav", ".aux.xml", ".tfw", ".jgw", ".pgw",
)  # fmt: skip
# File managers and browsers mark a second file so: "a (1)", "a - Copy", "a copy 2" or "Copy of a".
_COPY_MARK = re.compile(r"\(\d+\)$|[ _-]copy( \d+)?$|^copy of ", re.IGNORECASE)


class FileState(Enum):
    """What has become of an entry's file. An entry that has no path counts as present."""

    PRESENT = 0
    MISSING = 1
    CHANGED = 2


class FileStatus(NamedTuple):
    """The current status of an entry's file. All links to one file share its `identity`: its inode."""

    state: FileState
    identity: Hashable
    is_link: bool = False
    has_hard_links: bool = False

    @classmethod
    def of(cls, entry: Entry) -> Self:
        if entry.path is None:
            return cls(FileState.PRESENT, ("key", entry.key))
        try:
            status = Path(entry.path).stat()
        except (OSError, ValueError):
            return cls(FileState.MISSING, ("path", entry.path))
        recorded = entry.nbytes, entry.mtime_ns, entry.stamp and entry.stamp.ctime_ns
        untouched = recorded == (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        state = FileState.PRESENT if untouched or read_original(entry) else FileState.CHANGED
        identity = (status.st_dev, status.st_ino) if status.st_ino else ("path", os.path.realpath(entry.path))
        return cls(state, identity, Path(entry.path).is_symlink(), status.st_nlink > 1)


class Companions:
    """Finds the sidecars of files, and the symbolic links to them. Each folder is listed only once."""

    def __init__(self, snapshot: Snapshot, entries: Iterable[Entry]) -> None:
        """Links are looked for under the synced folders, and beside the files of `entries`."""
        self._trees, self._paths = snapshot.folders().synced, [entry.path for entry in entries if entry.path]
        self._listings: dict[Path, dict[str, list[str]]] = {}

    def sidecars(self, path: str) -> list[Path]:
        """Return the sidecars that belong to this file alone, such as "a.jpg.xmp", "a.xmp" and "a.mov".

        The last two are left out while another image, such as "a.dng", is there to share them.
        """
        file = Path(path)
        listing, stem = self._listing(file.parent), folded(file.stem)
        images = [name for suffix in SUFFIXES for name in listing.get(stem + suffix, ())]
        is_shared = any(name != file.name and (file.parent / name).exists() for name in images)
        owners = [folded(file.name)] if is_shared else [folded(file.name), stem]
        names = [
            name
            for owner in owners
            for suffix in SIDECAR_SUFFIXES
            for name in listing.get(owner + suffix, ())
        ]
        return [file.parent / name for name in sorted(names) if (file.parent / name).is_file()]

    def link_to(self, path: str) -> str | None:
        """Return a symbolic link that leads to this file, if one is found."""
        return self._links.get(os.path.realpath(path))

    def _listing(self, folder: Path) -> dict[str, list[str]]:
        if folder not in self._listings:
            self._listings[folder] = listing = defaultdict[str, list[str]](list)
            with suppress(OSError):
                for file in folder.iterdir():
                    listing[folded(file.name)].append(file.name)
        return self._listings[folder]

    @cached_property
    def _links(self) -> dict[str, str]:
        links, visited = {}, set()
        # The trees come last, so that they are taken first.
        waiting = [(folder, False) for folder in {str(Path(path).parent) for path in self._paths}]
        waiting += [(folder, True) for folder in self._trees]
        while waiting:
            folder, is_tree = waiting.pop()
            if folder in visited:
                continue
            visited.add(folder)
            with suppress(OSError), os.scandir(folder) as listing:
                for found in listing:
                    if found.is_symlink():
                        links[os.path.realpath(found.path)] = found.path
                    elif is_tree and found.is_dir():
                        waiting.append((found.path, True))
        return links


class Preference:
    """The order among entries whose pictures are equally good."""

    def __init__(self, companions: Companions, folder: str | os.PathLike[str] | None) -> None:
        self._companions, self._folder = companions, None if folder is None else Path(listed_path(folder))
        if self._folder and not self._folder.is_dir():
            raise ValueError(f"prefer={os.fspath(self._folder)!r}: there is no such folder")

    def rank(self, entry: Entry) -> tuple:
        """Return a value that is least for the entry to keep."""
        if entry.path is None:
            return True, entry.key
        file, status = Path(entry.path), FileStatus.of(entry)
        is_preferred = self._folder is not None and (
            file.is_relative_to(self._folder) or file.resolve().is_relative_to(self._folder.resolve())
        )
        is_linked = status.has_hard_links or self._companions.link_to(entry.path) is not None
        return (
            False,
            not is_preferred,
            status.is_link,
            -len(self._companions.sidecars(entry.path)) - is_linked,
            bool(_COPY_MARK.search(file.stem)),
            entry.mtime_ns,
            len(file.name),
            entry.key,
        )
