"""What pyproject.toml and the checkout say about a package: its files, dependencies and metadata."""

import tomllib
from dataclasses import replace
from functools import cache
from pathlib import Path

from packaging.requirements import Requirement
from pyproject_metadata import StandardMetadata

from tools.wheels.targets import Target

CHECKOUT = Path(__file__).resolve().parents[2]
LMDB_LICENCE_FILE = "LICENSE-LMDB"


@cache
def _settings() -> dict:
    return tomllib.loads((CHECKOUT / "pyproject.toml").read_text(encoding="utf-8"))


def files(*names: str) -> dict[str, bytes]:
    """Return the content of these files of the checkout, and of all in these folders but caches."""
    found = {}
    for top in (CHECKOUT / name for name in names):
        for path in [top] if top.is_file() else sorted(top.rglob("*")):
            name = path.relative_to(CHECKOUT)
            if path.is_file() and not any(part.startswith((".", "__pycache__")) for part in name.parts):
                found[name.as_posix()] = path.read_bytes()
    return found


def stem() -> str:
    """Return the name and version, with which the names of the built files start."""
    return "{name}-{version}".format_map(_settings()["project"])


def build_requirements() -> list[str]:
    return _settings()["build-system"]["requires"]


def dependencies() -> list[str]:
    return _settings()["tool"]["attnindex"]["dependencies"]


def extra(name: str) -> list[str]:
    return _settings()["project"]["optional-dependencies"][name]


def requirements(target: Target | None) -> list[str]:
    """Return the dependencies of the wheel for `target`, or with None of one that has no compiled library."""
    if target is None:
        return [*dependencies(), *extra("jit")]
    if target.is_browser:
        wanted = _settings()["tool"]["attnindex"]["browser"]
        return [line for line in dependencies() if Requirement(line).name in wanted]
    if target.system == "linux":  # A lock file that is made from this wheel also serves other systems.
        return [*dependencies(), *(f'{line}; sys_platform != "linux"' for line in extra("jit"))]
    return dependencies()


def metadata(target: Target | None) -> StandardMetadata:
    fields = StandardMetadata.from_pyproject(_settings(), CHECKOUT)
    fields.dependencies = list(map(Requirement, requirements(target)))
    fields.license, fields.license_files = "MIT", [Path("LICENSE")]
    if target and not target.is_browser:
        fields.license += " AND OLDAP-2.8 AND ISC"
        fields.license_files.append(Path(LMDB_LICENCE_FILE))
    return fields


def sdist_metadata() -> bytes:
    """Mark the fields that differ between wheels, so that installers do not take them from the sdist."""
    dynamic = ["Requires-Dist", "License-Expression", "License-File"]
    return bytes(replace(metadata(None), dynamic_metadata=dynamic).as_rfc822())
