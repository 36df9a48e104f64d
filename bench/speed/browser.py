"""What the scanner costs in Chromium, against this Python on the same pixels. For Linux, after `make wheels`.

python -m bench.speed.browser --data SET

The set has images/ to store and queries/images/ to ask with. Both sides take turns, and are measured in
processor time. The browser's is that of the worker's thread, with its messages and its copies of the picture.
"""

import argparse
import gzip
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps
from playwright.sync_api import Browser, sync_playwright

from attnindex import Index
from bench.speed.timing import report, seconds

BUILD = Path(__file__).parents[2] / "examples/scanner/build.py"
QUERIES, FRAMES, SIDE = 12, 20, 640
ROUNDS = 3  # The fastest counts: the first also waits for the browser to optimise the code.

_OPEN = """async () => {
    window.scanner = await (await import("./scanner/scanner.js")).openScanner();
}"""
# Makes one call, on a photo that is moved by some pixels as `moved` does it.
_CALL = """async ([call, name, shift]) => {
    const whole = await createImageBitmap(await (await fetch(name)).blob());
    const picture = await createImageBitmap(whole, -shift, 0, whole.width, whole.height);
    return (await scanner[call](picture)).map((hit) => hit.key);
}"""


class Lap(NamedTuple):
    """The milliseconds of one call on each side, and the keys that the browser found."""

    browser: float
    native: float
    keys: list[str]


class _Handler(SimpleHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        pass


def moved(photo: Path, shift: int) -> np.ndarray:
    pixels = np.asarray(Image.open(photo))
    return np.pad(pixels, ((0, 0), (shift, 0), (0, 0)), constant_values=255)[:, : pixels.shape[1]].copy()


class Race:
    """A page with an open scanner, and the same index in this process."""

    def __init__(self, browser: Browser, url: str, index: Index) -> None:
        self.page, self.index = browser.new_page(), index
        self.page.goto(url)
        self.page.evaluate(_OPEN)
        processes = browser.new_browser_cdp_session().send("SystemInfo.getProcessInfo")["processInfo"]
        threads = [thread for each in processes for thread in Path(f"/proc/{each['id']}/task").glob("*")]
        (self._worker,) = [each for each in threads if (each / "comm").read_text().startswith("Dedicated")]

    def lap(self, call: str, native: Callable[[np.ndarray], object], photo: Path, shift: int = 0) -> Lap:
        start = self._worker_time()
        keys = self.page.evaluate(_CALL, [call, photo.name, shift])
        taken = self._worker_time() - start
        return Lap(taken, 1e3 * seconds(native, moved(photo, shift), clock=time.process_time), keys)

    def clip(self, photo: Path) -> list[Lap]:
        """Follow a photo that slides sideways, beside a native query of each frame."""
        self.page.evaluate("scanner.reset()")
        return [self.lap("track", self.index.query, photo, 2 * frame) for frame in range(FRAMES)]

    def _worker_time(self) -> float:
        return int((self._worker / "schedstat").read_text().split()[0]) / 1e6


def fastest(rounds: list[list[Lap]]) -> np.ndarray:
    """Return the browser's times and the native ones, each at its best round."""
    return np.min([[(lap.browser, lap.native) for lap in laps] for laps in rounds], axis=0).T


def measure(race: Race, photos: list[Path]) -> None:
    for call, some in ("query", photos), ("detect", photos[: QUERIES // 3]):
        native = getattr(race.index, call)
        rounds = [[race.lap(call, native, photo) for photo in some] for _ in range(ROUNDS)]
        ours, theirs = np.median(fastest(rounds), axis=1)
        report(call, ours, "natively", theirs)
        expected = [[hit.key for hit in native(moved(photo, 0))] for photo in some]
        same = sum(lap.keys == keys for lap, keys in zip(rounds[0], expected, strict=True))
        print(f"the same keys in the same order: {same} of {len(some)}")
    some = photos[: QUERIES // 3]
    rounds = [[lap for photo in some for lap in race.clip(photo)] for _ in range(ROUNDS)]
    followed = [bool(lap.keys) for lap in rounds[0]]
    ours, theirs = fastest(rounds)[:, followed]
    print(f"frames with a track: {sum(followed)} of {len(followed)}")
    report("such a frame", np.median(ours), "a native query", np.median(theirs))
    report("its 95th percentile", np.percentile(ours, 95), "a native query", np.median(theirs))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.speed.browser", description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--preset", default="default", choices=["default", "mobile"])
    parser.add_argument("--wheels", type=Path, default=Path("dist"))
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        site, path = Path(name, "site"), Path(name, "all.attn")
        with Index.open(path, preset=args.preset) as index:
            index.sync(args.data / "images")
        command = [sys.executable, BUILD, path, site, "--wheels", args.wheels]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        files = [each.read_bytes() for each in site.rglob("*") if each.is_file() and each.suffix != ".attn"]
        plain, small = (sum(map(len, each)) / 1e6 for each in (files, map(gzip.compress, files)))
        print(f"the site without its index: {plain:.1f} MB, or {small:.1f} MB with gzip")

        photos = [site / f"{number}.png" for number in range(QUERIES)]
        for photo, query in zip(photos, sorted((args.data / "queries/images").iterdir()), strict=False):
            picture = ImageOps.contain(Image.open(query).convert("RGB"), (SIDE, SIDE))
            picture.save(photo, icc_profile=None)  # Both sides then see the same pixels.
        (site / "index.html").write_text("<!doctype html><title>No camera</title>")
        with (
            ThreadingHTTPServer(("127.0.0.1", 0), partial(_Handler, directory=site)) as server,
            sync_playwright() as playwright,
            Index.open(site / "scanner/index.attn", readonly=True) as index,
        ):
            threading.Thread(target=server.serve_forever, daemon=True).start()
            print(f"its index: {len(index)} images in {index.info()['bytes'] / 1e6:.1f} MB")
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            race = Race(browser, f"http://127.0.0.1:{server.server_port}/", index)
            measure(race, [photo for photo in photos if photo.exists()])
            server.shutdown()


if __name__ == "__main__":
    main()
