"""What the page can ask of an index. A request names images by key or brings its own, never by path."""

import base64
import json
import threading
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from flask import Blueprint, Response, abort, request

from attnindex.display.explanation import explanation_png
from attnindex.display.html import data_uri, picture_jpeg
from attnindex.display.text import metadata_text, printable
from attnindex.display.views import Groups
from attnindex.images import Box, Source, decode, displayed_size, read
from attnindex.index import Index
from attnindex.ingest.rebuild import read_original
from attnindex.results import Member

PAGE = 60  # Images in one answer.
GROUP_PAGE, GROUP_HEAD = 12, 6  # Groups in one answer, and the members shown of each.
MOST_HITS = 600
DISPLAY_SIDE = 900
GROUPINGS_KEPT = 4

Json = dict[str, Any]


def create_api(index: Index, name: str) -> Blueprint:
    """Return the routes. Boxes travel as fractions of the image, so the page needs no pixel sizes."""
    api = Blueprint("api", __name__)
    groupings = _Groupings(index)

    @api.get("/info")
    def info() -> Json:
        return {"name": printable(name), "count": len(index), "preset": index.info()["preset"]}

    @api.get("/images")
    def images() -> Json:
        offset, text = _offset(), request.args.get("text", "").casefold()
        if text:
            matching = (key for key in index if text in key.casefold())
            keys = list(islice(matching, offset, offset + PAGE + 1))
        else:
            keys = index.keys(offset=offset, limit=PAGE + 1)
        cards = []
        for key in keys[:PAGE]:
            with suppress(KeyError):  # Removed since the keys were read.
                entry = index.get(key)
                cards.append(_card(key, entry.size) | {"metadata": metadata_text(entry.metadata)})
        return {"items": cards, "more": len(keys) > PAGE}

    @api.get("/preview")
    def preview() -> Response:
        jpeg = index.preview(_key(request.args["id"]))
        return Response(jpeg, mimetype="image/jpeg") if jpeg else Response(status=204)

    @api.post("/picture")
    def picture() -> Json:
        """Show an upload as the index sees it: browsers cannot draw every format that it reads."""
        decoded = decode(_upload(), DISPLAY_SIDE)
        return {"url": data_uri(picture_jpeg(decoded)), "size": decoded.size}

    @api.post("/query")
    def query() -> Json:
        asked = _asked()
        source, options = _query(index, asked)
        k = min(int(asked.get("k", PAGE)), MOST_HITS)
        options |= {mark: [*map(_key, asked[mark])] for mark in ("relevant", "irrelevant") if asked.get(mark)}
        hits = index.query(source, k=k + 1, **options)
        cards = [
            _card(hit.key, hit.size, hit.box) | {"score": hit.score, "metadata": metadata_text(hit.metadata)}
            for hit in hits[:k]
        ]
        return {"items": cards, "more": k < min(len(hits), MOST_HITS)}

    @api.post("/explain")
    def explain() -> Response:
        asked = _asked()
        source, options = _query(index, asked)
        explanation = index.explain(source, _key(asked.get("hit", "")), **options)
        return Response(explanation_png(explanation), mimetype="image/png")

    @api.get("/groups")
    def groups() -> Json:
        found, offset = groupings.requested(), _offset()
        items = [
            {
                "number": number,
                "count": len(group.members),
                "head": [*map(_member, group.members[:GROUP_HEAD])],
            }
            for number, group in enumerate(found[offset : offset + GROUP_PAGE], offset + 1)
        ]
        return {"items": items, "more": offset + GROUP_PAGE < len(found), "total": len(found)}

    @api.get("/groups/<int:number>")
    def members(number: int) -> Json:
        found, offset = groupings.requested(), _offset()
        if not 1 <= number <= len(found):
            abort(404, "The index has changed, and this group is gone.")
        every = found[number - 1].members
        return {"items": [*map(_member, every[offset : offset + PAGE])], "more": offset + PAGE < len(every)}

    return api


class _Groupings:
    """The last few clusterings, computed one at a time and kept until the index changes."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._lock = threading.Lock()
        self._kept: dict[tuple, Groups] = {}

    def requested(self) -> Groups:
        method = request.args.get("method", "kmeans")
        n = int(request.args["n"]) if request.args.get("n") else None
        with self._lock:
            state = method, n, len(self._index), Path(self._index.info()["path"]).stat().st_mtime_ns
            if state not in self._kept:
                self._kept[state] = self._index.cluster(n, method=method)
                if len(self._kept) > GROUPINGS_KEPT:
                    del self._kept[next(iter(self._kept))]
            return self._kept[state]


def _card(key: str, size: tuple[int, int], box: Box | None = None) -> Json:
    # A key may hold anything, even a file name's stray bytes, so addresses carry it encoded.
    id = base64.urlsafe_b64encode(key.encode(errors="surrogatepass")).decode()
    fractions = box and [value / side for value, side in zip(box, size * 2, strict=True)]
    return {"id": id, "key": printable(key), "size": size, "box": fractions}


def _member(member: Member) -> Json:
    return _card(member.key, member.size, member.box)


def _key(id: str) -> str:
    return base64.urlsafe_b64decode(id).decode(errors="surrogatepass")


def _offset() -> int:
    return max(int(request.args.get("offset", 0)), 0)


def _asked() -> Json:
    asked = json.loads(request.form["options"])
    if not isinstance(asked, dict):
        raise ValueError("the options must be a JSON object")
    return asked


def _upload() -> Source:
    file = request.files["file"]
    return replace(read(file.stream), name=file.filename or "the upload")


def _query(index: Index, asked: Json) -> tuple[Source, Json]:
    source = _stored(index, _key(asked["id"])) if "id" in asked else _upload()
    options: Json = {"focus": "scene"} if asked.get("scene") else {}
    if asked.get("box"):
        options["box"] = [f * side for f, side in zip(asked["box"], displayed_size(source) * 2, strict=True)]
    return source, options


def _stored(index: Index, key: str) -> Source:
    if source := read_original(index.get(key)):
        return source
    if jpeg := index.preview(key):
        return read(jpeg)
    abort(404, "This image has no preview, and its file is gone or has changed. Drop a copy here instead.")
