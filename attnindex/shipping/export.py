"""`Index.export`: writing an index to ship, or a patch of what has changed since an earlier export."""

import os
import re
import time
import warnings
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, nullcontext
from dataclasses import replace
from typing import NamedTuple

from attnindex.errors import PresetError, StoreError
from attnindex.ingest.pipeline import commit_batches
from attnindex.ingest.report import Progress, ProgressCounter, Report
from attnindex.search.filters import Filter, Where
from attnindex.shipping.catalogues import (
    ID_BYTES,
    UNORDERED,
    Catalogue,
    Manifest,
    Release,
    Shipped,
    edition_of,
    exported_catalogue,
    hash_of,
    write_catalogues,
)
from attnindex.shipping.history import FUNCTION, LastExport, read_history, remember, storable_filter
from attnindex.shipping.parts import has_same_parts
from attnindex.shipping.patches import Patch, is_patch, write_patch
from attnindex.shipping.relative_keys import Roots, as_absolute, relative_keys, sample_of
from attnindex.shipping.updating import FieldChanges
from attnindex.store import Header, Put, Recipe, Record, Snapshot, Store, empty_store
from attnindex.store.files import canonical_path, scratch_file
from attnindex.store.overwriting import check_index_output
from attnindex.vision.fingerprints import split_model


class _Base(NamedTuple):
    """The export that a patch follows."""

    snapshot: Snapshot
    catalogue: Catalogue


def export(
    store: Store,
    path: str | os.PathLike[str],
    *,
    where: Where | None,
    previews: bool | None,
    since: str | os.PathLike[str] | None,
    root: str | os.PathLike[str] | None,
    overwrite: bool,
    progress: Progress | None,
) -> Report:
    check_index_output(path, index=store.path)
    target = canonical_path(path)
    if since is not None and canonical_path(since) == target:
        raise StoreError(f"{target}: a patch cannot be written over the export that it follows")
    warning = None
    with store.output(target, "an export", overwrite=overwrite) as draft:
        with store.reading() as source, nullcontext() if since is None else _open_base(since, source) as base:
            run = _Export(source, base, where, root)
            if previews is None:
                previews = base is not None and base.snapshot.header.previews
            exported = run.write(draft, target, previews=bool(previews), progress=progress)
        try:
            if not store.readonly:
                remember(store, exported)
        except StoreError as error:  # An index that cannot be written to can still be exported.
            warning = (
                f"{target} is written, but the index could not record that ({error}). Give later exports "
                "the same filter and root, and update devices by a patch: a whole export may remove nothing"
            )
    if warning:
        warnings.warn(warning, RuntimeWarning, stacklevel=3)  # This names the caller of `Index.export`.
    return run.report


@contextmanager
def _open_base(path: str | os.PathLike[str], source: Snapshot) -> Iterator[_Base]:
    """Yield an earlier export. Raise if a patch cannot be based on it."""
    if is_patch(path):
        raise StoreError(
            f"{canonical_path(path)}: this is a patch; `since` takes a whole export, or one that its patches "
            "have been merged into"
        )
    with closing(Store(path, readonly=True)) as store, store.reading() as snapshot:
        if not snapshot.header.recipe.agrees_with(recipe := _without_model_folder(source.header.recipe)):
            raise PresetError(
                f"{store.path} uses {snapshot.header.recipe}, but the index now uses {recipe}; "
                "a patch cannot change that, so ship a whole export"
            )
        if (catalogue := exported_catalogue(snapshot)) is None:
            raise StoreError(f"{store.path}: this is not an export, or it was changed after it was exported")
        yield _Base(snapshot, catalogue)


class _Export:
    """Chooses the images of one release and their keys, and writes it: as a patch if there is a `base`."""

    def __init__(
        self, source: Snapshot, base: _Base | None, where: Where | None, root: str | os.PathLike[str] | None
    ) -> None:
        self._source, self._base, self.report = source, base, Report()
        self._manifest: Manifest = {}
        self._field_changes: dict[str, FieldChanges] = {}
        history = read_history(source)
        if base and where is None:
            where = _filter_of(base, history)
        allowed = Filter(source, where).ids().tolist()
        self._filter, self._where = storable_filter(where)
        self._last = history.get(self._filter)
        self._latest_order = max((each.release.order for each in history.values()), default=UNORDERED)
        if not allowed and (base.snapshot.count if base else self._last):
            self._check_emptying()

        ids, digests = {}, {}
        for image_id in allowed:
            entry = source.entry(image_id)
            ids[entry.key], digests[entry.key] = image_id, entry.digest
        earlier = history.get(base.catalogue.release.filter, self._last) if base else self._last
        roots = earlier.roots if earlier else Roots()
        if base:
            samples = [sample_of(entry.key, entry.digest) for _, entry in base.snapshot.entries()]
            roots = roots._replace(samples=samples)
        names, self._roots = relative_keys(digests, root, roots, source.folders().synced)
        self._images = [(name, ids[key]) for key, name in names.items()]
        self.report.moved.extend(name for key, name in names.items() if name != key)

    def _check_emptying(self) -> None:
        """Allow a release with no images only if they were all removed from the index."""
        if self._source.count or self._source.header.next_id == 1:
            cause = "no image passes the filter" if self._source.count else "the index is new and empty"
            raise ValueError(f"{cause}, so this export would remove the whole catalogue from the devices")

    def write(self, draft: str, target: str, *, previews: bool, progress: Progress | None) -> LastExport:
        source, base, report = self._source, self._base, self.report
        recipe = _without_model_folder(source.header.recipe)
        header = Header(recipe, previews, network=None if base else source.network())
        counter = ProgressCounter(progress, len(self._images))
        with scratch_file(target) as staging, empty_store(staging, header, target) as output:
            for batch in commit_batches(self._images):
                records = (_shipped_record(source, image_id, key, previews) for key, image_id in batch)
                report.added.extend(
                    output.write(Put(recipe, [each for each in records if self._must_carry(each)]))
                )
                counter.step(len(batch))
            release = self._release()
            if base:
                write_patch(draft, target, self._patch(base, release), output)
            else:
                write_catalogues(output, [Catalogue(release, self._manifest, former_ids=[])])
                output.copy(draft, target)
        return LastExport(release, self._where, self._roots)

    def _must_carry(self, record: Record) -> bool:
        """Note an image in the manifest, and tell whether it is needed whole: a change of fields is not."""
        entry, key_hash = record.entry(), hash_of(record.key)
        new = self._manifest[key_hash] = Shipped.of(entry)
        old = self._base and self._base.catalogue.images.get(key_hash)
        if not (
            self._base and old and old.picture == new.picture and has_same_parts(record, self._base.snapshot)
        ):
            return True
        if old.fields == new.fields:
            self.report.unchanged.append(record.key)
        else:
            self._field_changes[record.key] = FieldChanges.between(old.fields, entry.metadata)
            self.report.added.append(record.key)
        return False

    def _release(self) -> Release:
        """Place the export in its series: that of `since`, or else of the last one with this filter."""
        edition, before = edition_of(self._manifest), self._last and self._last.release
        if self._base and self._base.catalogue.release.order != UNORDERED:
            before = self._base.catalogue.release
        elif before and self._filter == FUNCTION and before.edition != edition:
            before = None  # Two functions may select different catalogues, which must not remove each other.
        order = max(time.time_ns(), self._latest_order + 1, before.order + 1 if before else 0)
        return Release(before.catalogue if before else os.urandom(ID_BYTES), order, edition, self._filter)

    def _patch(self, base: _Base, release: Release) -> Patch:
        self.report.removed.extend(key for key in base.snapshot.keys() if hash_of(key) not in self._manifest)  # noqa: SIM118
        held = base.catalogue
        is_old = held.release.order == UNORDERED
        return Patch(
            release=release,
            bases=[held.release.edition, *([edition_of(held.images)] if is_old else [])],
            removed=self.report.removed,
            fields=self._field_changes,
            base_images=held.images if is_old else {},
        )


def _filter_of(base: _Base, history: Mapping[bytes | None, LastExport]) -> Where | None:
    """Return the filter that an earlier export was made with, or raise if it had one that is not known."""
    if (filter_hash := base.catalogue.release.filter) is None:
        return None
    if filter_hash in history and (where := history[filter_hash].where):
        return where
    raise ValueError(
        f"{base.snapshot.tables.path} was exported with a filter that this index does not remember; "
        "give it as `where` again, or give {} to ship all images"
    )


def _shipped_record(source: Snapshot, image_id: int, key: str, previews: bool) -> Record:
    """Return an image's record without its path, time and stamp, which describe this machine."""
    record = source.record(image_id, preview=previews)
    return replace(record, key=key, origin=record.origin._replace(path=None, mtime_ns=0, stamp=None))


def _without_model_folder(recipe: Recipe) -> Recipe:
    """Keep only the last component of a model's path. A model is identified by its fingerprint."""
    if recipe.model and as_absolute(split_model(recipe.model)[0]):
        return recipe._replace(model=re.split(r"[/\\]", recipe.model)[-1])
    return recipe
