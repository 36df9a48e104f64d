"""The local page of `attnindex browse`. It needs the `web` extra."""

from attnindex.web.app import Browser, create_app

__all__ = ["Browser", "create_app"]
