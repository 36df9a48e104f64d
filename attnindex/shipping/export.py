"""`Index.export`: writing an index to ship, or a patch of what has changed since an earlier export."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path, PurePath, PurePosixPath, PureWindowsPath
from typing import NamedTuple

from attnindex.errors import PresetError, StoreError
from attnindex.images import absolute_path
from attnindex.ingest.pipeline import commit_batches
from attnindex.ingest.report import Progress, ProgressCounter, Report
from attnindex.ingest.spelling import listed_path
from attnindex.search.filters import Filter, Where
from attnindex.shipping.patches import Patch, PriorImage, is_patch, prior_image, write_patch
from attnindex.store import Editions, Header, Put, Recipe, Record, Store, empty_store
from attnindex.store.files import canonical_path, scratch_file
from attnindex.store.metadata import pack
from attnindex.store.overwriting import check_index_output
from attnindex.store.records import encode_maps
from attnindex.vision.fingerprints import split_model

_HASH_BYTES = 16  # Fingerprints, editions and patch ids have this length.
_ROOT_SAMPLE_SIZE = 1000  # This many of the oldest images vote on the root folder of an earlier export.
# This matches a user's home folder on any system, also as seen from WSL, on another drive or in a share.
_HOME_FOLDER = re.compile(
    r"([a-z]:|/mnt/[a-z]|/Volumes/[^/]+|//[^/]+/[^/]+|/var)?/(home|Users|Documents and Settings)/[^/]+",
    re.IGNORECASE,
)


class _ExportedImage(NamedTuple):
    """An image of an earlier export."""

    fingerprint: bytes
    prior: PriorImage


def export(
    store: Store,
    path: str | os.PathLike[str],
    *,
    where: Where | None,
    previews: bool,
    since: str | os.PathLike[str] | None,
    root: str | os.PathLike[str] | None,
    overwrite: bool,
    progress: Progress | None,
) -> Report:
    check_index_output(path, index=store.path)
    target, report = canonical_path(path), Report()
    if since is not None and canonical_path(since) == target:
        raise StoreError(f"{target}: a patch cannot be written over the export that it follows")
    with store.output(target, "an export", overwrite=overwrite) as draft, store.reading() as snapshot:
        recipe = _without_model_folder(snapshot.header.recipe)
        earlier = {} if since is None else _read_export(since, recipe)
        ids, digests = {}, {}
        for image_id in Filter(snapshot, where).ids().tolist():
            entry = snapshot.entry(image_id)
            ids[entry.key], digests[entry.key] = image_id, entry.digest
        names = _relative_keys(digests, root, earlier, snapshot.folders().synced)
        report.moved.extend(name for key, name in names.items() if name != key)

        header = Header(recipe, previews, network=snapshot.network() if since is None else None)
        fingerprints, counter = {}, ProgressCounter(progress, len(ids))
        with scratch_file(target) as staging, empty_store(staging, header, target) as output:
            for batch in commit_batches(list(names.items())):
                changed = []
                for key, name in batch:
                    record = snapshot.record(ids[key], preview=previews)
                    # The path, time and stamp describe this machine, so they are not shipped.
                    origin = record.origin._replace(path=None, mtime_ns=0, stamp=None)
                    record = replace(record, key=name, origin=origin)
                    fingerprints[name] = _fingerprint(record)
                    if name in earlier and earlier[name].fingerprint == fingerprints[name]:
                        report.unchanged.append(name)
                    else:
                        changed.append(record)
                    counter.step()
                report.added.extend(output.write(Put(recipe, changed)))
            report.removed.extend(name for name in earlier if name not in fingerprints)
            edition = _edition(fingerprints.values())
            if since is None:
                output.write(Editions(current=[edition], applied=[]))
                output.copy(draft, target)
            else:
                base = _edition(image.fingerprint for image in earlier.values())
                priors = {key: earlier[key].prior for key in report.added + report.removed if key in earlier}
                write_patch(draft, target, Patch(os.urandom(_HASH_BYTES), base, edition, priors), output)
    return report


def _read_export(path: str | os.PathLike[str], recipe: Recipe) -> dict[str, _ExportedImage]:
    """Return the images of an earlier export by key. Raise if a patch cannot be based on it."""
    if is_patch(path):
        raise StoreError(
            f"{canonical_path(path)}: this is a patch; `since` takes a whole export, or one that its patches "
            "have been merged into"
        )
    with closing(Store(path, readonly=True)) as store, store.reading() as snapshot:
        if not snapshot.header.recipe.agrees_with(recipe):
            raise PresetError(
                f"{store.path} uses {snapshot.header.recipe}, but the index now uses {recipe}; "
                "a patch cannot change that, so ship a whole export"
            )
        records = map(snapshot.record, snapshot.ids().tolist())
        images = {
            record.key: _ExportedImage(_fingerprint(record), prior_image(record.entry()))
            for record in records
        }
        if _edition(image.fingerprint for image in images.values()) not in snapshot.editions().current:
            raise StoreError(f"{store.path}: this is not an export, or it was changed after it was exported")
    return images


def _fingerprint(record: Record) -> bytes:
    """Hash everything that is shipped of an image, except its code, which follows from its regions."""
    description = record.description
    keypoints = None if description.keypoints is None else description.keypoints.encode()
    parts = [record.entry().encode(), description.regions.tobytes(), encode_maps(description.maps)]
    return _hash(pack([*parts, keypoints, description.detail, record.preview]))


def _edition(fingerprints: Iterable[bytes]) -> bytes:
    """Return a catalogue's content hash, which is the same for a whole export and a chain of patches."""
    return _hash(b"".join(sorted(fingerprints)))


def _hash(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:_HASH_BYTES]


def _as_absolute(text: str) -> PurePath | None:
    """Parse an absolute path of either Windows or POSIX, since the index may come from another system."""
    path = PurePosixPath(text) if text.startswith("/") else PureWindowsPath(text)
    return path if path.is_absolute() else None


def _without_model_folder(recipe: Recipe) -> Recipe:
    """Keep only the last component of a model's path. A model is identified by its fingerprint."""
    if recipe.model and _as_absolute(split_model(recipe.model)[0]):
        return recipe._replace(model=re.split(r"[/\\]", recipe.model)[-1])
    return recipe


def _relative_keys(
    digests: dict[str, bytes],
    root: str | os.PathLike[str] | None,
    earlier: dict[str, _ExportedImage],
    synced: list[str],
) -> dict[str, str]:
    """Map each key of `digests` to its exported key. Absolute paths become relative, and others stay."""
    paths = {key: path for key in digests if (path := _as_absolute(key))}
    if root is None:
        roots = [*_earlier_root(paths, digests, earlier), *_common_folder(paths.values(), synced)]
    else:
        # The root may be a folder of the system that made the index.
        spellings = [absolute_path(root), listed_path(root), os.fsdecode(root)]
        roots = [folder for folder in map(_as_absolute, spellings) if folder]
    names, owners = {}, dict[str, str]()
    for key in digests:
        name = key
        if path := paths.get(key):
            folder = next((folder for folder in roots if folder in path.parents), None)
            if folder is None and root is not None:
                raise ValueError(f"the key {key!r} is a path outside the root {os.fsdecode(root)!r}")
            name = path.relative_to(folder).as_posix() if folder else path.name
        if owners.setdefault(name, key) != key:
            raise ValueError(
                f"the keys {owners[name]!r} and {key!r} would both be exported as {name!r}; "
                "name a root that holds all files, or give one of them another key"
            )
        names[key] = name
    return names


def _earlier_root(
    paths: dict[str, PurePath], digests: dict[str, bytes], earlier: dict[str, _ExportedImage]
) -> list[PurePath]:
    """Return the root folder of an earlier export's keys, if any, by a vote of the unchanged images."""
    votes = Counter(
        folder
        for key, path in islice(paths.items(), _ROOT_SAMPLE_SIZE)
        for folder in reversed(path.parents)
        if (image := earlier.get(path.relative_to(folder).as_posix())) and image.prior.digest == digests[key]
    )
    return [folder for folder, _ in votes.most_common(1)]


def _common_folder(paths: Iterable[PurePath], synced: list[str]) -> list[PurePath]:
    """Return the deepest folder that holds all paths, unless paths relative to it would show a user name.

    A synced folder counts as a whole, so that the keys stay the same when one of its subfolders is emptied.
    """
    folders = {path.parent for path in paths}
    tops = (top for top in map(_as_absolute, synced) if top)
    folders |= {top for top in tops if any(folder == top or top in folder.parents for folder in folders)}
    if not folders:
        return []
    first = next(iter(folders))
    for common in [first, *first.parents][:-1]:  # The last is the top of a disk.
        if all(folder == common or common in folder.parents for folder in folders):
            return [] if any(_lies_above_home(common, folder) for folder in folders) else [common]
    return []


def _lies_above_home(common: PurePath, folder: PurePath) -> bool:
    """Return whether `common` lies above this user's home folder, or above anyone's that holds `folder`."""
    home = _HOME_FOLDER.match(folder.as_posix())
    homes = [Path(os.path.expanduser("~")), *([type(folder)(home[0])] if home else [])]  # noqa: PTH111
    return any(common in each.parents for each in homes)
