"""Confirm that every dependency resolves to a wheel on each supported platform. Nothing is installed or run.

python tools/check_dependencies.py [--python 3.11] [--platform TRIPLE]...
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1] / "pyproject.toml"
PLATFORMS = [
    "x86_64-manylinux_2_28",
    "aarch64-manylinux_2_31",  # Raspberry Pi OS 11 and JetPack 5, or later.
    "aarch64-apple-darwin",
    "x86_64-pc-windows-msvc",
]
EXTRAS = ["heic", "jxl", "raw", "web"]


def resolve(platform: str, python: str) -> subprocess.CompletedProcess[str]:
    # Unlike pip, uv evaluates environment markers for the target and not for this machine.
    command = [sys.executable, "-m", "uv", "pip", "compile", str(PROJECT), "--only-binary=:all:", "--quiet"]
    command += [f"--python-platform={platform}", f"--python-version={python}", "--no-header", "--no-annotate"]
    command += [f"--extra={extra}" for extra in EXTRAS]
    environment = os.environ | {"MACOSX_DEPLOYMENT_TARGET": "14.0"}
    return subprocess.run(command, capture_output=True, text=True, env=environment)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default="3.11")
    parser.add_argument("--platform", action="append", help="a target of uv's --python-platform")
    arguments = parser.parse_args()
    failures = 0
    for platform in arguments.platform or PLATFORMS:
        done = resolve(platform, arguments.python)
        failures += done.returncode != 0
        print(f"{platform}: {'FAILED' if done.returncode else 'ok'}")
        print(" ", done.stderr if done.returncode else " ".join(done.stdout.split()))
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
