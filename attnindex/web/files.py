"""Serving the page's static files."""

from pathlib import PurePath

from flask import Response, send_from_directory

# On Windows, Python takes MIME types from the registry, and a browser runs no script served as text/plain.
_MIME_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


def page_file(name: str) -> Response:
    mimetype = _MIME_TYPES.get(PurePath(name).suffix, "application/octet-stream")
    return send_from_directory(PurePath(__file__).with_name("static"), name, mimetype=mimetype)
