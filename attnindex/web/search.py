"""The routes that take a query: a stored image named by `id`, or the user's own named by `upload`."""

from flask import Blueprint, Response, request

from attnindex.display.text import counted
from attnindex.images import Source, displayed_size, read
from attnindex.index import Index
from attnindex.ingest.describing import read_original
from attnindex.presets.table import PRESETS
from attnindex.results import Hit
from attnindex.store import Entry
from attnindex.web import parameters
from attnindex.web.cards import Json, entry_card, hit_card, upload_card
from attnindex.web.errors import BAD_ADDRESS, Refusal
from attnindex.web.explanation import as_in_hit, explanation_data
from attnindex.web.uploads import Uploads

HITS_PER_PAGE = 30  # This many fill the last row of most grids.
MAX_HITS = 600  # Each page repeats the search for all hits so far, so their number is bounded.


def search_routes(index: Index) -> Blueprint:
    routes = Blueprint("search", __name__)
    uploads = Uploads()

    def requested_query() -> tuple[Source | Entry, tuple[int, int], str | None]:
        """Return what to search with, the size of its image, and its key if it is a stored image."""
        if id := request.args.get("upload"):
            return uploads.get(id).source, uploads.get(id).size, None
        entry = index.get(parameters.key("id"))
        # In a search by key, a box can only choose among the stored regions. It finds its object more often
        # if the original is described again.
        return (parameters.box(entry.size) and read_original(entry)) or entry, entry.size, entry.key

    def requested_scene() -> tuple[Source, str | None]:
        """Return the photo to find objects in, and its key if it is stored whole, as it would hide them."""
        if id := request.args.get("upload"):
            return uploads.get(id).source, None
        key = parameters.key("id")
        return _stored_pixels(index, key), key if index.get(key).box is None else None

    @routes.post("/uploads")
    def add_upload() -> Json:
        return {"upload": uploads.add(request.args.get("name") or "The image", request.get_data())}

    @routes.get("/uploads/<id>")
    def upload_picture(id: str) -> Response:
        return Response(uploads.get(id).jpeg, mimetype="image/jpeg")

    @routes.get("/image")
    def image() -> Json:
        if id := request.args.get("upload"):
            return upload_card(id, uploads.get(id))
        return entry_card(index.get(parameters.key("id")))

    @routes.get("/query")
    def query() -> Json:
        """Return all hits up to the end of the requested page, and the marked images that are gone."""
        image, size, own_key = requested_query()
        k, hits = _hit_count(), _search(index, image, size, own_key)
        return {
            "items": [hit_card(hit, size) for hit in hits[:k]],
            "next": {"page": parameters.number("page") + 1} if k < min(len(hits), MAX_HITS) else None,
            "unverifiable": _unverifiable(index),
            "gone": [parameters.id_of(key) for keys in _marks().values() for key in keys if key not in index],
        }

    @routes.get("/objects")
    def objects() -> Json:
        source, own_key = requested_scene()
        size, hits = displayed_size(source), index.detect(source, without=own_key)
        return {"items": [hit_card(hit, size) | {"detected": hit.query_box} for hit in hits]}

    @routes.get("/explain")
    def explain() -> Json:
        """Explain a card, given the parameters of the request that brought it."""
        key = parameters.key("why")
        if request.args.get("detected"):
            source, own_key = requested_scene()
            size = displayed_size(source)
            why = index.explain(source, key, detected=parameters.pixel_box("detected", size), without=own_key)
            return explanation_data(index, why, size)
        image, size, own_key = requested_query()
        why = index.explain(image, key, **_query_options(size))
        # Marks change a hit's score and box, and a longer search meets more rivals. The card's values win.
        hit = next((hit for hit in _search(index, image, size, own_key) if hit.key == key), None)
        shown = as_in_hit(why, hit) if hit else why
        return explanation_data(index, shown, size) | {"unmarkedScore": why.score}

    return routes


def _hit_count() -> int:
    """Return how many hits there are up to the end of the requested page."""
    return min((parameters.number("page") + 1) * HITS_PER_PAGE, MAX_HITS)


def _marks() -> dict[str, set[str]]:
    marks = {name: set(parameters.keys(name)) for name in ("relevant", "irrelevant")}
    if marks["relevant"] & marks["irrelevant"]:
        raise Refusal(BAD_ADDRESS)
    return marks


def _search(index: Index, image: Source | Entry, size: tuple[int, int], own_key: str | None) -> list[Hit]:
    """Return the hits up to the end of the requested page, and one more if there is a next page."""
    options: Json = {name: [key for key in keys if key in index] for name, keys in _marks().items()}
    options, k = options | _query_options(size), _hit_count() + 1
    if isinstance(image, Entry):
        return list(index.similar(image.key, k, **options))
    return [hit for hit in index.query(image, k + (own_key is not None), **options) if hit.key != own_key]


def _unverifiable(index: Index) -> str | None:
    """Say which stored images can never be a sure match, if any."""
    info = index.info()
    if not PRESETS[info["preset"]].keypoints:
        return f"The preset {info['preset']} finds look-alikes only."
    if lacking := info["without_keypoints"]:
        return f"Run attnindex rebuild to recognise the {counted(lacking, 'image')} from an older version."
    return None


def _stored_pixels(index: Index, key: str) -> Source:
    """Return the original file of a stored image if that is unchanged, or else its preview."""
    if content := read_original(index.get(key)) or index.preview(key):
        return read(content)
    raise Refusal("This image has no preview, and its file is gone or has changed. Choose a copy of it.", 404)


def _query_options(size: tuple[int, int]) -> Json:
    """Return the options that say what to look for in a query image of `size`."""
    if box := parameters.box(size):
        return {"box": box}
    return {"focus": "scene"} if request.args.get("scene") else {}
