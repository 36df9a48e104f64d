"""Make the indexes that the tests open, to notice a change of the file format, descriptors or codes.

    python -m tools.make_fixture

Run it only for a new format version. It replaces no file: the old ones stand for what users have.
"""

import gzip
import json
from datetime import UTC, date, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from skimage import data

from attnindex import Index
from attnindex.ingest.describing import recipe_of
from attnindex.presets.table import load_describer
from attnindex.store import FORMAT_VERSION, Header, Store
from tests.support import released
from tests.support.paths import DATA

PHOTOS = ("astronaut", "chelsea", "coffee", "rocket")  # All in the public domain, or CC0.
PATCH_VERSION = 2
FIRST_ID = 2**16 - 2  # The first three photos then end a segment of every level.
FILLER_ADDS = 128  # These leave the three photos in segments of two levels.
LISTED = 20  # Hits kept for each query: enough to hold the first few after a small change of the scores.


def make_photos(target: Path, preset: str) -> None:
    """Index four photos with previews, and one object by its box."""
    with TemporaryDirectory() as folder, Index.open(Path(folder, "new.attn"), preset=preset) as index:
        for number, name in enumerate(PHOTOS):
            index.add(getattr(data, name)(), key=name, metadata={"number": number, "tags": [name, "é"]})
        when = {"day": date(1999, 7, 23), "time": datetime(1999, 7, 23, 4, 31, tzinfo=UTC)}
        index.add(data.astronaut(), key="helmet", metadata=when, box=(279, 344, 500, 511))
        hits = {hit.key: [hit.score, *hit.box] for hit in index.query(released.turned_cup())}
        index.backup(target)
    target.with_suffix(".json").write_text(json.dumps(hits) + "\n")
    if preset == "mobile":
        _without_network(target)


def _without_network(target: Path) -> None:
    """Zero the weights in place, since they are not ours to ship. The tests write them back."""
    with Index.open(target, readonly=True) as index, index._store.reading() as snapshot:
        network = snapshot.network()
    zeroed = target.read_bytes().replace(network, bytes(len(network)))
    target.with_suffix(".attn.gz").write_bytes(gzip.compress(zeroed, mtime=0))
    target.unlink()


def make_scenes(target: Path) -> None:
    """Index each demo scene but the queries, and write the queries' hits beside the index."""
    with TemporaryDirectory() as folder, Index.open(Path(folder, "new.attn"), previews=False) as index:
        scenes = released.scenes(Path(folder))
        with index.transaction():
            for name in sorted(scenes.keys() - released.QUERIES.keys()):
                picture, thing = scenes[name]
                index.add(picture, name, {"object": thing})
        hits = {
            name: {hit.key: [hit.score, *hit.box] for hit in index.query(scenes[name][0], LISTED, **asked)}
            for name, asked in released.QUERIES.items()
        }
        index.backup(target)
    target.with_suffix(".json").write_text(json.dumps(hits) + "\n")


def make_releases(first: Path, second: Path, patch: Path) -> None:
    """Export a catalogue; change a price and a picture and remove an image; export it again, and a patch."""
    with TemporaryDirectory() as folder, Index.open(Path(folder, "shop.attn"), previews=False) as shop:
        for key, name, price in ("mug", "coffee", 10), ("poster", "astronaut", 20), ("rocket", "rocket", 30):
            shop.add(getattr(data, name)(), key, {"price": price})
        shop.export(first)
        shop.update("mug", {"price": 8})
        shop.add(data.chelsea(), "poster")
        shop.remove("rocket")
        shop.export(patch, since=first)
        shop.export(second)


def make_postings(target: Path) -> None:
    """Index a few images with ids on both sides of 65,536, and stop while their segments are being merged."""
    header = Header(recipe_of(load_describer("default")), previews=False, next_id=FIRST_ID)
    with TemporaryDirectory() as folder:
        Store(path := Path(folder, "new.attn"), readonly=False, new_header=lambda: header).close()
        with Index.open(path) as index:
            for name in PHOTOS:
                index.add(getattr(data, name)(), name)
            for _ in range(FILLER_ADDS):  # Each takes an id, and so moves the merges on.
                index.add(data.camera(), "camera")
            index.backup(target)


def main() -> None:
    def path(name: str) -> Path:
        return DATA / f"format-{FORMAT_VERSION}-{name}.attn"

    for preset in "default", "mobile":
        if not path(preset).with_suffix(".json").exists():
            make_photos(path(preset), preset)
    if not path("scenes").exists():
        make_scenes(path("scenes"))  # More images than are verified, so that the votes decide.
    if not path("postings").exists():
        make_postings(path("postings"))
    if not path("export-1").exists():
        make_releases(path("export-1"), path("export-2"), DATA / f"patch-{PATCH_VERSION}.patch")


if __name__ == "__main__":
    main()
