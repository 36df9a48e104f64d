"""Make the small indexes that the tests open, to notice a change of the file format or of the descriptors.

    python tools/make_fixture.py

Run it only for a new format version. It replaces no file: the old ones stand for what users have.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

from skimage import data

from attnindex import Index
from attnindex.store import FORMAT_VERSION

PHOTOS = ("astronaut", "chelsea", "coffee", "rocket")  # All in the public domain, or CC0.
FOLDER = Path(__file__).parents[1] / "tests" / "data"
PRESETS = ("default", "abir", "roi", "bof")


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    for preset in PRESETS:
        with TemporaryDirectory() as folder, Index.open(Path(folder, "new.attn"), preset=preset) as index:
            for number, name in enumerate(PHOTOS):
                index.add(getattr(data, name)(), key=name, metadata={"number": number, "tags": [name, "é"]})
            index.backup(FOLDER / f"format-{FORMAT_VERSION}-{preset}.attn")


if __name__ == "__main__":
    main()
