"""The browser page: its guards through Flask's client, and its whole flow in Chromium."""

import base64
import io
import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright
from skimage import data

from attnindex import Index
from attnindex.demo import compose_scenes
from attnindex.web import create_app

MARKUP = "<img src=x onerror=\"document.title='run'\">\udcff"
expect.set_options(timeout=120_000)  # The first search may have to compile.


def identifier(key):
    return base64.urlsafe_b64encode(key.encode()).decode()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("web")
    with Index.open(folder / "shop.attn") as index, index.transaction():
        for path, name in compose_scenes(folder):
            if path.name != "cup-on-grass.jpg":
                index.add(path, metadata={"object": name})
        for number in range(24):
            index.add(data.brick()[number * 9 :, :200], key=f"wall {number}")
        index.add(data.rocket(), key=MARKUP, metadata={"note": MARKUP})
    return folder


@pytest.fixture
def client(folder):
    with Index.open(folder / "shop.attn", readonly=True) as index:
        yield create_app(index, "shop.attn", "secret").test_client()


def test_every_address_needs_the_token_and_a_local_host(client):
    for path in "", "api/info", "static/main.js":
        with client.get(f"/secret/{path}") as response:
            assert response.status_code == 200
            assert "default-src 'self'" in response.headers["Content-Security-Policy"]
        for prefix in "/", "/wrong/", "/sécret/":
            assert client.get(prefix + path).status_code == 403
        assert client.get(f"/secret/{path}", headers={"Host": "elsewhere.test"}).status_code == 400


def test_no_file_is_served_by_path(client, folder):
    outside = identifier(str(folder / "cup-on-grass.jpg"))
    assert client.get("/secret/api/preview", query_string={"id": outside}).status_code == 404
    assert client.post("/secret/api/query", data={"options": json.dumps({"id": outside})}).status_code == 404
    assert client.get("/secret/static/../app.py").status_code == 404


@pytest.mark.parametrize("options", ["", "[]", "{}", '{"id": 3}', '{"id": "d2FsbCAx", "box": [1, 1, 0, 0]}'])
def test_bad_requests_get_a_message(client, options):
    response = client.post("/secret/api/query", data={"options": options})
    assert response.status_code == 400 and response.json["error"]


def test_groups_are_kept_until_the_index_changes(tmp_path, monkeypatch):
    with Index.open(tmp_path / "i.attn") as index:
        calls, cluster = [], index.cluster
        monkeypatch.setattr(index, "cluster", lambda n, method: calls.append(n) or cluster(n, method=method))
        client = create_app(index, "i", "t").test_client()
        for image in data.coffee(), data.chelsea():
            index.add(image)
            assert client.get("/t/api/groups?n=1").json["total"] == 1
            assert client.get("/t/api/groups/1?n=1").json["items"]
    assert calls == [1, 1]


def test_without_a_preview_only_an_unchanged_original_is_searched_with(tmp_path, folder):
    photo = Path(shutil.copy(folder / "cup-on-sky.jpg", tmp_path))
    with Index.open(tmp_path / "i.attn", previews=False) as index:
        client = create_app(index, "i", "t").test_client()
        form = {"options": json.dumps({"id": identifier(index.add(photo))})}
        assert len(client.post("/t/api/query", data=form).json["items"]) == 1
        shutil.copy(folder / "cat-on-sky.jpg", photo)
        assert "has changed" in client.post("/t/api/query", data=form).json["error"]
        upload = {"options": "{}", "file": (io.BytesIO(photo.read_bytes()), "cat.jpg")}
        assert len(client.post("/t/api/query", data=upload).json["items"]) == 1


@pytest.fixture
def page():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("no Chromium on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        errors = []
        page.on("pageerror", errors.append)
        yield page
        browser.close()
    assert not errors


@contextmanager
def browsing(path):
    command = [sys.executable, "-m", "attnindex", "browse", path, "--no-open"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()


def screenshot(page, name):
    if folder := os.environ.get("ATTNINDEX_SCREENSHOTS"):
        page.wait_for_timeout(300)
        page.screenshot(path=Path(folder) / f"{name}.png")


def search(page, action):
    """Do what starts a search; return the hits once they are shown."""
    with page.expect_response("**/api/query", timeout=120_000) as answer:
        action()
    assert answer.value.ok
    expect(page.locator("#results")).to_have_attribute("aria-busy", "false")
    return answer.value.json()["items"]


def test_the_whole_flow(page, folder):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    with browsing(folder / "shop.attn") as url:
        assert url.startswith("http://127.0.0.1:")
        page.goto(url)
        cards, hits = page.locator("#collection .card"), page.locator("#results .card")
        expect(page.locator("#summary")).to_contain_text("66 images")
        expect(cards).to_have_count(60)
        screenshot(page, "collection")
        page.get_by_role("button", name="Show more").click()
        expect(cards).to_have_count(66)
        page.fill("#filter", "ONERROR")
        expect(cards).to_have_count(1)
        expect(cards).to_contain_text("<img src=x onerror=")
        expect(cards.locator("img")).to_have_js_property("naturalWidth", 320)
        assert search(page, cards.locator(".pick").click)[0]["key"].startswith("<img")

        whole = search(page, lambda: page.set_input_files("#file", folder / "cup-on-grass.jpg"))
        expect(hits.first).to_contain_text("cup-on-")
        expect(hits.locator(".box")).to_have_count(30)
        stage = page.locator("#stage .frame").bounding_box()
        page.mouse.move(stage["x"] + 0.05 * stage["width"], stage["y"] + 0.35 * stage["height"])
        page.mouse.down()
        page.mouse.move(stage["x"] + 0.45 * stage["width"], stage["y"] + 0.9 * stage["height"], steps=3)
        boxed = search(page, page.mouse.up)
        with Index.open(folder / "shop.attn", readonly=True) as index:
            expected = index.query(folder / "cup-on-grass.jpg", box=(24, 126, 216, 324))
        assert boxed != whole and boxed[0]["score"] == pytest.approx(expected[0].score, abs=0.02)

        hits.nth(0).get_by_label("Mark wrong").click()
        hits.nth(1).get_by_label("Mark right").click()
        expect(page.locator("#marks")).to_have_text("1 marked right, 1 marked wrong.")
        screenshot(page, "results")
        assert search(page, page.locator("#again").click)[0]["id"] != boxed[0]["id"]
        expect(page.locator("#results .card.right")).to_contain_text(Path(boxed[1]["key"]).name)
        search(page, page.get_by_role("button", name="Show more").click)
        expect(hits).to_have_count(60)

        hits.first.get_by_text("Why?").click()
        expect(page.locator("#why img")).to_have_js_property("naturalWidth", 1040)
        screenshot(page, "explanation")
        page.keyboard.press("Escape")

        page.get_by_role("link", name="Groups").click()
        page.fill("#count", "7")
        page.get_by_role("button", name="Group", exact=True).click()
        expect(page.locator("#groups")).to_have_attribute("aria-busy", "false")
        expect(page.locator(".group")).to_have_count(7)
        screenshot(page, "groups")
        page.locator(".group h2 a").first.click()
        search(page, page.locator("#members .pick").first.click)
        expect(page.locator("#stage .box")).to_be_visible()
    assert page.title() == "shop.attn – attnindex"
    assert all(address.startswith((url, "blob:", "data:")) for address in requested)


def test_empty_busy_and_error_states(page, tmp_path):
    Index.open(tmp_path / "empty.attn").close()
    with browsing(tmp_path / "empty.attn") as url:
        page.goto(url)
        expect(page.locator("#collection")).to_contain_text("This index is empty")
        held = []
        page.route("**/api/groups?*", lambda route: held.append(route))
        page.get_by_role("link", name="Groups").click()
        expect(page.locator("#groups .busy")).to_be_visible()
        screenshot(page, "busy")
        held[0].continue_()
        expect(page.locator("#groups")).to_contain_text("no regions to group")

        dropped = page.evaluate_handle(
            "() => { const d = new DataTransfer(); d.items.add(new File(['text'], 'notes.jpg')); return d }"
        )
        page.dispatch_event("main", "drop", {"dataTransfer": dropped})
        expect(page.get_by_role("alert")).to_contain_text("notes.jpg: not a JPEG")
        screenshot(page, "error")
    page.get_by_role("link", name="Collection").click()
    page.fill("#filter", "cat")
    expect(page.get_by_role("alert")).to_contain_text("The server does not answer")
