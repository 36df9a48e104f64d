"""The scanner in Chromium, at a phone's width, with a video file as its camera; and in Firefox and WebKit.

It needs the wheel for Pyodide in dist/, and so is not among the package's own tests.
"""

import io
import json
import os
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager
from datetime import date
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image
from playwright.sync_api import expect, sync_playwright

from attnindex import Index
from attnindex.demo import TABLE, TILTED
from attnindex.demo.scenes import STRANGER, VIEW_SIZE, compose_prints, compose_view

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parents[1]
PHONE = {"viewport": {"width": 390, "height": 780}, "has_touch": True, "is_mobile": True}
MARKUP = "<img src=x onerror=\"document.title='run'\">"
NAMES = {"cameraman": "cameraman-print", "coins": MARKUP, "motorcycle": "Motorcycle"}
SWAY = 6  # The camera moves this many pixels to each side.

expect.set_options(timeout=120_000)


def build(index, site, wheels=CHECKOUT / "dist"):
    command = [sys.executable, HERE / "build.py", index, site, "--wheels", wheels]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds shop.attn, photos of its prints, and the camera's video, which sways over table.jpg."""
    folder = tmp_path_factory.mktemp("scanner")
    metadata = {
        "coins": {"name": MARKUP, MARKUP: MARKUP},
        "motorcycle": {"name": "Motorcycle", "since": date(2024, 5, 17), "shelf": 2},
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


class Host(ThreadingHTTPServer):
    """Serves a site from below the root, and lists the paths of the files that it has sent."""

    def __init__(self, site):
        super().__init__(("127.0.0.1", 0), partial(Handler, directory=site.parent))
        self.url, self.sent = f"http://127.0.0.1:{self.server_port}/{site.name}/", []
        threading.Thread(target=self.serve_forever).start()

    def server_close(self):
        self.shutdown()
        super().server_close()


class Handler(SimpleHTTPRequestHandler):
    def guess_type(self, path):
        """Serve only the MIME types that even the oldest host knows."""
        known = Path(path).suffix in (".html", ".js", ".css", ".svg")
        return super().guess_type(path) if known else "application/octet-stream"

    def log_request(self, code="-", size="-"):
        if code == 200:
            self.server.sent.append(self.path.removeprefix("/shop/"))


@pytest.fixture
def host(site):
    with Host(site) as host:
        yield host


@pytest.fixture(scope="module")
def visit(folder, tmp_path_factory):
    """Open a page with a new profile. No script may fail, and nothing may be sent, or come from elsewhere."""
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert program, "no Chromium on PATH"
    options = ["--disable-quic", "--deny-permission-prompts", "--use-fake-device-for-media-stream"]
    options += [f"--use-file-for-fake-video-capture={folder / 'camera.mjpeg'}"]

    @contextmanager
    def visit(host, path="", *, camera=True):
        with playwright.chromium.launch_persistent_context(
            tmp_path_factory.mktemp("profile"),
            executable_path=program,
            args=options,
            permissions=["camera"] * camera,
            **PHONE,
        ) as context:
            page, errors, requests = context.new_page(), [], []
            page.on("pageerror", lambda error: errors.append(error))
            context.on("request", lambda request: requests.append((request.method, request.url)))
            page.goto(host.url + path)
            yield page
        assert not errors
        assert all(method == "GET" and url.startswith((host.url, "blob:")) for method, url in requests)

    with sync_playwright() as playwright:
        yield visit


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
    expect(page.locator("#found b")).to_have_text(list(names.values()))
    outlines = drawn(page)
    assert set(outlines) == set(names.values())
    for print_name, name in names.items():
        assert np.array(outlines[name]) == pytest.approx(np.array(TABLE[print_name]), abs=SWAY + 8)


def test_it_follows_the_camera_takes_an_update_and_works_offline(folder, site, host, visit):
    with visit(host) as page:
        expect(page.get_by_role("progressbar")).to_be_visible()
        expect_table(page)
        expect(page.get_by_role("progressbar")).to_be_hidden()
        details = ["", f"{MARKUP}: {MARKUP}", "since: 2024-05-17 · shelf: 2"]
        expect(page.locator("#found small")).to_have_text(details)
        assert page.title() == "Scanner" and page.locator("img").count() == 1
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]
        expect(page.get_by_text("Works offline.")).to_be_visible()
        assert host.sent.count("scanner/pyodide.asm.wasm") == 1

        page.goto("about:blank")
        with Index.open(shutil.copy(folder / "shop.attn", site.parent)) as index:
            index.update(str(folder / "motorcycle-print.jpg"), {"name": "Bike"})
        assert build(site.parent / "shop.attn", site).returncode == 0
        host.sent.clear()
        page.goto(host.url)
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
    shutil.copy(folder / "table.jpg", site)
    with visit(host, "other.html") as page:
        answers = page.evaluate(
            """async () => {
                const { openScanner } = await import("./scanner/scanner.js");
                const shares = [];
                const scanner = await openScanner({ onProgress: (share) => shares.push(share) });
                const photo = await (await fetch("table.jpg")).blob();
                const refusal = (call) => call.catch((error) => error.code);
                const atOnce = [scanner.query(photo, { k: 2 }), scanner.detect(photo)];
                const [query, detect] = await Promise.all(atOnce);
                const tracks = [];
                while (tracks.length < 8) tracks.push(await scanner.track(photo, { where: { shelf: 2 } }));
                const codes = await Promise.all([
                    scanner.query(photo, { k: -1 }), scanner.detect(photo, { colour: "red" }),
                    scanner.detect(photo, { where: () => true }), scanner.query("table.jpg"),
                ].map(refusal));
                const unanswered = refusal(scanner.reset());
                scanner.close();
                codes.push(await unanswered, await refusal(scanner.query(photo)));
                return { shares, query, detect, tracks, codes };
            }"""
        )
    assert (
        answers["shares"] == sorted(answers["shares"]) and answers["shares"][0] < answers["shares"][-1] == 1
    )
    with Index.open(site / "scanner/index.attn", readonly=True) as index:
        table = np.asarray(Image.open(folder / "table.jpg"))
        for call, hits in ("query", index.query(table, 2)), ("detect", index.detect(table)):
            assert [hit["key"] for hit in answers[call]] == [hit.key for hit in hits]
            assert [hit["score"] for hit in answers[call]] == pytest.approx(
                [hit.score for hit in hits], abs=0.01
            )
    (before,), (last,) = answers["tracks"][-2:]
    assert (last["key"], last["trackId"], last["verified"]) == (
        "motorcycle-print.jpg",
        before["trackId"],
        True,
    )
    assert np.array(last["outline"]) == pytest.approx(np.array(TABLE["motorcycle"]), abs=6)
    assert answers["codes"] == ["option", "option", "option", "picture", "closed", "closed"]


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


def test_the_command_refuses_what_it_cannot_build_in_one_line(folder, tmp_path):
    Index.open(tmp_path / "empty.attn").close()
    Index.open(tmp_path / "abir.attn", preset="abir").close()
    (tmp_path / "index.html").write_text("Another site.")
    for done, message in [
        (build(tmp_path / "empty.attn", tmp_path / "new"), "holds no images"),
        (build(tmp_path / "abir.attn", tmp_path / "new"), "a browser runs default and mobile"),
        (build(CHECKOUT / "tests/data/format-1-default.attn", tmp_path / "new"), "rebuild"),
        (build(folder / "table.jpg", tmp_path / "new"), "table.jpg"),
        (build(folder / "shop.attn", tmp_path / "new", wheels=tmp_path), "make wheels"),
        (build(folder / "shop.attn", tmp_path), "another site"),
    ]:
        assert done.returncode == 1 and message in done.stderr and len(done.stderr.splitlines()) == 1
    assert not (tmp_path / "new").exists()
