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
from attnindex.store import FORMAT_VERSION
from tests.support import released
from tests.support.paths import DATA

PHOTOS = ("astronaut", "chelsea", "coffee", "rocket")  # All in the public domain, or CC0.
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


def main() -> None:
    def path(name: str) -> Path:
        return DATA / f"format-{FORMAT_VERSION}-{name}.attn"

    for preset in "default", "mobile":
        if not path(preset).with_suffix(".json").exists():
            make_photos(path(preset), preset)
    if not path("scenes").exists():
        make_scenes(path("scenes"))  # More images than are verified, so that the postings decide.


if __name__ == "__main__":
    main()
