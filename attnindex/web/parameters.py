"""Reading a request's parameters. They come from the page's address, which anyone may have edited."""

import base64

from flask import request

from attnindex.images import Box, check_box
from attnindex.web.errors import BAD_ADDRESS, Refusal

MAX_NUMBER = 10**9  # No page or group has a higher number.


def id_of(key: str) -> str:
    """Return `key` in URL-safe Base64, since a key may hold anything, even undecodable bytes."""
    return base64.urlsafe_b64encode(key.encode(errors="surrogatepass")).decode().rstrip("=")


def key(name: str) -> str:
    """Return the one key in the parameter `name`."""
    found = keys(name)
    if len(found) != 1:
        raise Refusal(BAD_ADDRESS)
    return found[0]


def keys(name: str) -> list[str]:
    """Return the keys whose ids the parameter `name` lists."""
    try:
        return [base64.urlsafe_b64decode(id + "==").decode(errors="surrogatepass") for id in _items(name)]
    except ValueError:
        raise Refusal(BAD_ADDRESS) from None


def number(name: str, *, minimum: int = 0) -> int:
    """Return a whole number, which is `minimum` if the parameter is missing."""
    value = request.args.get(name, type=int) if request.args.get(name) else minimum
    if value is None or not minimum <= value <= MAX_NUMBER:
        raise Refusal(BAD_ADDRESS)
    return value


def box(size: tuple[int, int]) -> Box | None:
    """Return the box, if any, in pixels of an image of `size`. The address has it in fractions."""
    if not request.args.get("box"):
        return None
    try:
        x0, y0, x1, y1 = map(float, _items("box"))
    except ValueError:
        raise Refusal(BAD_ADDRESS) from None
    if not (0 <= x0 < x1 <= 1 and 0 <= y0 < y1 <= 1):
        raise Refusal(BAD_ADDRESS)
    width, height = size
    try:
        return check_box((x0 * width, y0 * height, x1 * width, y1 * height), size)
    except ValueError:
        raise Refusal("The box is too small. Draw a larger one.") from None


def pixel_box(name: str, size: tuple[int, int]) -> Box:
    """Return a box that the address has in whole pixels of an image of `size`."""
    try:
        return check_box([int(item) for item in _items(name)], size)
    except (ValueError, OverflowError):
        raise Refusal(BAD_ADDRESS) from None


def _items(name: str) -> list[str]:
    return [item for item in request.args.get(name, "").split(",") if item]
