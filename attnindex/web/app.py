"""The server: who may ask, what every answer carries, and how errors are told."""

import logging
import secrets
import socket

import waitress
from flask import Flask, Response, abort, jsonify, request
from werkzeug.exceptions import HTTPException

from attnindex.display.text import printable
from attnindex.errors import Error, ImageError
from attnindex.images import MAX_FILE_BYTES
from attnindex.index import Index
from attnindex.web.api import create_api

HOST = "127.0.0.1"
MAX_REQUEST_BYTES = MAX_FILE_BYTES + 2**20  # An image, and the options that come with it.
THREADS = 8  # A browser opens six connections, so thumbnails keep loading while groups are computed.

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' blob: data:; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def create_app(index: Index, name: str, token: str) -> Flask:
    """Return the application, all of it under `/<token>/`.

    The token is in the path, not in a cookie, because browsers send a cookie to every port of a host.
    """
    app = Flask(__name__, static_url_path=f"/{token}/static")
    # Another Host means that a foreign page has pointed its own name at this machine.
    app.config.update(TRUSTED_HOSTS=[HOST, "localhost"], MAX_CONTENT_LENGTH=MAX_REQUEST_BYTES)
    app.register_blueprint(create_api(index, name), url_prefix=f"/{token}/api")

    @app.before_request
    def check_token() -> None:
        if not secrets.compare_digest(request.path.split("/")[1].encode(), token.encode()):
            abort(403, "Open the full address that `attnindex browse` printed; it changes with every run.")

    @app.get(f"/{token}/")
    def home() -> Response:
        return app.send_static_file("index.html")

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    def report(error: Exception) -> tuple[Response, int]:
        if isinstance(error, HTTPException):
            message, status = str(error.description), error.code or 500
        elif isinstance(error, KeyError):
            message, status = f"The index no longer holds {error.args[0]}", 404
        else:
            message, status = (
                str(error),
                400 if isinstance(error, ImageError | ValueError | TypeError) else 500,
            )
        return jsonify(error=printable(message)), status

    for kind in HTTPException, Error, KeyError, ValueError, TypeError:
        app.register_error_handler(kind, report)
    return app


class Browser:
    """A server on the loopback interface. `url` accepts connections from the moment it is made."""

    def __init__(self, index: Index, name: str, *, port: int = 0) -> None:
        token = secrets.token_urlsafe(24)
        listener = socket.create_server((HOST, port))
        self.url = f"http://{HOST}:{listener.getsockname()[1]}/{token}/"
        self._server = waitress.create_server(
            create_app(index, name, token),
            sockets=[listener],
            threads=THREADS,
            max_request_body_size=MAX_REQUEST_BYTES,
        )

    def run(self) -> None:
        """Answer until Ctrl-C."""
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # A page of thumbnails always queues.
        self._server.run()
