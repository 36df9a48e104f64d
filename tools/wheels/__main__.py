"""Build wheels with compiled kernels, for any platform, and check each one's library."""

import argparse
import multiprocessing
import os
import tempfile
from concurrent.futures import Future, ProcessPoolExecutor, as_completed
from pathlib import Path

from tools.wheels import pack, project
from tools.wheels.export import export
from tools.wheels.link import link, lmdb_object
from tools.wheels.machine_code import object_file
from tools.wheels.manifest import manifest
from tools.wheels.targets import TARGETS, Processor
from tools.wheels.verify import faults

# The kernels are compiled in this many parts, side by side. Each part compiles NumPy's functions again.
_PARTS = 2
_MAX_DEFAULT_JOBS = 4  # A job takes up to half a gigabyte.


def build(names: list[str], output: Path, scratch: Path, jobs: int) -> None:
    files, tree = project.files("attnindex"), scratch / "tree"
    for name, content in files.items():  # The kernels are compiled from the very files that are packed.
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).write_bytes(content)
    # Several targets share a processor, and so its code.
    levels = {processor: level for name in names for level, processor in enumerate(TARGETS[name].levels)}
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
        parts = [pool.submit(export, tree, part=part, parts=_PARTS) for part in range(_PARTS)]
        for name in names:
            if not TARGETS[name].is_browser:
                lmdb_object(TARGETS[name])  # This is cached, and compiles while the kernels are exported.
        objects: dict[tuple[Future, Processor], Future] = {
            (part, processor): pool.submit(object_file, part.result(), processor, level)
            for part in as_completed(parts)
            for processor, level in levels.items()
        }
        kernels = {name: entry for part in parts for name, entry in part.result().kernels.items()}
        symbols = [symbol for symbol, _ in kernels.values()]
        number, manifest_source = manifest(tree / "attnindex", kernels)
        for name in names:
            target, folder = TARGETS[name], scratch / name
            folder.mkdir()
            code = [objects[part, processor].result() for processor in target.levels for part in parts]
            library = link(target, code, symbols, number, folder)
            if found := faults(library, target, symbols):
                pool.shutdown(cancel_futures=True)
                raise SystemExit(f"{name}: " + "; ".join(found))
            prebuilt = {
                "attnindex/_prebuilt/__init__.py": b'"""The library that was compiled ahead of time."""\n',
                "attnindex/_prebuilt/manifest.py": manifest_source.encode(),
                f"attnindex/_prebuilt/{library.name}": library.read_bytes(),
            }
            wheel = pack.write_wheel(target, files | prebuilt, output)
            print(f"{wheel}: {len(kernels)} kernels in {library.stat().st_size / 1e3:.0f} KB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.wheels", description=__doc__)
    parser.add_argument("--target", action="append", choices=TARGETS, help="default: all")
    parser.add_argument("--output", type=Path, default=Path("dist"))
    parser.add_argument(
        "--jobs",
        type=int,
        default=min(os.cpu_count() or 1, _MAX_DEFAULT_JOBS),
        help=f"default: one a core, up to {_MAX_DEFAULT_JOBS}",
    )
    arguments = parser.parse_args()
    arguments.output.mkdir(parents=True, exist_ok=True)
    names = list(dict.fromkeys(arguments.target or TARGETS))
    with tempfile.TemporaryDirectory() as scratch:
        build(names, arguments.output, Path(scratch), arguments.jobs)


if __name__ == "__main__":
    main()
