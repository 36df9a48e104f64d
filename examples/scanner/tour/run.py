"""Take Firefox or WebKitGTK on the tour of tour.js, and print what it saw as JSON.

python run.py firefox|webkit FOLDER

FOLDER holds the site in shop/, and the photos that the tour names. No WebDriver is needed. Run it in a
network namespace of its own, so that the browser reaches nothing but this server.
"""

import os
import queue
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

MAX_SECONDS = 600
HERE = Path(__file__).resolve().parent
FIREFOX_PREFERENCES = """
user_pref("media.navigator.streams.fake", true);
user_pref("media.navigator.permission.disabled", true);
user_pref("network.manage-offline-status", false);
user_pref("browser.aboutwelcome.enabled", false);
user_pref("browser.preonboarding.enabled", false);
user_pref("datareporting.policy.dataSubmissionEnabled", false);
"""


class Host(ThreadingHTTPServer):
    """Serves the folder. The tour can cut the site off, and ends by posting its report."""

    def __init__(self, folder: Path) -> None:
        super().__init__(("127.0.0.1", 0), partial(Handler, directory=folder))
        self.is_cut, self.reports = False, queue.Queue[bytes]()


class Handler(SimpleHTTPRequestHandler):
    def do_GET(self) -> None:
        if not (self.server.is_cut and self.path.startswith("/shop/")):
            super().do_GET()

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/report":
            self.server.reports.put(body)
        self.server.is_cut = self.path == "/cut"
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_: object) -> None:
        pass


def command(browser: str, home: str) -> list[str | Path]:
    if browser == "firefox":
        Path(home, "user.js").write_text(FIREFOX_PREFERENCES)
        return ["firefox-esr", "--headless", "--no-remote", "--profile", home]
    programs = sorted(Path("/usr/lib").glob("*/webkit2gtk-4.*/MiniBrowser"))
    if not programs:
        sys.exit("WebKitGTK's MiniBrowser is missing: install Debian's webkit2gtk-driver")
    return ["xvfb-run", "--auto-servernum", programs[-1], "--autoplay-policy=allow"]


def main(browser: str, folder: str) -> None:
    shutil.copy(HERE / "tour.js", folder)
    Path(folder, "tour.html").write_text('<!doctype html><body><script type="module" src="tour.js"></script>')
    with Host(Path(folder)) as host, tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        threading.Thread(target=host.serve_forever, daemon=True).start()
        process = subprocess.Popen(
            [*command(browser, home), f"http://127.0.0.1:{host.server_port}/tour.html"],
            env={"PATH": os.environ["PATH"], "HOME": home, "TMPDIR": home},
            stdout=sys.stderr,
            start_new_session=True,
        )
        try:
            sys.stdout.buffer.write(host.reports.get(timeout=MAX_SECONDS))
        except queue.Empty:
            sys.exit(f"{browser} sent no report")
        finally:
            os.killpg(process.pid, signal.SIGTERM)
            process.wait()


if __name__ == "__main__":
    main(*sys.argv[1:])
