"""Finding stored images by their keys."""

import os
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Sequence

from attnindex.index import Index
from attnindex.store.records import table_key

# The folder at the start of a key that is an absolute path, of any system.
_FOLDER = re.compile(r"(?:[a-z]:)?[\\/](?:.*[\\/])?", re.IGNORECASE | re.DOTALL)
_ACCENTS = re.compile("[\u0300-\u036f]")


class Names:
    """The `keys` that an index holds now, and the `root`: the folder that holds all those that are paths."""

    def __init__(self, index: Index) -> None:
        self.keys = index.keys()
        paths = list(filter(_FOLDER.match, self.keys))
        shared = _FOLDER.match(os.path.commonprefix(paths))  # noqa: RUF071 (they may be another system's)
        self.root = shared[0] if shared else ""

    def matching(self, text: str) -> Sequence[str]:
        """Return the keys that hold every word of `text`. The root does not count, as all have it."""
        if words := self._folded(text.strip()).split():
            return [key for key in self.keys if all(map(self._folded(key).__contains__, words))]
        return self.keys

    def _folded(self, text: str) -> str:
        """Drop the root, and the differences that a typist does not mean: case and accents."""
        return _ACCENTS.sub("", unicodedata.normalize("NFKD", text.removeprefix(self.root).casefold()))


def position_after(keys: Sequence[str], key: str) -> int:
    """Return where an index's `keys` go on after `key`, which may have been removed."""
    return bisect_right(keys, table_key(key), key=table_key)
