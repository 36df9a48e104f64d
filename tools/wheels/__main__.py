"""Build the attnindex-edge wheels, and check each one's library."""

import argparse
import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from tools.wheels import pack
from tools.wheels.export import export
from tools.wheels.link import link
from tools.wheels.machine_code import object_file
from tools.wheels.targets import TARGETS
from tools.wheels.verify import faults


def build(names: list[str], output: Path, scratch: Path, jobs: int | None) -> None:
    tree = pack.unpack_source(scratch)
    exported = export(tree, scratch)
    number, manifest = pack.manifest(tree / "attnindex", exported)
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
        # Several targets share a processor, and so its code.
        levels = dict.fromkeys(pair for name in names for pair in enumerate(TARGETS[name].levels))
        objects = {processor: pool.submit(object_file, exported, processor, at) for at, processor in levels}
        for name in names:
            target, folder = TARGETS[name], scratch / name
            folder.mkdir()
            code = [objects[processor].result() for processor in target.levels]
            library = link(target, code, exported.symbols, number, folder)
            if found := faults(library, target, exported.symbols):
                pool.shutdown(cancel_futures=True)
                raise SystemExit(f"{name}: " + "; ".join(found))
            wheel = pack.write_wheel(tree, target, library, manifest, output)
            print(f"{wheel}: {len(exported.kernels)} kernels in {library.stat().st_size / 1e3:.0f} KB")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.wheels", description=__doc__)
    parser.add_argument("--target", action="append", choices=TARGETS, help="default: all")
    parser.add_argument("--output", type=Path, default=Path("dist"))
    parser.add_argument("--jobs", type=int, help="default: one a core")
    arguments = parser.parse_args()
    arguments.output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        build(
            list(dict.fromkeys(arguments.target or TARGETS)), arguments.output, Path(scratch), arguments.jobs
        )


if __name__ == "__main__":
    main()
