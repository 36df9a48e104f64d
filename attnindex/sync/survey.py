"""Change detection: comparing the files on disk with the entries that record their paths."""

import os
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

from attnindex.images import Box, read
from attnindex.ingest.describing import origin_of
from attnindex.ingest.disks import Absence, DiskProbe, is_cloud_placeholder
from attnindex.store import Entry, MoveStep, Origin, Snapshot


class FileEntry(NamedTuple):
    """An entry that has a path. Its metadata is left out, since a sync holds all entries in memory."""

    key: str
    origin: Origin
    box: Box | None
    from_preview: bool
    is_annotated: bool  # It holds metadata or a box, which describing the file again would not bring back.
    has_preview: bool

    @property
    def path(self) -> str:
        return self.origin.path or ""

    @property
    def has_default_key(self) -> bool:
        """Whether the key was made from the path. Only such entries are renamed or pruned."""
        return self.key == self.path or (self.box is not None and self.key.startswith(f"{self.path}#"))

    def step_to(self, origin: Origin, *, copy: bool = False) -> MoveStep:
        """Return the step that points this entry at another file. A default key follows the path."""
        new_key = f"{origin.path}{self.key[len(self.path) :]}" if self.has_default_key else self.key
        return MoveStep(self.key, self.origin.digest, new_key, origin, copy=copy and self.has_default_key)


def file_entry(entry: Entry) -> FileEntry:
    return FileEntry(
        key=entry.key,
        origin=entry.origin,
        box=entry.box,
        from_preview=entry.from_preview,
        is_annotated=bool(entry.metadata) or entry.box is not None,
        has_preview=entry.has_preview,
    )


def entries_by_path(snapshot: Snapshot) -> dict[str, list[FileEntry]]:
    """Return all undamaged entries that have a path."""
    by_path = defaultdict(list)
    for _, entry in snapshot.entries():
        if entry.path is not None:
            by_path[entry.path].append(file_entry(entry))
    return dict(by_path)


def is_under(path: str, folder: str) -> bool:
    return path.startswith(folder.rstrip(os.sep) + os.sep)


class FileSurvey:
    """What a sync has found out about files, while reading as few of them as is safe.

    Attributes
    ----------
    indexed
        The index's entries by path, as they were when the survey began.
    files
        The files that were inspected, by path. A new file's digest is empty until it has been hashed.
    absent
        For each indexed path that has no file: the reason, and the folder that shows it.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        self.indexed = entries_by_path(snapshot)
        self.disks = DiskProbe()
        self.files: dict[str, Origin] = {}
        self.absent: dict[str, tuple[Absence, Path]] = {}
        self._paths_per_size_and_mtime = Counter(
            size_and_mtime
            for entries in self.indexed.values()
            for size_and_mtime in {(entry.origin.nbytes, entry.origin.mtime_ns) for entry in entries}
        )

    def inspect(self, path: str) -> Origin:
        """Stat a file. If it is indexed, also find its digest, by hashing it if it may have changed."""
        if path not in self.files:
            status, entries = os.stat(path), self.indexed.get(path, [])  # noqa: PTH116 (slow)
            stamp = self.disks.stamp(path, status)
            found = Origin(path, status.st_size, status.st_mtime_ns, digest=b"", stamp=stamp)
            if unchanged := [entry for entry in entries if self._is_unchanged(entry.origin, found, status)]:
                found = found._replace(digest=unchanged[0].origin.digest)
            elif entries:
                found = origin_of(read(path), self.disks)
            self.files[path] = found
            for entry in entries:
                if entry.origin.digest == found.digest:
                    self.disks.confirm_present(entry.origin, found)
        return self.files[path]

    def current_entries(self, path: str) -> list[FileEntry]:
        """Return the entries with default keys that describe the present content of an inspected file."""
        digest = self.files[path].digest
        return [e for e in self.indexed.get(path, []) if e.has_default_key and e.origin.digest == digest]

    def _is_unchanged(self, recorded: Origin, found: Origin, status: os.stat_result) -> bool:
        """Tell from size, times and inode whether a file can be taken as unchanged without reading it."""
        if (recorded.nbytes, recorded.mtime_ns) != (found.nbytes, found.mtime_ns):
            return False
        if is_cloud_placeholder(status):
            return True
        if recorded.stamp and found.stamp:
            if recorded.stamp.ctime_ns != found.stamp.ctime_ns:
                return False
            if recorded.stamp.inode == found.stamp.inode:
                return True
        # FAT and network disks renumber their inodes at each mount, and format 1 stored none. So a new inode
        # is a reason to read a file only if it could have swapped names with one of the same size and mtime.
        return self._paths_per_size_and_mtime[recorded.nbytes, recorded.mtime_ns] == 1
