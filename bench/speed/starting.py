"""What a new process pays: start-up, memory, and the first compilation."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from bench.speed.timing import race, report, seconds

_QUERY = "import sys, attnindex; index = attnindex.Index.open(sys.argv[1]); [*map(index.query, sys.argv[2:])]"
# Pages of the index file belong to the system's cache, so only anonymous memory counts.
_MEMORY = "; print(next(line for line in open('/proc/self/status') if 'RssAnon' in line).split()[1])"


def python(code: str, *arguments: Path, **environment: str) -> str:
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(
        command, check=True, text=True, stdout=subprocess.PIPE, env=os.environ | environment
    ).stdout


def first_hit(path: Path, photo: Path) -> None:
    imports = "import numpy, PIL.Image"
    ours, theirs = race(range(5), lambda _: python(_QUERY, path, photo), lambda _: python(imports))
    report(f"new process to the first hit from {path.stem}", ours, imports, theirs)


def memory(path: Path, photos: Sequence[Path]) -> None:
    if sys.platform == "linux":
        kilobytes = int(python(_QUERY + _MEMORY, path, *photos))
        print(
            f"private memory after {len(photos)} queries of {path.stem}: {kilobytes / 1e3:.0f} MB", flush=True
        )


def first_compile(path: Path, photo: Path, scratch: Path) -> None:
    taken = seconds(lambda: python(_QUERY, path, photo, NUMBA_CACHE_DIR=str(scratch / "kernels")))
    print(f"first query ever, with compilation: {taken:.1f} s", flush=True)
