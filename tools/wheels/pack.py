"""Turn the ordinary wheel into an edge wheel: the same files, a library, and fewer dependencies."""

import email
import email.policy
import pprint
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

from packaging.requirements import Requirement
from wheel.wheelfile import WheelFile
from xxhash import xxh3_64_intdigest

from attnindex.jit.prebuilt import digest
from tools.wheels.export import Exported
from tools.wheels.lmdb_source import licence
from tools.wheels.targets import Target

CHECKOUT = Path(__file__).resolve().parents[2]
NAME = "attnindex-edge"
_LMDB_LICENCE = "LICENSE-LMDB"


def unpack_source(folder: Path) -> Path:
    """Build the ordinary wheel, and return the folder that it is unpacked in."""
    command = [sys.executable, "-m", "build", "--no-isolation", "--outdir", str(folder), str(CHECKOUT)]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, cwd=folder)
    if done.returncode:
        sys.exit(done.stdout)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "tree")
    return folder / "tree"


def manifest(root: Path, exported: Exported) -> tuple[int, str]:
    """Return the number that identifies this build, and the source of its manifest module.

    A kernel can take a constant from any module, so the manifest covers every source file under `root`.
    """
    sources = {path.relative_to(root).as_posix(): digest(path) for path in sorted(root.rglob("*.py"))}
    build = xxh3_64_intdigest(repr((sources, exported.kernels)).encode())
    values = {"BUILD": build, "SOURCES": sources, "KERNELS": exported.kernels}
    lines = [f"{name} = {pprint.pformat(value, width=110)}\n" for name, value in values.items()]
    return build, "\n".join(['"""What the library beside this file was built from. Generated."""\n', *lines])


def requirements(target: Target) -> tuple[list[str], dict[str, list[str]]]:
    """Return an edge wheel's dependencies and its extras."""
    settings = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
    project, edge = settings["project"], settings["tool"][NAME]
    if target.is_browser:
        return [line for line in project["dependencies"] if Requirement(line).name in edge["browser"]], {}
    wanted = [line for line in project["dependencies"] if Requirement(line).name not in edge["bundled"]]
    heavy = [line for line in wanted if Requirement(line).name in edge["full"]]
    extras = {"full": heavy}
    for extra in edge["extras"]:
        extras[extra] = project["optional-dependencies"][extra] + heavy * (extra in edge["need-full"])
    return [line for line in wanted if line not in heavy], extras


def _metadata(ordinary: bytes, target: Target) -> bytes:
    message = email.message_from_bytes(
        ordinary, policy=email.policy.default.clone(utf8=True, max_line_length=0)
    )
    message.replace_header("Name", NAME)
    if not target.is_browser:
        message.replace_header("License-Expression", f"{message['License-Expression']} AND OLDAP-2.8 AND ISC")
        message["License-File"] = _LMDB_LICENCE
    del message["Requires-Dist"], message["Provides-Extra"]
    dependencies, extras = requirements(target)
    for line in dependencies:
        message["Requires-Dist"] = line
    for extra, lines in extras.items():
        message["Provides-Extra"] = extra
        for line in lines:
            name, _, marker = line.partition(";")
            condition = f"({marker.strip()}) and " if marker else ""
            message["Requires-Dist"] = f'{name}; {condition}extra == "{extra}"'
    return message.as_bytes()


def write_wheel(tree: Path, target: Target, library: Path, manifest_source: str, folder: Path) -> Path:
    (ordinary,) = tree.glob("*.dist-info")
    version = ordinary.stem.partition("-")[2]
    stem, tag = f"{NAME.replace('-', '_')}-{version}", f"py3-none-{target.tag}"
    files = {
        path.relative_to(tree).as_posix().replace(ordinary.name, f"{stem}.dist-info"): path.read_bytes()
        for path in sorted(tree.rglob("*"))
        if path.is_file() and path != ordinary / "RECORD"
    }
    files |= {
        "attnindex/_prebuilt/__init__.py": b'"""The library that was compiled ahead of time."""\n',
        "attnindex/_prebuilt/manifest.py": manifest_source.encode(),
        f"attnindex/_prebuilt/{library.name}": library.read_bytes(),
        f"{stem}.dist-info/METADATA": _metadata((ordinary / "METADATA").read_bytes(), target),
        f"{stem}.dist-info/WHEEL": (
            f"Wheel-Version: 1.0\nGenerator: attnindex\nRoot-Is-Purelib: false\nTag: {tag}\n".encode()
        ),
    }
    if not target.is_browser:
        files[f"{stem}.dist-info/licenses/{_LMDB_LICENCE}"] = licence().encode()
    path = folder / f"{stem}-{tag}.whl"
    with WheelFile(path, "w") as wheel:
        for name in sorted(files, key=lambda name: ".dist-info/" in name):  # By custom, the metadata is last.
            wheel.writestr(name, files[name])
    return path
