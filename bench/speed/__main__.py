"""Run the speed benchmarks. Nothing else should be running."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from bench.speed import adding, searching, starting
from bench.speed.collection import DESCRIBED, collection
from bench.speed.variations import load_photos, typical_jpegs

PARTS = ("add", "search", "recall", "peers", "start", "stages")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.speed", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder of photos")
    parser.add_argument(
        "--work", type=Path, default=Path("build/bench"), help="where the collections are kept"
    )
    parser.add_argument("--sizes", type=int, nargs="+", default=[DESCRIBED, 1_000_000], help="smallest first")
    parser.add_argument("--queries", type=int, default=40, help="of each kind")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    args = parser.parse_args()
    photos = load_photos(args.data)
    if not photos:
        parser.error(f"{args.data} holds no photos")
    args.work.mkdir(parents=True, exist_ok=True)
    files, kinds = typical_jpegs(args.data, 600), searching.queries(photos, args.queries)
    whole = kinds["source photo"] + kinds["new variation"]
    paths = [collection(args.work, photos, size) for size in args.sizes]

    with tempfile.TemporaryDirectory(dir=args.work) as folder:
        scratch = Path(folder)
        if "add" in args.only:
            adding.against_phash(scratch, files)
            adding.workers(scratch, files)
            adding.by_size(collection(args.work, photos, 1000), paths[0], files[:200])
            adding.file_size(scratch, files)
        if "search" in args.only:
            for path in paths:
                searching.against_flat(path, whole)
        if "recall" in args.only and args.sizes[0] <= DESCRIBED:
            searching.recall(paths[0], kinds)
        if "peers" in args.only:
            searching.other_peers(paths[0], scratch, whole)
        if "start" in args.only:
            starting.first_hit(paths[0], files[0])
            starting.memory(paths[-1], files[0])
            starting.first_compile(paths[0], files[0], scratch)
        if "stages" in args.only:
            command = [sys.executable, "-m", "pytest", "-q", str(Path(__file__).with_name("stages.py"))]
            options = f"--data={args.data}", f"--index={paths[0]}", f"--basetemp={scratch / 'stages'}"
            shown = "--benchmark-columns=median,iqr", "--benchmark-time-unit=ms"
            subprocess.run([*command, *options, *shown], check=True)


if __name__ == "__main__":
    main()
