"""The scanner in Chromium, at a phone's width, with a video file as its camera; and in Firefox and WebKit.

It needs the wheel for Pyodide in dist/, and so is not among the package's own tests.
"""

import io
import json
import math
import os
import shutil
import subprocess
import sys
from datetime import date
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image
from playwright.sync_api import expect

from attnindex import Index
from attnindex.demo import TABLE, TILTED
from attnindex.demo.scenes import STRANGER, VIEW_SIZE, compose_prints, compose_view

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parents[1]
MARKUP = "<img src=x onerror=\"document.title='run'\">"
NAMES = {"cameraman": "cameraman-print", "coins": MARKUP, "motorcycle": "Motorcycle"}
SWAY = 6  # The camera moves this many pixels to each side.
VITE = "vite@6.4.1"  # The last major version that runs on Node.js 18.
LONG_NUMBER = 2**63 - 25


def build(index, site):
    command = [sys.executable, HERE / "build.py", index, site, "--wheels", CHECKOUT / "dist"]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds shop.attn, photos of its prints, and the camera's video, which sways over table.jpg."""
    folder = tmp_path_factory.mktemp("scanner")
    metadata = {
        "coins": {"name": MARKUP, MARKUP: MARKUP},
        "motorcycle": {
            "name": "Motorcycle",
            "since": date(2024, 5, 17),
            "shelf": 2,
            "id": LONG_NUMBER,
            "price": math.nan,
        },
    }
    with Index.open(folder / "shop.attn") as index:
        for path, name in compose_prints(folder):
            index.add(path, metadata=metadata.get(name))
    compose_view(folder / "stranger.jpg", {STRANGER: TILTED})
    # The photo is stored as a phone stores it: large, and on its side.
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
    tilted = Image.open(compose_view(folder / "tilted.jpg", {"motorcycle": TILTED}))
    tilted.resize((2400, 1800)).rotate(90, expand=True).save(folder / "tilted.jpg", exif=exif)
    table, video = np.asarray(Image.open(compose_view(folder / "table.jpg", TABLE))), io.BytesIO()
    for shift in np.rint(SWAY * np.sin(np.linspace(0, 2 * np.pi, 30))):
        Image.fromarray(np.roll(table, int(shift), axis=1)).save(video, "JPEG", quality=90)
    (folder / "camera.mjpeg").write_bytes(video.getvalue())
    return folder


@pytest.fixture(scope="module")
def built(folder):
    done = build(folder / "shop.attn", folder / "site")
    assert done.returncode == 0, done.stderr
    return folder / "site"


@pytest.fixture
def site(built, tmp_path):
    return shutil.copytree(built, tmp_path / "shop")


@pytest.fixture(scope="module")
def camera_options(folder):
    return [
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-video-capture={folder / 'camera.mjpeg'}",
    ]


@pytest.fixture(scope="module")
def new_context(playwright, launch_options, tmp_path_factory):
    """Each visitor gets a profile on disk, since a cache in memory would not keep the largest files."""
    launch = partial(playwright.chromium.launch_persistent_context, **launch_options)
    return lambda **options: launch(tmp_path_factory.mktemp("profile"), **options)


def drawn(page):
    """Return each label's outline as it lies on the screen, in pixels of the composed picture."""
    return page.evaluate(
        """([width, height]) => {
            const box = document.querySelector("#view > :not([hidden])").getBoundingClientRect();
            const labels = document.querySelectorAll("#labels span");
            return Object.fromEntries([...document.querySelectorAll("polygon")].map((polygon, at) => [
                labels[at].textContent,
                [...polygon.points].map((point) => {
                    const { x, y } = point.matrixTransform(polygon.getScreenCTM());
                    return [(x - box.x) * width / box.width, (y - box.y) * height / box.height];
                }),
            ]));
        }""",
        VIEW_SIZE,
    )


def expect_table(page, names=NAMES):
    expect(page.locator("polygon.sure")).to_have_count(len(names))
    outlines = drawn(page)
    assert sorted(page.locator("#found .sure b").all_inner_texts()) == sorted(names.values())
    assert set(outlines) == set(names.values())
    for print_name, name in names.items():
        assert np.array(outlines[name]) == pytest.approx(np.array(TABLE[print_name]), abs=SWAY + 8)


def test_it_follows_the_camera_takes_an_update_and_works_offline(folder, site, host, visit):
    with visit(host) as page:
        expect(page.get_by_role("progressbar")).to_be_visible()
        expect_table(page)
        expect(page.get_by_role("progressbar")).to_be_hidden()
        values = [MARKUP, "2024-05-17", "2", str(LONG_NUMBER)]
        assert sorted(page.locator("#found dd").all_inner_texts()) == sorted(values)
        assert page.title() == "Scanner" and page.locator("img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]
        expect(page.get_by_text("Works offline.")).to_be_visible()
        assert host.sent.count("scanner/pyodide.asm.wasm") == 1

        page.goto("about:blank")
        with Index.open(shutil.copy(folder / "shop.attn", site.parent)) as index:
            index.update(str(folder / "motorcycle-print.jpg"), {"name": "Bike"})
        assert build(site.parent / "shop.attn", site).returncode == 0
        host.sent.clear()
        page.goto(host.url)
        expect_table(page)
        page.get_by_role("button", name="Load the new version").tap()
        expect(page.get_by_text("Bike").first).to_be_visible()
        expect_table(page, renamed := NAMES | {"motorcycle": "Bike"})
        assert set(host.sent) - {"scanner/sizes.json"} == {"service-worker.js", "scanner/index.attn"}

        page.goto("about:blank")
        host.server_close()
        page.context.set_offline(True)
        page.goto(host.url + "?from=a-link")
        expect_table(page, renamed)
        kept = page.evaluate(
            "async () => (await (await caches.open((await caches.keys())[0])).keys()).length"
        )
        assert kept == sum(path.is_file() for path in site.rglob("*")) - 1  # All but the service worker.


def test_without_the_camera_it_says_so_and_takes_photos(folder, host, visit):
    with visit(host, camera=False) as page:
        expect(page.get_by_role("alert")).to_contain_text("The camera was refused.")
        with page.expect_file_chooser() as chooser:  # The scanner is still loading.
            page.get_by_role("button", name="Choose a photo").tap()
        chooser.value.set_files(folder / "tilted.jpg")
        expect(page.locator("#found b")).to_have_text(["Motorcycle"])
        assert np.array(drawn(page)["Motorcycle"]) == pytest.approx(np.array(TILTED), abs=8)

        page.set_input_files("#file", folder / "shop.attn")
        expect(page.get_by_role("alert")).to_have_text("This picture cannot be read.")
        page.set_input_files("#file", folder / "stranger.jpg")
        expect(page.get_by_role("status")).to_contain_text("Nothing from the catalogue")
        expect(page.locator("polygon")).to_have_count(0)

        page.context.grant_permissions(["camera"])
        page.get_by_role("button", name="Use the camera").tap()
        expect_table(page)
        expect(page.get_by_role("alert")).to_be_hidden()


def test_a_missing_file_and_a_damaged_index_get_plain_messages(site, host, visit):
    index = site / "scanner/index.attn"
    content = index.read_bytes()
    index.unlink()
    with visit(host) as page:
        expect(page.get_by_role("alert")).to_contain_text("could not be downloaded")
        index.write_bytes(content[: len(content) // 2])
        page.get_by_role("button", name="Try again").tap()
        expect(page.get_by_role("alert")).to_have_text("The catalogue is damaged, and cannot be searched.")
        expect(page.get_by_role("progressbar")).to_be_hidden()
        assert page.evaluate("document.querySelector('video').srcObject") is None


def test_another_app_can_use_the_calls(folder, site, host, visit):
    (site / "other.html").write_text("<!doctype html><link rel=icon href=icon.svg><title>Another app</title>")
    for name in "table.jpg", "tilted.jpg":
        shutil.copy(folder / name, site)
    with visit(host, "other.html") as page:
        answers = page.evaluate(
            """async () => {
                const { openScanner } = await import("./scanner/scanner.js");
                const shares = [];
                const scanner = await openScanner({ onProgress: (share) => shares.push(share) });
                const photo = await (await fetch("table.jpg")).blob();
                const refusal = (call) => call.catch((error) => error.code);
                const atOnce = [scanner.query(photo, { k: 2 }), scanner.detect(photo)];
                const large = await (await fetch("tilted.jpg")).blob();
                const identify = await scanner.identify(large, { group_by: "shelf" });
                const unknown = await scanner.identify(large, { where: { shelf: 9 } });
                const [query, detect] = await Promise.all(atOnce);
                const tracks = [];
                const options = { where: { shelf: 2 }, group_by: "shelf" };
                while (tracks.length < 8) tracks.push(await scanner.track(photo, options));
                const codes = await Promise.all([
                    scanner.query(photo, { k: -1 }), scanner.detect(photo, { colour: "red" }),
                    scanner.detect(photo, { where: () => true }), scanner.track(photo, { group_by: [] }),
                    scanner.identify(photo, { where: { id: 1n } }), scanner.query("table.jpg"),
                ].map(refusal));
                const unanswered = refusal(scanner.reset());
                scanner.close();
                codes.push(await unanswered, await refusal(scanner.query(photo)));
                return { shares, identify, unknown, query, detect, tracks, codes };
            }"""
        )
    shares = answers["shares"]
    assert shares == sorted(shares) and shares[0] < shares[-1] == 1
    with Index.open(site / "scanner/index.attn", readonly=True) as index:
        table = np.asarray(Image.open(folder / "table.jpg"))
        for call, hits in ("query", index.query(table, 2)), ("detect", index.detect(table)):
            assert [hit["key"] for hit in answers[call]] == [hit.key for hit in hits]
            assert [hit["score"] for hit in answers[call]] == pytest.approx(
                [hit.score for hit in hits], abs=0.01
            )
    (before,), (last,) = answers["tracks"][-2:]
    assert last["key"] == "motorcycle-print.jpg" and last["trackId"] == before["trackId"] and last["verified"]
    assert np.array(last["outline"]) == pytest.approx(np.array(TABLE["motorcycle"]), abs=6)
    assert answers["codes"] == ["option"] * 5 + ["picture", "closed", "closed"]

    answer, hit = answers["identify"], answers["identify"]["hit"]
    assert answer["status"] == "sure" and answer["candidates"][0] == hit
    assert answer["chances"][0] == answer["confidence"]
    assert (hit["metadata"]["id"], hit["metadata"]["price"]) == (str(LONG_NUMBER), None)
    # The photo was reduced for the search, and the homography still leads to its own upright pixels.
    width, height = hit["size"]
    stored = np.array([(0, 0, 1), (width, 0, 1), (width, height, 1), (0, height, 1)])
    corners = stored @ np.transpose(hit["homography"])
    assert corners[:, :2] / corners[:, 2:] == pytest.approx(3 * np.array(TILTED), abs=24)
    assert answers["unknown"] == {
        "status": "unknown",
        "hit": None,
        "confidence": 0,
        "candidates": [],
        "chances": [],
    }


def test_an_app_that_vite_bundles_can_use_the_calls(folder, site, host, visit, tmp_path):
    app = tmp_path / "app"
    shutil.copytree(site / "scanner", app / "scanner")
    shutil.copy(folder / "tilted.jpg", app)
    (app / "index.html").write_text(
        '<!doctype html><link rel=icon href="data:,"><script type=module src=main.js></script>'
    )
    (app / "main.js").write_text(
        """import { openScanner } from "./scanner/scanner.js";
        import address from "./tilted.jpg";
        openScanner()
            .then(async (scanner) => (await scanner.identify(await (await fetch(address)).blob())).hit.key)
            .catch((error) => `${error} ${error.cause}`)
            .then((text) => (document.body.textContent = text));"""
    )
    subprocess.run(
        ["npm", "install", "--no-audit", "--no-fund", "--ignore-scripts", f"--prefix={app}", VITE], check=True
    )
    vite = ["node", "node_modules/vite/bin/vite.js", "build", "--base=./", f"--outDir={site / 'app'}"]
    subprocess.run(vite, cwd=app, check=True)
    shutil.rmtree(site / "scanner")
    with visit(host, "app/") as page:
        expect(page.locator("body")).not_to_be_empty()
        assert page.inner_text("body") == "motorcycle-print.jpg"


@pytest.mark.parametrize("browser", ["firefox", "webkit"])
def test_other_engines_take_photos_follow_a_camera_work_offline_and_give_the_native_hits(
    folder, site, browser
):
    def assert_shows(shown, outlines):
        assert not shown["problem"] and set(shown["outlines"]) == {NAMES[name] for name in outlines}
        for name, corners in outlines.items():
            assert np.multiply(shown["outlines"][NAMES[name]], VIEW_SIZE) == pytest.approx(
                np.array(corners), abs=8
            )

    for name in "table.jpg", "tilted.jpg", "stranger.jpg", "shop.attn":
        shutil.copy(folder / name, site.parent)
    Image.open(folder / "table.jpg").save(site.parent / "table.png")  # Every decoder gives the same pixels.
    alone = ["unshare", "--net", *["--map-root-user"] * (os.geteuid() != 0)]
    alone += ["sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    command = [*alone, sys.executable, HERE / "tour/run.py", browser, site.parent]
    report = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    assert "error" not in report, report["error"]

    table, tilted, no_picture, stranger, table_again = report["photos"]
    for shown in table, table_again, report["camera"]:
        assert_shows(shown, {name: TABLE[name] for name in NAMES})
    for shown in tilted, report["offline"]:
        assert_shows(shown, {"motorcycle": TILTED})
    assert_shows(stranger, {})
    assert no_picture["problem"] == "This picture cannot be read."
    with Index.open(site / "scanner/index.attn", readonly=True) as index:
        pixels = np.asarray(Image.open(folder / "table.jpg"))
        for call, hits in ("query", index.query(pixels, 2)), ("detect", index.detect(pixels)):
            given = [(hit["key"], hit["verified"], hit["score"]) for hit in report[call]]
            assert given == [(hit.key, hit.verified, pytest.approx(hit.score, abs=0.001)) for hit in hits]


def test_the_site_is_small_and_tells_nothing_of_this_machine(folder, built):
    files = {path.name: path.read_bytes() for path in built.rglob("*") if path.is_file()}
    assert sum(map(len, files.values())) - len(files["index.attn"]) < 25e6  # Even with no compression.
    assert not [name for name, content in files.items() if str(folder).encode() in content]
    assert all(len(files[name]) == size for name, size in json.loads(files["sizes.json"]).items())
