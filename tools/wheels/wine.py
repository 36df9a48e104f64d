"""Windows' own CPython, run by Wine. It needs Debian's wine64, and micromamba to fetch that Python."""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from tools.wheels.environments import PIP, Environment, clean_variables

PYTHON = "3.12"
_WINE = Path("/usr/lib/wine")


@contextmanager
def windows(folder: Path, *requirements: str) -> Iterator[Environment]:
    """Yield a Python with these packages, all inside `folder`. Wine's own processes end with the block."""
    if not (shutil.which("micromamba") and (_WINE / "wine64").exists()):
        sys.exit("running Windows' Python needs micromamba on PATH, and Debian's packages wine and wine64")
    python = folder / "python"
    create = ["micromamba", "create", "--yes", "--quiet", f"--root-prefix={folder / 'mamba'}"]
    create += [f"--prefix={python}", "--platform=win-64", "--override-channels", "--channel=conda-forge"]
    subprocess.run([*create, f"python={PYTHON}"], check=True)
    shutil.rmtree(python / "lib", ignore_errors=True)  # micromamba makes it, and Wine would take it for Lib.
    packages = python / "Lib/site-packages"
    # Wine 8 lacks the functions of Windows that these two call. Python does without either.
    (python / "DLLs/_wmi.pyd").unlink()
    (packages / "wine.pth").write_text("import _winapi; del _winapi.CopyFile2\n")
    _install(packages, "colorama", *requirements)  # pip reads markers for this system, and so would miss it.
    variables = {
        "WINEPREFIX": str(folder / "prefix"),
        "WINEPATH": f"Z:{python / 'Library/bin'}",
        "WINEDEBUG": "-all",
        # Wine's C library lacks functions that NumPy calls, so Microsoft's is taken, from beside Python.
        # The other entries turn off Wine's downloads, menus and debugger.
        "WINEDLLOVERRIDES": "ucrtbase=n,b;mscoree,mshtml,winemenubuilder.exe,winedbg.exe=",
        "LC_ALL": "C.UTF-8",
    }
    try:
        yield Environment(
            (str(_WINE / "wine64"), str(python / "python.exe")), packages, tuple(variables.items())
        )
    finally:
        subprocess.run([_WINE / "wineserver", "--kill"], env=clean_variables() | variables)


def with_wheel(python: Environment, wheel: Path, folder: Path) -> Environment:
    """Install a wheel and its dependencies in `folder`, and put that first on the Python's path."""
    _install(folder, str(wheel))
    return replace(python, packages=folder).with_variables(PYTHONPATH=f"Z:{folder}")


def _install(folder: Path, *requirements: str) -> None:
    wanted = ["--platform=win_amd64", f"--python-version={PYTHON}", "--only-binary=:all:", "--no-compile"]
    subprocess.run(
        [*PIP, "install", *wanted, f"--target={folder}", *requirements], env=clean_variables(), check=True
    )
