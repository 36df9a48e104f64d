"""What runs attnindex in a browser: Pyodide from npm, and the wheel with its dependencies from pip."""

import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from typing import NamedTuple

# These three must change together: each year's Pyodide has its own Python, and its own platform tag.
PYODIDE = "314.0.8"
PYTHON = "3.14"
PLATFORM = "pyemscripten_2026_0_wasm32"

HERE = Path(__file__).resolve().parent
# A browser would never read these files.
_UNUSED = ["bin", "**/tests", "numpy/f2py", "numpy/_core/include", "**/*.a", "**/*.pyi", "**/*.pxd"]
_UNUSED += ["*.dist-info/RECORD", "*.dist-info/direct_url.json"]  # These name folders of this machine.
# Pyodide names modules that it imports only under Node, and a source map. A bundler would look for them.
_NODE_IMPORT = re.compile(rb'import\("(ws|node:[\w/]+)"\)')
_SOURCE_MAP = re.compile(rb"//# sourceMappingURL=\S+")


class Runtime(NamedTuple):
    """The folders of npm's package, and of the Python packages."""

    pyodide: Path
    packages: Path

    @property
    def python(self) -> tuple[str, ...]:
        """The command that runs a Python script in this runtime, under Node."""
        return "node", str(HERE / "python.mjs"), str(self.pyodide), str(self.packages)


def install(wheel: Path, folder: Path) -> Runtime:
    """Fetch everything into `folder`, an absolute path."""
    if not (npm := shutil.which("npm")):
        raise FileNotFoundError("Pyodide comes from npm, which is not on PATH: install Node.js 18 or later")
    runtime = Runtime(folder / "node_modules/pyodide", folder / "packages")
    quiet = ["--no-audit", "--no-fund", "--no-update-notifier", "--loglevel=error"]
    _run(npm, "install", *quiet, "--ignore-scripts", f"--prefix={folder}", f"pyodide@{PYODIDE}")
    pip = [sys.executable, "-I", "-m", "pip", "--disable-pip-version-check", "--quiet", "install"]
    wanted = ["--only-binary=:all:", f"--platform={PLATFORM}", f"--python-version={PYTHON}"]
    wanted += ["--ignore-requires-python"]  # Older versions of pip compare that with this Python's version.
    _run(*pip, *wanted, "--no-compile", f"--target={runtime.packages}", wheel)
    return runtime


def write_files(runtime: Runtime, folder: Path) -> None:
    """Write what scanner/worker.js loads into `folder`. The packages' source is replaced by bytecode."""
    for name in ("pyodide.asm.wasm", "pyodide-lock.json"):
        shutil.copyfile(runtime.pyodide / name, folder / name)
    for name in ("pyodide", "pyodide.asm"):  # Not every host knows that .mjs is JavaScript.
        code = (runtime.pyodide / f"{name}.mjs").read_bytes()
        (folder / f"{name}.js").write_bytes(_SOURCE_MAP.sub(b"", _NODE_IMPORT.sub(b"undefined", code)))
    for path in [path for pattern in _UNUSED for path in runtime.packages.glob(pattern)]:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
    stdlib = runtime.packages.with_name("python_stdlib")
    shutil.unpack_archive(runtime.pyodide / "python_stdlib.zip", stdlib)
    _run(*runtime.python, HERE / "bytecode.py", runtime.packages, stdlib)
    for each in (runtime.packages, stdlib):
        _zip(each, folder / f"{each.name}.zip")


def _zip(folder: Path, archive: Path) -> None:
    """Write a reproducible archive, without dates, so that visitors need not fetch unchanged files again."""
    with zipfile.ZipFile(archive, "w") as output:
        for path in sorted(path for path in folder.rglob("*") if path.is_file()):
            entry = zipfile.ZipInfo(path.relative_to(folder).as_posix())
            output.writestr(entry, path.read_bytes(), zipfile.ZIP_DEFLATED)


def _run(*command: object) -> None:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode:
        raise OSError(f"{' '.join(map(str, command))} failed:\n{done.stderr.strip()}")
