"""What the prebuilt kernels cost, against a bare Python and numba's JIT. For Linux, after `make wheels`.

python -m bench.speed.prebuilt --data PHOTOS

The wheel is installed in a new environment. Nothing else should be running.
"""

import argparse
import os
import shutil
import statistics
import tempfile
from pathlib import Path

from attnindex import Index
from bench.speed.collection import DESCRIBED, collection
from bench.speed.timing import race, report, seconds
from bench.speed.variations import load_photos, typical_jpegs
from tools.wheels.environments import JIT, Environment, find_wheel, native

PHOTOS = 140  # Three quarters make the small index, and the rest are added or asked for.
ROUNDS = 5
ADDRESS_SPACE = 512 << 20

_IMPORTS = "import numpy, PIL.Image"
_QUERY = "import sys, attnindex; assert attnindex.Index.open(sys.argv[1], readonly=True).query(sys.argv[2])"
_FIRST_USE = """
import sys, attnindex
index = attnindex.Index.open(sys.argv[1])
index.add(sys.argv[2])
assert index.query(sys.argv[2])
"""
_PEAK = "; print(next(line for line in open('/proc/self/status') if 'VmHWM' in line).split()[1])"
# Prints the median processor time of a call, in milliseconds. The first calls, which load code, fall out.
_REPEAT = """
import statistics, sys, time, attnindex
method, path, *files = sys.argv[1:]
with attnindex.Index.open(path, readonly=method == "query") as index:
    times = []
    for file in files:
        start = time.process_time()
        getattr(index, method)(file)
        times.append(time.process_time() - start)
print(1e3 * statistics.median(times))
"""


def first_use(prebuilt: Environment, folder: Path, photo: Path) -> None:
    """Time the very first process after the install, which makes an index, adds a photo and finds it."""
    os.sync()  # Otherwise the commit would wait for the drive to take the whole install.
    first = 1e3 * seconds(prebuilt.run, "-c", _FIRST_USE, folder / "first.attn", photo)
    bare = statistics.median(1e3 * seconds(prebuilt.run, "-c", _IMPORTS) for _ in range(ROUNDS))
    report("first add and query ever", first, _IMPORTS, bare)


def starting(prebuilt: Environment, index: Path, photo: Path) -> None:
    def query(environment: Environment, more: str = "") -> str:
        return environment.run("-c", _QUERY + more, index, photo).stdout

    query(JIT)  # It may have to compile.
    ours, bare, jit = race(
        range(3 * ROUNDS),
        lambda _: query(prebuilt),
        lambda _: prebuilt.run("-c", _IMPORTS),
        lambda _: query(JIT),
    )
    report("a new process to its first hit", ours, _IMPORTS, bare)
    report("the same with the JIT", jit, _IMPORTS, bare)
    ours, jit = (int(query(environment, _PEAK)) * 1024 / 1e6 for environment in (prebuilt, JIT))
    report("peak memory of one query", ours, "the JIT", jit, "MB")


def against_jit(prebuilt: Environment, method: str, index: Path, files: list[Path]) -> None:
    times: dict[Environment, list[float]] = {prebuilt: [], JIT: []}
    for _ in range(ROUNDS):
        for environment, taken in times.items():
            if method == "add":
                index.unlink(missing_ok=True)
            taken.append(float(environment.run("-c", _REPEAT, method, index, *files).stdout))
    ours, jit = map(statistics.median, times.values())
    report(f"{method}, {index.stem} index", ours, "the JIT", jit)


def in_little_memory(prebuilt: Environment, index: Path, files: list[Path]) -> None:
    """Add with the default number of workers, and query, as under `ulimit -v`. A failure ends the run."""
    limited = prebuilt.under("prlimit", f"--as={ADDRESS_SPACE}")
    limited.run("-m", "attnindex", "add", index, *files)
    limited.run("-c", _QUERY, index, files[0])
    print(f"in {ADDRESS_SPACE >> 20} MB of address space: added {len(files)} photos, and answered")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.speed.prebuilt", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder of photos")
    parser.add_argument("--wheels", type=Path, default=Path("dist"))
    parser.add_argument("--work", type=Path, default=Path("build/bench"), help="as for bench.speed")
    parser.add_argument("--size", type=int, default=DESCRIBED, help="of the large, synthetic index")
    args = parser.parse_args()
    files = typical_jpegs(args.data, PHOTOS)
    stored, others = files[: -len(files) // 4], files[-len(files) // 4 :]
    args.work.mkdir(parents=True, exist_ok=True)
    large = collection(args.work, load_photos(args.data), args.size)

    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        prebuilt = native(find_wheel(args.wheels), scratch / "environment")
        print(f"installed, with dependencies and bytecode: {prebuilt.megabytes():.0f} MB", flush=True)
        first_use(prebuilt, scratch, others[0])
        with Index.open(scratch / "small.attn") as index:
            index.add_many(stored)
        starting(prebuilt, scratch / "small.attn", others[0])
        against_jit(prebuilt, "add", scratch / "new.attn", others)
        against_jit(prebuilt, "query", scratch / "small.attn", others)
        against_jit(prebuilt, "query", large, others)
        in_little_memory(
            prebuilt, Path(shutil.copy(scratch / "small.attn", scratch / "limited.attn")), others
        )


if __name__ == "__main__":
    main()
