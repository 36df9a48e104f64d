"""Things that are learnt from the collection. None is stored, so none can go stale."""

from collections.abc import Callable, Hashable
from typing import TypeVar, cast

from attnindex.store import Snapshot

Thing = TypeVar("Thing")


def derived(
    snapshot: Snapshot, name: Hashable, build: Callable[[], Thing], *, basis: Hashable = None
) -> Thing:
    """Return what `build` makes, calling it again only when `basis`, or else the content, has changed."""
    basis = snapshot.version if basis is None else basis
    known = snapshot.cache.get(name)
    if known is None or known[0] != basis:
        known = snapshot.cache[name] = basis, build()
    return cast(Thing, known[1])
