"""A host for a site, and Chromium at a phone's width to visit it."""

import shutil
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

PHONE = {"viewport": {"width": 390, "height": 780}, "has_touch": True, "is_mobile": True}
TIMEOUT_MS = 120_000

expect.set_options(timeout=TIMEOUT_MS)


class Host(ThreadingHTTPServer):
    """Serves a site from below the root, and lists the paths of the files that it has sent."""

    def __init__(self, site):
        super().__init__(("127.0.0.1", 0), partial(Handler, directory=site.parent))
        self.url, self.sent = f"http://127.0.0.1:{self.server_port}/{site.name}/", []
        self.fallback = None  # If set, this path is served for every missing file.
        threading.Thread(target=self.serve_forever).start()

    def server_close(self):
        self.shutdown()
        super().server_close()


class Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.server.fallback and not Path(self.translate_path(self.path)).exists():
            self.path = self.server.fallback
        super().do_GET()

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
def playwright():
    with sync_playwright() as playwright:
        yield playwright


@pytest.fixture(scope="module")
def launch_options(camera_options):
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert program, "no Chromium on PATH"
    return {
        "executable_path": program,
        "args": ["--disable-quic", "--deny-permission-prompts", *camera_options],
    }


@pytest.fixture(scope="module")
def visit(new_context):
    """Open a page as a new visitor. No script may fail, and nothing may be sent, or come from elsewhere."""

    @contextmanager
    def visit(host, path="", *, camera=True, fake_clock=False):
        with new_context(permissions=["camera"] * camera, **PHONE) as context:
            context.set_default_timeout(TIMEOUT_MS)
            page, errors, requests = context.new_page(), [], []
            page.on("pageerror", lambda error: errors.append(error))
            context.on("request", lambda request: requests.append((request.method, request.url)))
            if fake_clock:
                page.clock.install()
            page.goto(host.url + path)
            yield page
        assert not errors
        assert all(
            method == "GET" and url.startswith((host.url, "blob:", "data:")) for method, url in requests
        )

    return visit
