"""New environments that hold a wheel: for this machine, for aarch64 under qemu, and for Pyodide."""

import os
import platform
import subprocess
import sys
import venv
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from examples.scanner import runtime
from tools.wheels.link import android_stand_in
from tools.wheels.project import CHECKOUT
from tools.wheels.targets import TARGETS

PIP = [sys.executable, "-I", "-m", "pip", "--disable-pip-version-check", "--quiet"]


def clean_variables() -> dict[str, str]:
    """Leave out what would show Python this checkout, or hold OpenBLAS to this machine's processor."""
    dropped = ("PYTHON", "OPENBLAS_CORETYPE")
    return {name: value for name, value in os.environ.items() if not name.startswith(dropped)}


@dataclass(frozen=True)
class Environment:
    """A Python command, the folder of its packages, and the variables that it needs."""

    python: tuple[str, ...]
    packages: Path
    variables: tuple[tuple[str, str], ...] = ()

    def run(
        self, *arguments: object, folder: Path | None = None, check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        """Run Python with these arguments, and return the finished process."""
        variables = clean_variables() | {
            "OPENBLAS_NUM_THREADS": "1",
            "PYTHONSAFEPATH": "1",
            **dict(self.variables),
        }
        command = [*self.python, *map(str, arguments)]
        # All three streams are pipes, since Python under Wine cannot start with files for them.
        done = subprocess.run(
            command, cwd=folder, env=variables, input="", capture_output=True, text=True, errors="replace"
        )
        if check and done.returncode:
            sys.exit(f"{' '.join(command)} failed with code {done.returncode}\n{done.stdout}{done.stderr}")
        return done

    def under(self, *launcher: str) -> Self:
        """Return the same environment, started through a program such as an emulator."""
        return replace(self, python=(*launcher, *self.python))

    def with_variables(self, **variables: object) -> Self:
        changed = dict(self.variables) | {name: str(value) for name, value in variables.items()}
        return replace(self, variables=tuple(changed.items()))

    def install(self, *requirements: object) -> None:
        command = [*PIP, "--python", self.python[-1], "install", *map(str, requirements)]
        subprocess.run(command, env=clean_variables(), check=True)

    def megabytes(self) -> float:
        return sum(path.stat().st_size for path in self.packages.rglob("*") if path.is_file()) / 1e6


# This Python and this checkout, whose kernels numba compiles.
JIT = Environment((sys.executable,), CHECKOUT, (("PYTHONPATH", str(CHECKOUT)),))


def find_wheel(wheels: Path, target: str = f"linux-{platform.machine()}") -> Path:
    """Return a folder's newest wheel for a target."""
    found = list(wheels.resolve().glob(f"attnindex-*-{TARGETS[target].tag}.whl"))
    if not found:
        sys.exit(f"{wheels} has no wheel for {target}: run `make wheels`")
    return max(found, key=os.path.getmtime)


def native(requirement: object, folder: Path) -> Environment:
    """Install a requirement and its dependencies, with bytecode, in an environment that has nothing else."""
    venv.create(folder, symlinks=os.name != "nt")
    scripts = folder / ("Scripts" if os.name == "nt" else "bin")
    environment = Environment((str(scripts / "python"),), next(folder.rglob("site-packages")))
    environment.install(requirement)
    return environment


def pyodide(wheel: Path, folder: Path) -> Environment:
    """Install what the scanner gives to a browser. It runs scripts under Node, and takes absolute paths."""
    installed = runtime.install(wheel, folder)
    return Environment(installed.python, installed.packages)


def emulated(wheel: Path, folder: Path) -> Environment:
    """Unpack Debian's Python for arm64 in `folder`, to run under qemu. The system is left as it is."""
    root, packages = folder / "root", folder / "packages"
    _unpack_debian(["python3", "libstdc++6"], folder / "apt", root)
    python = (root / "usr/bin/python3").resolve()
    install_emulated(packages, wheel)
    # A Raspberry Pi 3's processor: the oldest kind that the wheel is for.
    command = ("qemu-aarch64-static", "-cpu", "cortex-a53", "-L", str(root), str(python), "-S")
    return Environment(command, packages, (("PYTHONPATH", str(packages)), ("PYTHONHOME", str(root / "usr"))))


def install_emulated(packages: Path, *requirements: object) -> None:
    version = (packages.with_name("root") / "usr/bin/python3").resolve().name.removeprefix("python")
    wanted = [f"--platform=manylinux_2_{minor}_aarch64" for minor in range(17, 37)]
    wanted += ["--platform=manylinux2014_aarch64", f"--python-version={version}"]
    install = ["install", "--only-binary=:all:", f"--target={packages}", *wanted, *map(str, requirements)]
    subprocess.run([*PIP, *install], check=True)


def android(arm: Environment, wheel: Path, folder: Path) -> Environment:
    """Put the Android wheel first on an emulated Python's path, with glibc in place of Android's libc."""
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
    glibc = next(arm.packages.with_name("root").rglob("libc.so.6"))
    (folder / "libm.so").symlink_to(glibc.with_name("libm.so.6"))
    android_stand_in(glibc, folder)
    phone = replace(arm, packages=folder)
    return phone.with_variables(PYTHONPATH=f"{folder}:{arm.packages}", LD_LIBRARY_PATH=folder)


def _unpack_debian(names: list[str], state: Path, root: Path) -> None:
    for part in ("lists/partial", "archives/partial"):
        (state / part).mkdir(parents=True)
    (state / "status").touch()
    settings = {
        "APT::Architecture": "arm64",
        "APT::Architectures": "arm64",
        "APT::Install-Recommends": "false",
        "Debug::NoLocking": "true",
        "Dir::Cache": state,
        "Dir::State": state,
        "Dir::State::status": state / "status",
    }
    apt = ["apt-get", "-qq", "--yes", *(f"--option={name}={value}" for name, value in settings.items())]
    subprocess.run([*apt, "update"], check=True)
    subprocess.run([*apt, "install", "--download-only", *names], check=True)
    for package in sorted(state.glob("archives/*.deb")):
        subprocess.run(["dpkg-deb", "--extract", package, root], check=True)
    if not (root / "lib").exists():  # From Debian 13 on, packages keep everything under /usr.
        (root / "lib").symlink_to("usr/lib")
