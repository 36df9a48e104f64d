"""The cache of compiled kernels, and compiling among threads and forks."""

import importlib
import itertools
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import attnindex
from attnindex.extras import MissingExtraError, needs
from attnindex.jit import on_compile

FILES = {
    "constants": "import numpy as np\nGAIN = 2\nTABLE = np.array([10, 20])\nOFFSET = 100\nUNUSED = 0\n",
    "callees": (
        "from attnindex.jit import helper\nfrom . import constants\n"
        "@helper\ndef inner(x):\n    return x + constants.OFFSET\n"
        "@helper\ndef outer(x):\n    return inner(x)\n"
    ),
    "caller": (
        "from attnindex.jit import Array1, i64, kernel\n"
        "from .callees import outer\nfrom .constants import GAIN, TABLE\n"
        "@kernel\ndef total(x: Array1[i64]):\n    return outer(GAIN * x[0] + TABLE[x[0]])\n"
    ),
}
NUMBERS = itertools.count()
ONE = np.ones(1, np.int64)


class Project:
    """A package with one kernel. Each `run` imports it anew, as a new process would."""

    def __init__(self, folder):
        self.folder = folder / f"project{next(NUMBERS)}"
        self.folder.mkdir()
        for name, text in FILES.items():
            (self.folder / f"{name}.py").write_text(text)

    def edit(self, name, old, new):
        path = self.folder / f"{name}.py"
        path.write_text(path.read_text().replace(old, new))

    def kernel(self):
        for name in [name for name in sys.modules if name.partition(".")[0] == self.folder.name]:
            del sys.modules[name]
        importlib.invalidate_caches()
        return importlib.import_module(f"{self.folder.name}.caller").total

    def run(self):
        """Return the kernel's result, and how many times it was compiled."""
        compiles = []
        with on_compile(lambda: compiles.append(1)):
            return self.kernel()(ONE), len(compiles)

    def cached(self):
        return list(self.folder.rglob("*.kernel"))


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    for name in ("HOME", "XDG_CACHE_HOME", "LOCALAPPDATA"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    return Project(tmp_path)


@pytest.mark.slow
def test_a_change_to_a_constant_or_callee_in_another_file_compiles_again(project):
    assert [project.run(), project.run()] == [(122, 1), (122, 0)]
    for name, old, new, result in [
        ("constants", "GAIN = 2", "GAIN = 3", 123),
        ("constants", "20]", "30]", 133),
        ("constants", "OFFSET = 100", "OFFSET = 200", 233),
        ("callees", "x + constants", "x - constants", -167),
    ]:
        project.edit(name, old, new)
        assert project.run() == (result, 1)
    assert len(project.cached()) == 1


def test_other_changes_compile_nothing(project):
    project.run()
    project.edit("constants", "UNUSED = 0", "UNUSED = 1")
    project.edit("caller", "@kernel", "OTHER = 5\n# A comment.\n@kernel")
    assert project.run() == (122, 0)


@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda data: data[:-99], lambda data: data[:999] + bytes(64) + data[1063:]]
)
def test_a_damaged_file_is_replaced(project, damage):
    project.run()
    (path,) = project.cached()
    path.write_bytes(damage(path.read_bytes()))
    assert [project.run(), project.run()] == [(122, 1), (122, 0)]


def test_a_full_disk_costs_only_time(project, monkeypatch):
    def fill(path, data):
        with path.open("wb") as file:
            file.write(data[:10])
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill)
    assert project.run() == (122, 1)
    assert not [path for path in project.folder.parent.rglob("*.*") if path.suffix != ".py"]


def test_the_users_cache_serves_a_package_that_cannot_be_written(project):
    (project.folder / "__pycache__").touch()
    assert [project.run(), project.run()] == [(122, 1), (122, 0)]
    assert not project.cached()


def test_threads_compile_once(project):
    total, compiles = project.kernel(), []
    with on_compile(lambda: compiles.append(1)), ThreadPoolExecutor(4) as pool:
        assert list(pool.map(total, [ONE] * 4)) == [122] * 4
    assert len(compiles) == 1


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_forked_during_a_compile_can_compile(project):
    import signal

    first, second = project.kernel(), Project(project.folder.parent).kernel()
    compiling = threading.Event()
    with on_compile(compiling.set), ThreadPoolExecutor(1) as pool:
        result = pool.submit(first, ONE)
        assert compiling.wait(60)
        if not (child := os.fork()):
            try:
                signal.alarm(60)
                os._exit(first(ONE) + second(ONE))
            finally:
                os._exit(1)
    assert (result.result(), os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) == (122, 244)


def test_defining_kernels_does_not_import_numba(project):
    code = f"import sys, {project.folder.name}.caller; assert not {{'numba', 'llvmlite'}} & set(sys.modules)"
    paths = os.pathsep.join([str(project.folder.parent), str(Path(attnindex.__file__).parents[1])])
    subprocess.run([sys.executable, "-c", code], env=os.environ | {"PYTHONPATH": paths}, check=True)


def test_a_missing_library_names_its_extra():
    line = r"^sorting needs an extra: pip install 'attnindex\[web\]'$"
    with pytest.raises(MissingExtraError, match=line), needs("web", "sorting"):
        importlib.import_module("a_library_that_is_not_installed")
    with pytest.raises(ModuleNotFoundError), needs("web", "sorting"):
        importlib.import_module("attnindex.misspelt")
