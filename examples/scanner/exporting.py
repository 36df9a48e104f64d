"""The index as the site ships it: with no previews, and none of this machine's paths."""

import os
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from attnindex import Index
from attnindex.display.text import metadata_text

PRESETS = ("default", "mobile")  # The other presets need libraries that a browser lacks.


def export(path: Path, output: Path, *, root: Path | None) -> None:
    """Export an index that a browser can search. Its keys are relative to `root`, or else as they were."""
    with Index.open(path, readonly=True) as index:
        if (preset := index.info()["preset"]) not in PRESETS:
            raise ValueError(f"{path} has the preset {preset!r}; a browser runs {' and '.join(PRESETS)}")
        if not len(index):
            raise ValueError(f"{path} holds no images")
        index.tracker()  # If the index is too old for the tracker, this raises now and names the remedy.
    # An index that can be written records the root, so that keys stay the same from build to build.
    with Index.open(path, readonly=not os.access(path, os.W_OK)) as index:
        index.export(output, root=root)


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
