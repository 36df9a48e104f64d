"""The index as the site ships it: with no previews, and none of this machine's paths."""

import shutil
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from attnindex import Index, PresetError, StoreError
from attnindex.display.text import metadata_text

PRESETS = ("default", "mobile")  # The other presets need libraries that a browser lacks.


def export(path: Path, output: Path, *, earlier: Path, root: Path | None) -> None:
    """Export an index into a scratch folder. Its keys are relative to `root`, or else as in `earlier`."""
    with Index.open(path, readonly=True) as index:
        if (preset := index.info()["preset"]) not in PRESETS:
            raise ValueError(f"{path} has the preset {preset!r}; a browser runs {' and '.join(PRESETS)}")
        if not len(index):
            raise ValueError(f"{path} holds no images")
        index.tracker()  # If the index is too old for the tracker, this raises now and names the remedy.
        if root is None and earlier.exists():
            # An earlier export that is damaged, or of another preset, is simply replaced.
            with suppress(StoreError, PresetError):
                _export_as_update(index, output, earlier)
                return
        index.export(output, root=root)


def _export_as_update(index: Index, output: Path, earlier: Path) -> None:
    """Export by way of a patch, which keeps the root of the earlier export's keys."""
    copy, patch = shutil.copyfile(earlier, output.with_name("earlier.attn")), output.with_name("update.patch")
    index.export(patch, since=copy)
    with Index.open(copy) as updated:
        updated.merge(patch)
        updated.export(output)


def grouping_field(path: Path, wanted: str | None) -> str | None:
    """Return the field whose value the images of one thing share: the one `wanted`, or else "name" or None.

    "name" serves only if the images of each name would get the same card. Two works that are both called
    "Untitled" are two things.
    """
    with Index.open(path, readonly=True) as index:
        entries = [index.get(key).metadata for key in index]
    if wanted is not None:
        if not any(wanted in metadata for metadata in entries):
            raise ValueError(f"no image has the field {wanted!r}, which --group-by names")
        return wanted
    namesakes = defaultdict(list)
    for metadata in entries:
        if "name" in metadata:
            namesakes[repr(metadata["name"])].append(metadata)
    shared = [group for group in namesakes.values() if len(group) > 1]
    return "name" if shared and all(map(_is_one_thing, shared)) else None


def _is_one_thing(namesakes: list[Mapping[Any, Any]]) -> bool:
    name = namesakes[0]["name"]
    return isinstance(name, str) and bool(name.strip()) and len(set(map(metadata_text, namesakes))) == 1
