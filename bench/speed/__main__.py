"""Run the speed benchmarks. Nothing else should be running."""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from bench.speed import adding, catalogues, copies, searching, starting, vector_indexes
from bench.speed.collection import DESCRIBED, collection
from bench.speed.variations import held_out, load_photos, typical_jpegs
from tools.datasets.labelled import Labelled, spaced

PARTS = (
    *("add", "workers", "stalls", "size", "query", "search", "agreement", "filler"),
    *("identify", "catalogues", "duplicates", "start", "stages", "vectors"),
)


class Run:
    """A method for each of `PARTS`. Collections and queries are made when a part first needs them."""

    def __init__(self, asked: argparse.Namespace, scratch: Path) -> None:
        self.asked, self.scratch, self.photos = asked, scratch, load_photos(asked.data)
        self.files = typical_jpegs(asked.data, 600)

    def collection(self, size: int) -> Path:
        return collection(self.asked.work, self.photos, size)

    @cached_property
    def large(self) -> Path:
        return self.collection(self.asked.size)

    @cached_property
    def kinds(self) -> dict[str, list[searching.Asked]]:
        return searching.queries(self.photos, held_out(self.asked.data), self.asked.queries)

    @property
    def whole_photos(self) -> list[searching.Asked]:
        return [
            query for kind, asked in self.kinds.items() if kind not in ("box", "scene") for query in asked
        ]

    def add(self) -> None:
        adding.against_phash(self.scratch, self.files)
        adding.against_sift(spaced(self.files, 100))
        adding.by_size(self.collection(self.asked.size // 100), self.large, spaced(self.files, 300))

    def workers(self) -> None:
        adding.workers(self.scratch, spaced(self.files, 300))

    def stalls(self) -> None:
        adding.stalls(self.scratch, self.large, spaced(self.files, 100))

    def size(self) -> None:
        adding.file_size(self.scratch, self.files)

    def query(self) -> None:
        for folder in self.asked.recognise:
            searching.against_phash(folder, self.asked.among)

    def search(self) -> None:
        for size in self.asked.size // 10, self.asked.size, *self.asked.larger:
            searching.against_flat(self.collection(size), self.whole_photos)

    def agreement(self) -> None:
        searching.agreement(
            self.large, {kind: asked[: self.asked.exact] for kind, asked in self.kinds.items()}
        )

    def filler(self) -> None:
        """Search the collection that is nine tenths perturbed copies, as the larger ones are."""
        size = self.asked.size
        searching.against_flat(collection(self.asked.work, self.photos, size, size // 10), self.whole_photos)

    def identify(self) -> None:
        if sets := [Labelled.read(folder) for folder in self.asked.recognise]:
            from bench.speed import embeddings  # This needs ONNX Runtime, and downloads the network.

            embeddings.among_photos(sets, self.asked.among)
            embeddings.among_variations(sets, self.large, self.photos)

    def catalogues(self) -> None:
        if self.asked.among:
            catalogues.measure(self.scratch, self.asked.among.resolve(), self.files)

    def duplicates(self) -> None:
        for size in self.asked.size // 100, self.asked.size // 10:
            copies.against_phash(self.collection(size), self.photos)

    def start(self) -> None:
        starting.first_hit(self.large, self.files[0])
        for size in self.asked.size, *self.asked.larger:
            starting.memory(self.collection(size), spaced(self.files, 20))
        starting.first_compile(self.large, self.files[0], self.scratch)

    def stages(self) -> None:
        command = [sys.executable, "-m", "pytest", "-q", str(Path(__file__).with_name("stages.py"))]
        options = (
            f"--data={self.asked.data}",
            f"--index={self.large}",
            f"--basetemp={self.scratch / 'stages'}",
        )
        shown = "--benchmark-columns=median,iqr", "--benchmark-time-unit=ms"
        subprocess.run([*command, *options, *shown], check=True)

    def vectors(self) -> None:
        vector_indexes.measure(self.large, self.scratch, spaced(self.whole_photos, 40))


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.speed", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder of photos, or of labelled folders")
    parser.add_argument("--work", type=Path, default=Path("build/bench"), help="where collections are kept")
    parser.add_argument("--size", type=int, default=DESCRIBED, help="of the collection")
    parser.add_argument("--larger", type=int, nargs="+", default=[], help="more sizes, for search and memory")
    parser.add_argument(
        "--recognise", type=Path, nargs="+", default=[], help="labelled folders, for whole queries"
    )
    parser.add_argument("--among", type=Path, help="their distractors")
    parser.add_argument("--queries", type=int, default=40, help="of each kind")
    parser.add_argument("--exact", type=int, default=2, help="how many of each kind are also asked exactly")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    asked = parser.parse_args(arguments)
    if not (asked.data.is_dir() and load_photos(asked.data)):
        parser.error(f"{asked.data} holds no photos")
    if asked.recognise and not asked.among:
        parser.error("--recognise needs --among")
    asked.work.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=asked.work) as scratch:
        run = Run(asked, Path(scratch))
        for part in asked.only:
            getattr(run, part)()


if __name__ == "__main__":
    main()
