"""What an index remembers of its own exports, so that the next one continues their series.

Filters and folders may be confidential, so they stay here, and an export carries only its filter's hash.
"""

from collections.abc import Mapping, Set
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from attnindex.errors import DamagedIndexError
from attnindex.search.filters import Where
from attnindex.shipping.catalogues import Release, hash_of
from attnindex.shipping.relative_keys import Roots
from attnindex.store import SetMeta, Snapshot, Store, pack_metadata
from attnindex.store.metadata import pack, unpack
from attnindex.store.tables import Meta

FUNCTION = b"function"  # This stands for the hash of a filter that cannot be stored or compared.


class LastExport(NamedTuple):
    """The last export with one filter. `where` is that filter, if it could be stored."""

    release: Release
    where: dict[Any, Any] | None
    roots: Roots


def storable_filter(where: Where | None) -> tuple[bytes | None, dict[Any, Any] | None]:
    """Return a filter's hash, and the filter in a form that is the same however its items were ordered."""
    if not isinstance(where, Mapping):
        return None if where is None else FUNCTION, None
    try:
        pack_metadata(plain := _plain(where))
    except (TypeError, ValueError, OverflowError):
        return FUNCTION, None
    return (hash_of(plain), plain) if plain else (None, None)


def _plain(value: Any, name: object = None) -> Any:
    if isinstance(value, Mapping):
        return {name: _plain(value[name], name) for name in sorted(value, key=pack)}
    if name == "$in" and isinstance(value, list | tuple | range | Set | np.ndarray):
        return sorted(map(_plain, value), key=pack)
    return value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value


def read_history(snapshot: Snapshot) -> dict[bytes | None, LastExport]:
    """Return the last export with each filter, by the filter's hash. A damaged record counts as empty."""
    rows = []
    with suppress(DamagedIndexError):
        rows = unpack(snapshot.meta(Meta.EXPORTS) or pack([]))
    exports = (LastExport(Release(*release), where, Roots(*roots)) for release, where, roots in rows)
    return {export.release.filter: export for export in exports}


def remember(store: Store, export: LastExport) -> None:
    """Record an export in its source."""
    with store.transaction():
        with store.reading() as snapshot:
            history = read_history(snapshot) | {export.release.filter: export}
        store.write(SetMeta({Meta.EXPORTS: pack(list(history.values()))}))
