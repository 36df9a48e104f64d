"""The build backend (PEP 517 and PEP 660), which pip and other installers call.

On Linux a wheel gets its kernels compiled, and LMDB with them. On macOS and Windows, and in an editable
install, it holds only Python, and depends on numba and the lmdb package instead.
"""

import io
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from packaging.tags import platform_tags

from tools.wheels import pack, project
from tools.wheels.project import CHECKOUT
from tools.wheels.targets import TARGETS, Target

# The tests run the libraries of these targets. Each is built on its own platform.
_COMPILED_HOSTS = ("linux-x86_64", "linux-aarch64")
# numba and lmdb have wheels for the platforms with these tags.
_JIT_HOSTS = ("macosx_11_0_arm64", "win_amd64", "win_arm64")
# An sdist holds these, and the package.
_BUILD_FILES = ["pyproject.toml", "README.md", "CHANGELOG.md", "LICENSE", "tools/__init__.py", "tools/wheels"]
# Putting the checkout on the path would also give the user's programs our `tests`, `tools` and `bench`.
_EDITABLE_FINDER = '''"""Finds attnindex in its checkout, as if that came last on the path."""

import sys
from importlib.machinery import PathFinder


class Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        return PathFinder.find_spec(name, [*sys.path, {checkout!a}]) if name == "attnindex" else None


sys.meta_path.insert(0, Finder)
'''


def _host() -> str | None:
    """Return the name of the target to compile for, or None to leave compiling to numba. Or else exit."""
    tags = list(platform_tags())
    for name in _COMPILED_HOSTS:
        if TARGETS[name].tag in tags:
            return name
    if set(tags).isdisjoint(_JIT_HOSTS):
        sys.exit(
            f"attnindex cannot be installed on {tags[0]}: it needs a 64-bit Python on Linux with glibc "
            "(x86-64 or ARM), on macOS with Apple silicon, or on Windows"
        )
    return None


def _host_target() -> Target | None:
    return TARGETS[name] if (name := _host()) else None


def get_requires_for_build_wheel(config_settings: object = None) -> list[str]:
    """Compiling imports the package, so it needs the package's dependencies too."""
    return [*project.dependencies(), *project.extra("wheels")] if _host() else []


def prepare_metadata_for_build_wheel(metadata_directory: str, config_settings: object = None) -> str:
    return pack.write_metadata(_host_target(), Path(metadata_directory)).name


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    folder = Path(wheel_directory).resolve()
    if not (name := _host()):
        return pack.write_wheel(None, project.files("attnindex"), folder).name
    # An installer need not put the checkout on the path, so the build runs in a process that has it there.
    search_path = os.pathsep.join(filter(None, [str(CHECKOUT), os.environ.get("PYTHONPATH")]))
    with tempfile.TemporaryDirectory() as cache:  # Zig would leave its cache in the user's home folder.
        variables = os.environ | {"PYTHONPATH": search_path, "ZIG_GLOBAL_CACHE_DIR": cache}
        command = [sys.executable, "-m", "tools.wheels", f"--target={name}", f"--output={folder}"]
        if code := subprocess.run(command, env=variables).returncode:
            sys.exit(code)
    return pack.wheel_name(TARGETS[name])


def prepare_metadata_for_build_editable(metadata_directory: str, config_settings: object = None) -> str:
    return pack.write_metadata(None, Path(metadata_directory)).name


def build_editable(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    files = {
        "_attnindex_editable.py": _EDITABLE_FINDER.format(checkout=str(CHECKOUT)).encode(),
        "_attnindex_editable.pth": b"import _attnindex_editable\n",
    }
    return pack.write_wheel(None, files, Path(wheel_directory)).name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    files = project.files("attnindex", *_BUILD_FILES) | {"PKG-INFO": project.sdist_metadata()}
    path = Path(sdist_directory, f"{project.stem()}.tar.gz")
    with tarfile.open(path, "w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(f"{project.stem()}/{name}")
            member.size, member.mtime = len(content), int(time.time())
            archive.addfile(member, io.BytesIO(content))
    return path.name
