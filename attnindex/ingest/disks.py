"""What inodes and mount points tell about a file without reading it: whether it changed, or was deleted."""

import os
from enum import Enum, auto
from functools import cache
from pathlib import Path

from attnindex.ingest.folders import has_visible_entries
from attnindex.store import Origin, Stamp

_ID_MODULUS = 2**64  # An index stores 64 bits of an inode number, though some file systems have more.
_SF_DATALESS = 0x4000_0000  # The flag of a cloud placeholder on macOS.
_FILE_ATTRIBUTE_RECALL_ON_DATA_ACCESS = 0x0040_0000  # The attribute of a cloud placeholder on Windows.

Mount = tuple[Path, int]  # A mount point, and the id of the file system that is mounted there.


class Absence(Enum):
    """Why there is no file at a path."""

    DELETED = auto()  # The file's disk is mounted, and the file is not on it.
    PROBABLY_DELETED = auto()  # This is sure enough to follow the file to another path, but not to prune it.
    OFFLINE = auto()  # The file's disk is not known to be mounted.
    EVICTED = auto()  # A cloud service keeps the file, and has left a stub.


class DiskProbe:
    """Inspects files and their file systems. It caches each folder, so make a new one for each task."""

    def __init__(self) -> None:
        self._folders: dict[str, tuple[int, int, tuple[int, ...]]] = {}
        self._has_visible_entries = cache(has_visible_entries)
        # A file system's id can change between mounts. This maps each current mount that holds indexed files
        # to the mounts that their entries record, where None stands for an entry without a stamp.
        self._recorded_mounts: dict[Mount, set[Mount | None]] = {}
        self._confirmed: set[tuple[str, int | None]] = set()

    def stamp(self, path: str, status: os.stat_result) -> Stamp:
        _, disk, inodes = self._stat_folder(os.path.dirname(path))  # noqa: PTH120
        return Stamp(status.st_ctime_ns, status.st_ino % _ID_MODULUS, disk, inodes)

    def _stat_folder(self, folder: str) -> tuple[int, int, tuple[int, ...]]:
        """Return a folder's device, its file system's id, and the inodes from it up to the mount point."""
        if folder not in self._folders:
            status, parent = os.stat(folder), os.path.dirname(folder)  # noqa: PTH116, PTH120 (slow)
            try:
                device, disk, above = (None, 0, ()) if parent == folder else self._stat_folder(parent)
            except OSError:  # A sandbox may hide the parent folders.
                device = None
            if device != status.st_dev:  # The folder is a mount point.
                # Device numbers depend on the order in which disks are plugged in. Most f_fsid do not.
                disk = os.statvfs(folder).f_fsid if hasattr(os, "statvfs") else status.st_dev
                above = ()
            self._folders[folder] = status.st_dev, disk % _ID_MODULUS, (status.st_ino % _ID_MODULUS, *above)
        return self._folders[folder]

    def confirm_present(self, recorded: Origin, found: Origin) -> None:
        """Record that a file is still at its path. This proves its disk mounted, even under a new id."""
        folder_and_disk = os.path.dirname(found.path or ""), recorded.stamp and recorded.stamp.disk  # noqa: PTH120
        if folder_and_disk not in self._confirmed and (mount := _mount_of(found)):
            self._confirmed.add(folder_and_disk)
            self._recorded_mounts.setdefault(mount, set()).add(_mount_of(recorded))

    def remounted(self, origin: Origin) -> Origin:
        """Return the origin of an absent file, with the id that other files show its disk to have now."""
        recorded = _mount_of(origin)
        for (mount_point, disk), aliases in self._recorded_mounts.items():
            if origin.stamp and recorded and recorded in aliases and mount_point == recorded[0]:
                return origin._replace(stamp=origin.stamp._replace(disk=disk))
        return origin

    def absence(self, origin: Origin) -> tuple[Absence, Path] | None:
        """Return why a file is not at its path, and the folder that shows it; or None if it may be there."""
        path = missing = Path(origin.path or "")
        if not _is_missing(path):
            return None
        # Climb to the topmost part of the path that is missing. Its parent is the folder that still exists.
        while missing != missing.parent and (_is_missing(missing.parent) or missing.parent.is_file()):
            missing = missing.parent
        folder = missing.parent
        if os.path.lexists(folder / f".{missing.name}.icloud"):
            return Absence.EVICTED, folder
        try:
            _, disk, inodes = self._stat_folder(str(folder))
        except OSError:  # The folder is a dangling link, or a drive letter with no drive.
            return Absence.OFFLINE, folder
        current, recorded = ([folder, *folder.parents][len(inodes) - 1], disk), _mount_of(origin)
        if recorded and not self._is_same_mount(recorded, current):
            return Absence.OFFLINE, max(recorded[0], current[0])
        if not self._has_visible_entries(folder):
            # A mount point with nothing mounted is empty too, but its inode is not the recorded one.
            level = len(path.parts) - len(missing.parts)
            same_inode = origin.stamp is not None and origin.stamp.folders[level : level + 1] == inodes[:1]
            return Absence.PROBABLY_DELETED if same_inode else Absence.OFFLINE, folder
        if recorded is None and missing != path and current not in self._recorded_mounts:
            return Absence.PROBABLY_DELETED, missing  # Without a stamp, it may have been a mount point.
        return Absence.DELETED, folder

    def _is_same_mount(self, recorded: Mount, current: Mount) -> bool:
        is_root = recorded[0] == current[0] == Path("/")  # The root file system cannot be unplugged.
        return recorded == current or is_root or recorded in self._recorded_mounts.get(current, ())


def is_cloud_placeholder(status: os.stat_result) -> bool:
    """Tell whether a file is a placeholder, so that reading it would start a download."""
    return bool(
        getattr(status, "st_flags", 0) & _SF_DATALESS
        or getattr(status, "st_file_attributes", 0) & _FILE_ATTRIBUTE_RECALL_ON_DATA_ACCESS
    )


def _mount_of(origin: Origin) -> Mount | None:
    if origin.path is None or origin.stamp is None:
        return None
    # The slice is empty for a path that was recorded by another operating system.
    mount_points = Path(origin.path).parents[len(origin.stamp.folders) - 1 :]
    return mount_points[0] if mount_points else Path(), origin.stamp.disk


def _is_missing(path: Path) -> bool:
    """Tell whether there is surely nothing at `path`. A dangling link counts as present."""
    try:
        path.lstat()
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False
