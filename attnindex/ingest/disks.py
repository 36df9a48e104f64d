"""What the file system can tell of a file without reading it: if it is the same, and if it is deleted."""

import os
from enum import Enum, auto
from pathlib import Path

from attnindex.ingest.folders import holds_something
from attnindex.store import Origin, Stamp

_WORD = 2**64  # Some file systems have wider inode numbers than an index stores.
_DATALESS = 0x4000_0000  # macOS: SF_DATALESS.
_RECALL = 0x0040_0000  # Windows: FILE_ATTRIBUTE_RECALL_ON_DATA_ACCESS.

Disk = tuple[Path, int]  # A mount point, and the identity of the file system on it.


class Absence(Enum):
    """Why there is no file at a path."""

    DELETED = auto()  # Its disk is there without it.
    DOUBTFUL = auto()  # Probably deleted: sure enough to follow it to another path, but not to prune it.
    OFFLINE = auto()  # Its disk is not known to be there.
    EVICTED = auto()  # A cloud service keeps it, and has left a stub.


class Disks:
    """Looks at files and folders. It remembers each folder, so make a new one for each task."""

    def __init__(self) -> None:
        self._folders: dict[str, tuple[int, int, tuple[int, ...]]] = {}
        self._has_content: dict[Path, bool] = {}
        # For each disk that holds an indexed file: what it was recorded as. None is a file with no stamp.
        self._recorded_as: dict[Disk, set[Disk | None]] = {}
        self._confirmed: set[tuple[str, int | None]] = set()

    def stamp(self, path: str, status: os.stat_result) -> Stamp:
        _, disk, inodes = self._folder(os.path.dirname(path))  # noqa: PTH120
        return Stamp(status.st_ctime_ns, status.st_ino % _WORD, disk, inodes)

    def _folder(self, folder: str) -> tuple[int, int, tuple[int, ...]]:
        """Return a folder's device, its disk's identity, and the inodes from it up to the mount point."""
        if folder not in self._folders:
            status, parent = Path(folder).stat(), str(Path(folder).parent)
            try:
                device, disk, above = (None, 0, ()) if parent == folder else self._folder(parent)
            except OSError:  # A sandbox hides the folders above it.
                device = None
            if device != status.st_dev:
                # Device numbers depend on the order in which disks are plugged in; most f_fsid do not.
                disk, above = os.statvfs(folder).f_fsid if hasattr(os, "statvfs") else status.st_dev, ()
            self._folders[folder] = status.st_dev, disk % _WORD, (status.st_ino % _WORD, *above)
        return self._folders[folder]

    def confirm(self, recorded: Origin, found: Origin) -> None:
        """Note that a file is still at its path. So its disk is there, even if its identity has changed."""
        folder = os.path.dirname(found.path or ""), recorded.stamp and recorded.stamp.disk  # noqa: PTH120
        if folder not in self._confirmed and (disk := _disk_of(found)):
            self._confirmed.add(folder)
            self._recorded_as.setdefault(disk, set()).add(_disk_of(recorded))

    def renewed(self, origin: Origin) -> Origin:
        """Return the origin of an absent file, with the identity that its disk has been found to have now."""
        was = _disk_of(origin)
        for (mount, identity), recorded in self._recorded_as.items():
            if origin.stamp and was and was in recorded and mount == was[0]:
                return origin._replace(stamp=origin.stamp._replace(disk=identity))
        return origin

    def absence(self, origin: Origin) -> tuple[Absence, Path] | None:
        """Return why a file is not at its path, and the folder that shows it; or None if it may be there."""
        path = missing = Path(origin.path or "")
        if not _is_missing(path):
            return None
        while missing != missing.parent and (_is_missing(missing.parent) or missing.parent.is_file()):
            missing = missing.parent
        folder = missing.parent
        if os.path.lexists(folder / f".{missing.name}.icloud"):
            return Absence.EVICTED, folder
        try:
            _, identity, inodes = self._folder(str(folder))
        except OSError:  # A link that leads nowhere, or a drive letter with no drive.
            return Absence.OFFLINE, folder
        disk, was = ([folder, *folder.parents][len(inodes) - 1], identity), _disk_of(origin)
        if was and not self._is_same(was, disk):
            return Absence.OFFLINE, max(was[0], disk[0])
        if folder not in self._has_content:
            self._has_content[folder] = holds_something(folder)
        if not self._has_content[folder]:
            # A mount point with nothing mounted is empty too, but it is not the folder that held the file.
            level = len(path.parts) - len(missing.parts)
            same = origin.stamp is not None and origin.stamp.folders[level : level + 1] == inodes[:1]
            return Absence.DOUBTFUL if same else Absence.OFFLINE, folder
        if was is None and missing != path and disk not in self._recorded_as:
            return Absence.DOUBTFUL, missing  # With no stamp, this may have been a mount point.
        return Absence.DELETED, folder

    def _is_same(self, was: Disk, now: Disk) -> bool:
        system_disk = was[0] == now[0] == Path("/")  # It cannot be unplugged.
        return was == now or system_disk or was in self._recorded_as.get(now, ())


def is_in_cloud(status: os.stat_result) -> bool:
    """Tell whether a file is a placeholder, which reading it would download."""
    flags, attributes = getattr(status, "st_flags", 0), getattr(status, "st_file_attributes", 0)
    return bool(flags & _DATALESS or attributes & _RECALL)


def _disk_of(origin: Origin) -> Disk | None:
    if origin.path is None or origin.stamp is None:
        return None
    # The slice is empty for a path that another kind of system has recorded.
    mounts = Path(origin.path).parents[len(origin.stamp.folders) - 1 :]
    return mounts[0] if mounts else Path(), origin.stamp.disk


def _is_missing(path: Path) -> bool:
    """Tell whether there is surely nothing at `path`. A link that leads nowhere is something."""
    try:
        path.lstat()
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False
