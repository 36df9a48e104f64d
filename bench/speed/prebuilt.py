"""What the edge wheel costs, against a bare Python and against numba's JIT. For Linux, after `make wheels`.

python -m bench.speed.prebuilt --data PHOTOS

The wheel is installed in a new environment. Nothing else should be running.
"""

import argparse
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


def starting(edge: Environment, index: Path, photo: Path) -> None:
    def query(environment: Environment, more: str = "") -> str:
        return environment.run("-c", _QUERY + more, index, photo).stdout

    first = 1e3 * seconds(query, edge)
    query(JIT)  # It may have to compile.
    ours, bare, jit = race(
        range(3 * ROUNDS), lambda _: query(edge), lambda _: edge.run("-c", _IMPORTS), lambda _: query(JIT)
    )
    report("first query ever", first, "any later process", ours)
    report("a new process to its first hit", ours, _IMPORTS, bare)
    report("the same with the JIT", jit, _IMPORTS, bare)
    ours, jit = (int(query(environment, _PEAK)) * 1024 / 1e6 for environment in (edge, JIT))
    report("peak memory of one query", ours, "the JIT", jit, "MB")


def against_jit(edge: Environment, method: str, index: Path, files: list[Path]) -> None:
    times: dict[Environment, list[float]] = {edge: [], JIT: []}
    for _ in range(ROUNDS):
        for environment, taken in times.items():
            if method == "add":
                index.unlink(missing_ok=True)
            taken.append(float(environment.run("-c", _REPEAT, method, index, *files).stdout))
    ours, jit = map(statistics.median, times.values())
    report(f"{method}, {index.stem} index", ours, "the JIT", jit)


def in_little_memory(edge: Environment, index: Path, files: list[Path]) -> None:
    """Add with the default number of workers, and query, as under `ulimit -v`. A failure ends the run."""
    limited = edge.under("prlimit", f"--as={ADDRESS_SPACE}")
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
        edge = native(find_wheel(args.wheels), scratch / "environment")
        print(f"installed, with dependencies and bytecode: {edge.megabytes():.0f} MB", flush=True)
        with Index.open(scratch / "small.attn") as index:
            index.add_many(stored)
        starting(edge, scratch / "small.attn", others[0])
        against_jit(edge, "add", scratch / "new.attn", others)
        against_jit(edge, "query", scratch / "small.attn", others)
        against_jit(edge, "query", large, others)
        in_little_memory(edge, Path(shutil.copy(scratch / "small.attn", scratch / "limited.attn")), others)


if __name__ == "__main__":
    main()
