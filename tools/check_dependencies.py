"""Confirm that every dependency resolves to a wheel on each supported platform. Nothing is installed or run.

python -m tools.check_dependencies [--python 3.11] [--platform TRIPLE]...
"""

import argparse
import os
import subprocess
import sys

from tools.wheels import project
from tools.wheels.targets import TARGETS

# These are uv's names of platforms, each with the target that pip compiles for there.
PLATFORMS = {
    "x86_64-manylinux_2_28": TARGETS["linux-x86_64"],
    "aarch64-manylinux_2_31": TARGETS["linux-aarch64"],  # Raspberry Pi OS 11 and JetPack 5, or later.
    "aarch64-apple-darwin": None,
    "x86_64-pc-windows-msvc": None,
}
EXTRAS = ["full", "heic", "jxl", "raw", "tiff", "video", "web"]


def resolve(platform: str, python: str) -> subprocess.CompletedProcess[str]:
    extras = [*EXTRAS, "wheels"] if PLATFORMS[platform] else EXTRAS
    lines = [
        *project.requirements(PLATFORMS[platform]),
        *(line for name in extras for line in project.extra(name)),
    ]
    # Unlike pip, uv evaluates environment markers for the target and not for this machine.
    command = [sys.executable, "-m", "uv", "pip", "compile", "-", "--only-binary=:all:", "--quiet"]
    command += [f"--python-platform={platform}", f"--python-version={python}", "--no-header", "--no-annotate"]
    environment = os.environ | {"MACOSX_DEPLOYMENT_TARGET": "14.0"}
    return subprocess.run(command, input="\n".join(lines), capture_output=True, text=True, env=environment)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default="3.11")
    parser.add_argument("--platform", action="append", choices=PLATFORMS)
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
