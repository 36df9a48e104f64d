"""Writing an index to ship, or a patch of what has changed since an earlier one."""

import hashlib
import os
import re
from collections import Counter as Votes
from collections.abc import Iterable
from contextlib import closing, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path, PurePath
from typing import NamedTuple

from attnindex.errors import PresetError, StoreError
from attnindex.images import absolute
from attnindex.ingest.pipeline import COMMIT_IMAGES
from attnindex.ingest.report import Counter, Progress, Report
from attnindex.search.filters import Filter, Where
from attnindex.shipping.patches import Patch, Prior, is_patch, prior_of, write_patch
from attnindex.store import Editions, Header, Origin, Put, Recipe, Record, Store, empty_store
from attnindex.store.files import resolved, scratch
from attnindex.store.metadata import pack
from attnindex.store.overwriting import check_index_output
from attnindex.store.records import encode_maps
from attnindex.vision.fingerprints import split_model

_HASH_BYTES = 16
_VOTERS = 1000  # The oldest images, which tell what an earlier export's keys were relative to.


class _Shipped(NamedTuple):
    """An image of an earlier export."""

    fingerprint: bytes
    prior: Prior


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
    target, report = resolved(path), Report()
    if since is not None and resolved(since) == target:
        raise StoreError(f"{target}: a patch cannot be written over the export that it follows")
    with store.output(target, "an export", overwrite=overwrite) as draft, store.reading() as snapshot:
        recipe = _without_folders(snapshot.header.recipe)
        earlier = {} if since is None else _read_export(since, recipe)
        ids, digests = {}, {}
        for image_id in Filter(snapshot, where).ids().tolist():
            entry = snapshot.entry(image_id)
            ids[entry.key], digests[entry.key] = image_id, entry.digest
        names = _relative_keys(digests, root, earlier, snapshot.folders().synced)
        report.moved.extend(name for key, name in names.items() if name != key)

        header = Header(recipe, previews, network=snapshot.network() if since is None else None)
        fingerprints, counter = {}, Counter(progress, len(ids))
        with scratch(target) as staging, empty_store(staging, header, target) as output:
            keys = list(ids)
            for start in range(0, len(keys), COMMIT_IMAGES):
                changed = []
                for key in keys[start : start + COMMIT_IMAGES]:
                    record = _without_origin(snapshot.record(ids[key], preview=previews), name := names[key])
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
                output.write(Editions([edition], []))
                output.copy(draft, target)
            else:
                base = _edition(image.fingerprint for image in earlier.values())
                priors = {key: earlier[key].prior for key in report.added + report.removed if key in earlier}
                write_patch(draft, target, Patch(os.urandom(_HASH_BYTES), base, edition, priors), output)
    return report


def _read_export(path: str | os.PathLike[str], recipe: Recipe) -> dict[str, _Shipped]:
    if is_patch(path):
        raise StoreError(
            f"{resolved(path)}: this is a patch; `since` takes a whole export, or one that its patches "
            "have been merged into"
        )
    with closing(Store(path, readonly=True)) as store, store.reading() as snapshot:
        if not snapshot.header.recipe.agrees_with(recipe):
            raise PresetError(
                f"{store.path} uses {snapshot.header.recipe}, but the index now uses {recipe}; "
                "a patch cannot change that, so ship a whole export"
            )
        records = map(snapshot.record, snapshot.ids().tolist())
        images = {record.key: _Shipped(_fingerprint(record), prior_of(record.entry())) for record in records}
        if _edition(image.fingerprint for image in images.values()) not in snapshot.editions().current:
            raise StoreError(f"{store.path}: this is not an export, or it was changed after it was exported")
    return images


def _fingerprint(record: Record) -> bytes:
    """Hash all that is shipped of an image. Its code follows from its regions."""
    description = record.description
    keypoints = None if description.keypoints is None else description.keypoints.encode()
    parts = [record.entry().encode(), description.regions.tobytes(), encode_maps(description.maps)]
    return _hash(pack([*parts, keypoints, description.detail, record.preview]))


def _edition(fingerprints: Iterable[bytes]) -> bytes:
    """Name a catalogue by its content, so that a whole export and a chain of patches agree on the name."""
    return _hash(b"".join(sorted(fingerprints)))


def _hash(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:_HASH_BYTES]


def _without_origin(record: Record, key: str) -> Record:
    return replace(record, key=key, origin=Origin(None, record.origin.nbytes, 0, record.origin.digest))


def _without_folders(recipe: Recipe) -> Recipe:
    """Keep only the last part of a model's path. Its fingerprint is what identifies it."""
    if recipe.model and PurePath(split_model(recipe.model)[0]).is_absolute():
        return recipe._replace(model=re.split(r"[/\\]", recipe.model)[-1])
    return recipe


def _relative_keys(
    digests: dict[str, bytes],
    root: str | os.PathLike[str] | None,
    earlier: dict[str, _Shipped],
    synced: list[str],
) -> dict[str, str]:
    """Return the key to ship for each key of `digests`: itself, unless it is an absolute path."""
    paths = {key: PurePath(key) for key in digests if PurePath(key).is_absolute()}
    if root is None:
        roots = [*_earlier_root(paths, digests, earlier), *_common_folder(paths.values(), synced)]
    else:
        roots = [PurePath(absolute(root))]
    names, owners = {}, dict[str, str]()
    for key in digests:
        name = key
        if path := paths.get(key):
            folder = next((folder for folder in roots if folder in path.parents), None)
            if folder is None and root is not None:
                raise ValueError(f"the key {key!r} is a path outside the root {str(roots[0])!r}")
            name = path.relative_to(folder).as_posix() if folder else path.name
        if owners.setdefault(name, key) != key:
            raise ValueError(
                f"the keys {owners[name]!r} and {key!r} would both be exported as {name!r}; "
                "name a root that holds all files, or give one of them another key"
            )
        names[key] = name
    return names


def _earlier_root(
    paths: dict[str, PurePath], digests: dict[str, bytes], earlier: dict[str, _Shipped]
) -> list[PurePath]:
    """Find the folder that an earlier export's keys are relative to, by the images that are unchanged."""
    votes = Votes(
        folder
        for key, path in islice(paths.items(), _VOTERS)
        for folder in reversed(path.parents)
        if (image := earlier.get(path.relative_to(folder).as_posix())) and image.prior.digest == digests[key]
    )
    return [folder for folder, _ in votes.most_common(1)]


def _common_folder(paths: Iterable[PurePath], synced: list[str]) -> list[PurePath]:
    """Return the deepest folder that holds all paths, unless what lies below it would show a user's name.

    A synced folder counts as a whole, so that the keys stay the same when one of its subfolders is emptied.
    """
    folders = {path.parent for path in paths}
    folders |= {top for top in map(PurePath, synced) if any(folder.is_relative_to(top) for folder in folders)}
    with suppress(ValueError):  # There are none, or they are on several drives.
        common = PurePath(os.path.commonpath(list(folders)))
        if common != common.parent and common not in Path(os.path.expanduser("~")).parents:  # noqa: PTH111
            return [common]
    return []
