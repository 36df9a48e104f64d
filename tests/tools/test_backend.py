"""The build backend, on each kind of host. tools/check_install.py makes a real install, which compiles."""

import email
import subprocess
import sys
import tarfile
import zipfile

import pytest
from packaging import tags
from packaging.requirements import Requirement

from tests.support.paths import ROOT
from tools.wheels import backend, project
from tools.wheels.targets import TARGETS

LIGHT = {"click", "msgpack", "numpy", "Pillow", "tifffile", "tqdm", "xxhash"}
JIT = LIGHT | {"lmdb", "numba"}


@pytest.fixture
def host(monkeypatch):
    """Pretend that Python runs on a platform with these tags."""
    return lambda *names: monkeypatch.setattr(backend, "platform_tags", lambda: iter(names))


def needed(lines, system):
    """Return the names of what a system installs without any extra."""
    environment = {"sys_platform": system, "extra": ""}
    return {
        each.name for each in map(Requirement, lines) if not each.marker or each.marker.evaluate(environment)
    }


def read_wheel(path):
    with zipfile.ZipFile(path) as wheel:
        metadata = email.message_from_bytes(wheel.read(f"{project.stem()}.dist-info/METADATA"))
        return {name: wheel.read(name) for name in wheel.namelist()}, metadata


@pytest.mark.parametrize("arch", ["x86_64", "aarch64"])
def test_linux_compiles_and_so_needs_no_heavy_library(host, arch):
    host(f"manylinux_2_36_{arch}", f"manylinux_2_17_{arch}", f"linux_{arch}")
    assert {"numba", "ziglang"} | LIGHT <= needed(backend.get_requires_for_build_wheel(), "linux")
    lines = project.requirements(TARGETS[f"linux-{arch}"])
    assert needed(lines, "linux") == LIGHT and needed(lines, "darwin") == JIT


@pytest.mark.parametrize("platforms", [list(tags.mac_platforms((15, 0), "arm64")), ["win_amd64"]])
def test_macos_and_windows_get_every_file_of_the_package_with_numba(host, tmp_path, platforms):
    host(*platforms)
    assert backend.get_requires_for_build_wheel() == []
    name = backend.build_wheel(str(tmp_path))
    files, metadata = read_wheel(tmp_path / name)
    assert name.endswith("-py3-none-any.whl") and needed(metadata.get_all("Requires-Dist"), "linux") == JIT
    data = [
        path for suffix in ("npz", "json", "js", "typed") for path in ROOT.glob(f"attnindex/**/*.{suffix}")
    ]
    assert data and all(files[path.relative_to(ROOT).as_posix()] == path.read_bytes() for path in data)
    assert not [name for name in files if "__pycache__" in name or not name.startswith("attnindex")]
    announced = tmp_path / backend.prepare_metadata_for_build_wheel(str(tmp_path)) / "METADATA"
    assert announced.read_bytes() == files[f"{project.stem()}.dist-info/METADATA"]


@pytest.mark.parametrize(
    "platforms",
    [
        ["musllinux_1_2_x86_64", "linux_x86_64"],
        ["manylinux_2_17_armv7l", "linux_armv7l"],
        ["manylinux_2_17_riscv64"],
        list(tags.mac_platforms((15, 0), "x86_64")),
        ["win32"],
        ["freebsd_14_1_release_amd64"],
    ],
)
def test_any_other_host_gets_one_line_before_anything_is_fetched(host, platforms):
    host(*platforms)
    with pytest.raises(
        SystemExit, match=f"^attnindex cannot be installed on {platforms[0]}: it needs [^\n]+$"
    ):
        backend.get_requires_for_build_wheel()


def test_an_editable_install_finds_only_the_package_in_the_checkout_and_keeps_numba(tmp_path):
    files, metadata = read_wheel(tmp_path / backend.build_editable(str(tmp_path)))
    for name in (name for name in files if "/" not in name):
        (tmp_path / name).write_bytes(files[name])
    (tmp_path / "attnindex").mkdir()  # An uninstall can leave this behind.
    script = "import site; site.addsitedir('.'); from importlib.util import find_spec\n"
    script += "print(find_spec('attnindex').origin, find_spec('tools'))"
    found = subprocess.check_output([sys.executable, "-I", "-S", "-c", script], cwd=tmp_path, text=True)
    assert found.strip() == f"{ROOT.resolve() / 'attnindex' / '__init__.py'} None"
    assert needed(metadata.get_all("Requires-Dist"), "linux") == JIT


def test_an_sdist_builds_itself_again(tmp_path):
    with tarfile.open(tmp_path / backend.build_sdist(str(tmp_path))) as first:
        first.extractall(tmp_path, filter="data")
        names = first.getnames()
    source = tmp_path / project.stem()
    assert "Dynamic: Requires-Dist" in (source / "PKG-INFO").read_text(encoding="utf-8")
    script = (
        "import sys; sys.path[:0] = '.'; from tools.wheels import backend; print(backend.build_sdist('.'))"
    )
    name = subprocess.check_output([sys.executable, "-c", script], cwd=source, text=True).strip()
    with tarfile.open(source / name) as second:
        assert second.getnames() == names and f"{project.stem()}/tools/wheels/writer.c" in names


def test_cross_built_wheels_need_no_compiler_and_a_browser_only_what_it_can_have():
    assert needed(project.requirements(TARGETS["windows-x86_64"]), "win32") == LIGHT
    assert needed(project.requirements(TARGETS["pyodide"]), "emscripten") == {"msgpack", "numpy", "xxhash"}
