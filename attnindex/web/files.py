"""The page's own files."""

from pathlib import PurePath

from flask import Response, send_from_directory

# Python would take these from the Windows registry, and a browser runs no script that is called text/plain.
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


def page_file(name: str) -> Response:
    mimetype = _TYPES.get(PurePath(name).suffix, "application/octet-stream")
    return send_from_directory(PurePath(__file__).with_name("static"), name, mimetype=mimetype)
