"""Lists of files, as `--files-from` takes them: one path a line, or each ended by NUL."""

import codecs
import os
import re
from collections.abc import Iterator
from functools import partial
from io import BufferedIOBase
from typing import cast

import click

CHUNK_BYTES = 1 << 16
# In UTF-16 a zero byte follows each Latin letter, and so would end a name. The name "/" is the whole disk.
_UTF16 = re.compile(rb"\A(\xff\xfe|\xfe\xff)|\0[^\0]\0[^\0]\0")
_SEPARATORS = rb"\0", rb"[\r\n]"  # NUL comes first, since the names that it ends may hold line breaks.


def read_file_list(path: str) -> Iterator[str]:
    """Yield the paths in a file, or on stdin for "-", each as soon as its end has come."""
    rest, separator = b"", b""
    with click.open_file(os.path.expanduser(path), "rb") as file:  # noqa: PTH111
        for chunk in iter(partial(cast(BufferedIOBase, file).read1, CHUNK_BYTES), b""):
            rest += chunk
            if not separator and _UTF16.search(rest):
                raise click.ClickException("the list of files is in UTF-16; save it as UTF-8")
            separator = separator or next((each for each in _SEPARATORS if re.search(each, rest)), b"")
            *names, rest = re.split(separator, rest) if separator else [rest]
            yield from _decoded(names)
    yield from _decoded([rest])


def _decoded(names: list[bytes]) -> Iterator[str]:
    return (os.fsdecode(name) for each in names if (name := each.removeprefix(codecs.BOM_UTF8)).strip())
