"""What `tools.check_wheels` does with each build. It runs in that build's environment, by its path.

python scenario.py add FOLDER INDEX        # index FOLDER/stored
python scenario.py ask FOLDER INDEX...     # print, as JSON, each index's answers to FOLDER/queries
python scenario.py arrays FOLDER INDEX...  # the same for FOLDER/arrays.npz, with no Pillow
python scenario.py turn NAME INDEX         # take one turn at writing an index that other builds write too
"""

import json
import sys
from pathlib import Path, PureWindowsPath

import numpy as np


def add(folder: Path, path: str) -> None:
    from attnindex import Index

    with Index.open(path) as index:
        report = index.sync(folder / "stored")
        assert not report.failed, report.failed
        assert index.check() == []


def turn(name: str, path: str) -> None:
    """Add two images under `name`, and remove one that the build before added."""
    from attnindex import Index

    with Index.open(path) as index:
        spare = index.keys(where={"spare": True})
        for seed in (0, 1):
            pixels = np.random.default_rng([seed, len(index)]).integers(0, 256, (48, 64, 3), np.uint8)
            index.add(pixels, f"{name} {seed}", {"spare": bool(seed), "note": f"<{name} {seed}>"})
        for key in spare:
            index.remove(key)
            assert f"<{key}>".encode() not in Path(path).read_bytes()
        assert index.check() == []
        print(json.dumps(index.keys()))


def name_of(key: str) -> str:
    """Return a key's file name. The index may come from Windows, whose paths take either kind of slash."""
    return PureWindowsPath(key).name


def listed(hits: list) -> list:
    return [([name_of(hit.key), hit.verified], hit.score) for hit in hits]


def answers(folder: Path, path: str) -> dict[str, list]:
    """Return, for each question, a list of pairs: what must be equal everywhere, and a score."""
    from PIL import Image

    from attnindex import Index

    with Index.open(path, readonly=True) as index:
        queries = sorted((folder / "queries").iterdir())
        found = {query.name: listed(index.query(query, k=5)) for query in queries}
        frame = np.asarray(Image.open(folder / "scene.png"))
        found["box"] = listed(index.query(frame, k=5, box=(0, 0, 300, 300)))
        found["detect"] = listed(index.detect(frame))
        found["similar"] = listed(index.similar(min(index.keys()), k=5))
        found["duplicates"] = [([name_of(key) for key in group], 0) for group in index.duplicates()]
    return found


def answers_to_arrays(folder: Path, path: str) -> dict[str, list]:
    """As `answers`, for all that a browser does."""
    from attnindex import Index

    queries = dict(np.load(folder / "arrays.npz"))
    scene = queries.pop("scene")
    with Index.open(path, readonly=True) as index:
        found = {name: listed(index.query(pixels, k=5)) for name, pixels in queries.items()}
        first, second = index.keys(limit=2)
        for option in (
            {"box": (0, 0, 300, 300)},
            {"where": {"spare": True}},
            {"group_by": "shelf"},
            {"relevant": [first], "irrelevant": [second]},
        ):
            found[str(option)] = listed(index.query(scene, k=5, **option))
        found["detect"] = listed(index.detect(scene))
        found["similar"] = listed(index.similar(first, k=5))
        tracker = index.tracker()
        for step in range(10):
            found[f"frame {step}"] = [
                ([name_of(track.key), track.track_id], value / len(scene))
                for track in tracker.update(np.roll(scene, (step, 2 * step), (0, 1)))
                for value in np.ravel(track.query_outline).tolist()
            ]
        found["check"] = [(problem, 0) for problem in index.check()]
    return found


if __name__ == "__main__":
    task, folder, *paths = sys.argv[1:]
    if task == "add":
        add(Path(folder), *paths)
    elif task == "turn":
        turn(folder, *paths)
    else:
        ask = {"ask": answers, "arrays": answers_to_arrays}[task]
        print(json.dumps([ask(Path(folder), path) for path in paths]))
