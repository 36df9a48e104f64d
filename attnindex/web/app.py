"""The server: its access checks, and the security headers of every response."""

import os
import secrets
import socket
import tempfile
import threading
import webbrowser
from pathlib import Path

import waitress
from flask import Flask, Response, jsonify, request

from attnindex.images import MAX_FILE_BYTES
from attnindex.index import Index
from attnindex.web.collection import collection_routes
from attnindex.web.errors import Refusal, error_response
from attnindex.web.files import page_file
from attnindex.web.search import search_routes
from attnindex.web.tasks import TaskUnfinished

HOST = "127.0.0.1"  # Only this machine can connect.
THREADS = 8  # A browser opens six connections, so thumbnails keep loading during a slow search.
MAX_LAUNCH_SECONDS = 60  # A browser gets this long to start.

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data:; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def create_app(index: Index, name: str, token: str) -> Flask:
    """Return the application, with every route under `/<token>/`.

    The token is in the path, not in a cookie, because browsers send a cookie to every port of a host.
    """
    app = Flask(__name__, static_folder=None)
    # Checking the Host header stops DNS rebinding, in which a foreign page points its name at this machine.
    app.config.update(TRUSTED_HOSTS=[HOST, "localhost"], MAX_CONTENT_LENGTH=MAX_FILE_BYTES)
    for routes in collection_routes(index, name), search_routes(index):
        app.register_blueprint(routes, url_prefix=f"/{token}/api")
    app.add_url_rule(f"/{token}/", "home", lambda: page_file("index.html"))
    app.add_url_rule(f"/{token}/static/<name>", view_func=page_file)
    app.register_error_handler(Exception, error_response)

    @app.before_request
    def check_token() -> None:
        if not secrets.compare_digest(request.path.split("/")[1].encode(), token.encode()):
            raise Refusal("Open the full address that attnindex browse printed; each run has a new one.", 403)

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(TaskUnfinished)
    def ask_to_poll_again(unfinished: TaskUnfinished) -> tuple[Response, int]:
        return jsonify(fraction=unfinished.fraction), 202

    return app


class Browser:
    """A server on the loopback interface. `url` accepts connections as soon as the object exists."""

    def __init__(self, index: Index, name: str, *, port: int = 0) -> None:
        token = secrets.token_urlsafe(24)
        listener = socket.create_server((HOST, port))
        self.url = f"http://{HOST}:{listener.getsockname()[1]}/{token}/"
        app, self._visited = create_app(index, name, token), threading.Event()
        app.before_request(self._visited.set)  # This runs only once the token has been checked.
        self._server = waitress.create_server(
            app,
            sockets=[listener],
            threads=THREADS,
            max_request_body_size=MAX_FILE_BYTES,
            # Past these sizes, waitress would keep a request or a response in a temporary file.
            inbuf_overflow=MAX_FILE_BYTES,
            outbuf_overflow=MAX_FILE_BYTES,
        )

    def open_page(self) -> None:
        """Open the page in the user's browser, and wait until it has arrived.

        Anyone on the machine can read a command line. So the browser gets not the address, but a file that
        leads there, in a folder that only this user can read.
        """
        # A browser from a snap, as on Ubuntu, sees neither the temporary folder nor hidden ones.
        parent = Path.home() if Path("/snap").is_dir() and os.access(Path.home(), os.W_OK) else None
        private = tempfile.TemporaryDirectory(prefix="attnindex-", dir=parent, ignore_cleanup_errors=True)
        with private as folder:
            page = Path(folder, "open.html")
            page.write_text(f'<!doctype html><meta http-equiv="refresh" content="0; url={self.url}">')
            if webbrowser.open(page.as_uri()):
                self._visited.wait(MAX_LAUNCH_SECONDS)

    def run(self) -> None:
        """Serve until Ctrl-C."""
        self._server.run()
