"""The manifest, which ties a compiled library to the source that it was built from."""

import pprint
from pathlib import Path
from typing import Any

from xxhash import xxh3_64_intdigest

from attnindex.jit.prebuilt import digest


def manifest(root: Path, kernels: dict[str, tuple[str, Any]]) -> tuple[int, str]:
    """Return the number that identifies this build, and the source of its manifest module.

    A kernel can take a constant from any module or JSON file of weights, so it covers all under `root`.
    """
    paths = sorted([*root.rglob("*.py"), *root.rglob("*.json")])
    sources = {path.relative_to(root).as_posix(): digest(path) for path in paths}
    build = xxh3_64_intdigest(repr((sources, kernels)).encode())
    values = {"BUILD": build, "SOURCES": sources, "KERNELS": kernels}
    lines = [f"{name} = {pprint.pformat(value, width=110)}\n" for name, value in values.items()]
    return build, "\n".join(['"""What the library beside this file was built from. Generated."""\n', *lines])
