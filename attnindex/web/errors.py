"""Error messages for the person at the page, who never sees Python's or HTTP's own texts."""

from flask import Response, current_app, jsonify, request
from werkzeug.exceptions import HTTPException

from attnindex.display.text import printable
from attnindex.errors import Error
from attnindex.images import MAX_FILE_BYTES

BAD_ADDRESS = "This address is incomplete or mistyped. Go back, or start again from Collection."
GONE = "This image is no longer in the index."
TOO_LARGE = f"The file is too large: an image can have up to {MAX_FILE_BYTES // 2**20} MiB."
UNEXPECTED = "Something went wrong. The terminal that runs attnindex browse shows the details."


class Refusal(Exception):
    """A request that is at fault, so that a retry cannot help. Its message is shown on the page."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


def error_response(error: Exception) -> tuple[Response, int]:
    """Answer the page's own requests in JSON, and an address typed into the browser in plain text."""
    message, status = _message_and_status(error)
    if "/api/" in request.path:
        return jsonify(error=printable(message)), status
    return Response(printable(message), mimetype="text/plain"), status


def _message_and_status(error: Exception) -> tuple[str, int]:
    if isinstance(error, Refusal):
        return str(error), error.status
    if isinstance(error, HTTPException):
        return TOO_LARGE if error.code == 413 else BAD_ADDRESS, error.code or 400
    if isinstance(error, KeyError):  # An index raises this for a key that it does not have.
        return GONE, 404
    if isinstance(error, Error):
        return str(error), 500
    current_app.logger.error("A request of the page failed", exc_info=error)
    return UNEXPECTED, 500
