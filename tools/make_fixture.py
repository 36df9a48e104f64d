"""Make the small index that the tests open, to notice a change of the file format or of the descriptors.

    python tools/make_fixture.py

Run it only for a new format version. A new revision of the default preset needs no new file: the tests
rebuild a copy from its previews.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

from skimage import data

from attnindex import Index
from attnindex.store import FORMAT_VERSION

PHOTOS = ("astronaut", "chelsea", "coffee", "rocket")  # All in the public domain, or CC0.
TARGET = Path(__file__).parents[1] / "tests" / "data" / f"format-{FORMAT_VERSION}.attn"


def main():
    TARGET.parent.mkdir(exist_ok=True)
    with TemporaryDirectory() as folder, Index.open(Path(folder, "fixture.attn")) as index:
        for number, name in enumerate(PHOTOS):
            index.add(getattr(data, name)(), key=name, metadata={"number": number, "tags": [name, "é"]})
        index.backup(TARGET, overwrite=True)


if __name__ == "__main__":
    main()
