"""The server: its access checks, and the security headers of every response."""

import secrets
import socket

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
        self._server = waitress.create_server(
            create_app(index, name, token),
            sockets=[listener],
            threads=THREADS,
            max_request_body_size=MAX_FILE_BYTES,
            # Past these sizes, waitress would keep a request or a response in a temporary file.
            inbuf_overflow=MAX_FILE_BYTES,
            outbuf_overflow=MAX_FILE_BYTES,
        )

    def run(self) -> None:
        """Serve until Ctrl-C."""
        self._server.run()
