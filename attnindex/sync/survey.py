"""Comparing the files on the disks with the entries that have their paths."""

import os
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

from attnindex.images import Box, read
from attnindex.ingest.describing import origin_of
from attnindex.ingest.disks import Absence, Disks, is_in_cloud
from attnindex.store import Entry, Origin, Snapshot, Step


class Known(NamedTuple):
    """An entry that has a path, without its metadata, which may be large."""

    key: str
    origin: Origin
    size: tuple[int, int]
    box: Box | None
    from_preview: bool
    has_metadata: bool
    has_preview: bool

    @property
    def path(self) -> str:
        return self.origin.path or ""

    @property
    def is_file_key(self) -> bool:
        """Whether the key is the default one, made from the path. Only such keys change or are pruned."""
        return self.key == self.path or (self.box is not None and self.key.startswith(f"{self.path}#"))

    @property
    def is_annotated(self) -> bool:
        """Whether it holds something of the user's that describing the file again would not bring back."""
        return self.has_metadata or self.box is not None

    def step_to(self, origin: Origin, *, copy: bool = False) -> Step:
        key = f"{origin.path}{self.key[len(self.path) :]}" if self.is_file_key else self.key
        return Step(self.key, self.origin.digest, key, origin, copy and self.is_file_key)


def known_of(entry: Entry) -> Known:
    flags = entry.from_preview, bool(entry.metadata), entry.has_preview
    return Known(entry.key, entry.origin, entry.size, entry.box, *flags)


def known_by_path(snapshot: Snapshot) -> dict[str, list[Known]]:
    """Return all sound entries that have a path."""
    known = defaultdict(list)
    for _, entry in snapshot.entries():
        if entry.path is not None:
            known[entry.path].append(known_of(entry))
    return dict(known)


def is_under(path: str, folder: str) -> bool:
    return path.startswith(folder.rstrip(os.sep) + os.sep)


class Survey:
    """What has been found out about files, reading as few of them as is safe.

    Attributes
    ----------
    known
        The entries, by path.
    files
        The files that were looked at. The digest is empty while a new one has not been read.
    absent
        For known paths that have no file: why, and the folder that shows it.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        self.known = known_by_path(snapshot)
        self.disks = Disks()
        self.files: dict[str, Origin] = {}
        self.absent: dict[str, tuple[Absence, Path]] = {}
        self._lookalikes = Counter(
            size_and_time
            for entries in self.known.values()
            for size_and_time in {(entry.origin.nbytes, entry.origin.mtime_ns) for entry in entries}
        )

    def look(self, path: str) -> Origin:
        """Look at a file. If it has entries, find out whether its content is still theirs."""
        if path not in self.files:
            status, entries = Path(path).stat(), self.known.get(path, [])
            found = Origin(path, status.st_size, status.st_mtime_ns, b"", self.disks.stamp(path, status))
            if same := [entry for entry in entries if self._is_unchanged(entry.origin, found, status)]:
                found = found._replace(digest=same[0].origin.digest)
            elif entries:
                found = origin_of(read(path), self.disks)
            self.files[path] = found
            for entry in entries:
                if entry.origin.digest == found.digest:
                    self.disks.confirm(entry.origin, found)
        return self.files[path]

    def identify(self, path: str) -> None:
        """Read a file, unless its digest is known."""
        if not self.look(path).digest:
            self.files[path] = origin_of(read(path), self.disks)

    def current(self, path: str) -> list[Known]:
        """Return the entries under file keys that describe what a looked-at file holds now."""
        digest = self.files[path].digest
        return [e for e in self.known.get(path, []) if e.is_file_key and e.origin.digest == digest]

    def _is_unchanged(self, was: Origin, now: Origin, status: os.stat_result) -> bool:
        if (was.nbytes, was.mtime_ns) != (now.nbytes, now.mtime_ns):
            return False
        if is_in_cloud(status):
            return True
        if was.stamp and now.stamp:
            if was.stamp.ctime_ns != now.stamp.ctime_ns:
                return False
            if was.stamp.inode == now.stamp.inode:
                return True
        # FAT and network disks number their inodes anew at each mount, and format 1 kept none. So that
        # alone is no reason to read a file, unless it could have swapped names with another.
        return self._lookalikes[was.nbytes, was.mtime_ns] == 1
