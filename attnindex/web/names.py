"""Filtering the stored images by words in their keys."""

import os
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Sequence

from attnindex.index import Index
from attnindex.store.records import table_key

# This matches the folder of a key that is an absolute path, on any operating system.
_FOLDER = re.compile(r"(?:[a-z]:)?[\\/](?:.*[\\/])?", re.IGNORECASE | re.DOTALL)
_ACCENTS = re.compile("[\u0300-\u036f]")


class KeyFilter:
    """The `keys` that an index holds now. `root` is the common folder of those that are paths."""

    def __init__(self, index: Index) -> None:
        self.keys = index.keys()
        paths = list(filter(_FOLDER.match, self.keys))
        shared = _FOLDER.match(os.path.commonprefix(paths))  # noqa: RUF071 (they may be another system's)
        self.root = shared[0] if shared else ""

    def matching(self, text: str) -> Sequence[str]:
        """Return the keys that contain every word of `text`. The root, which all paths share, is ignored."""
        if words := self._folded(text.strip()).split():
            return [key for key in self.keys if all(map(self._folded(key).__contains__, words))]
        return self.keys

    def _folded(self, text: str) -> str:
        """Strip the root, fold the case and remove accents."""
        return _ACCENTS.sub("", unicodedata.normalize("NFKD", text.removeprefix(self.root).casefold()))


def position_after(keys: Sequence[str], key: str) -> int:
    """Return the position of the first of an index's `keys` after `key`, which may have been removed."""
    return bisect_right(keys, table_key(key), key=table_key)
