"""The routes that take a query: a stored image named by `id`, or an image of the user's named by `upload`."""

from flask import Blueprint, Response, request

from attnindex.images import Source, displayed_size, read
from attnindex.index import Index
from attnindex.ingest.rebuild import read_original
from attnindex.web import parameters
from attnindex.web.cards import Json, entry_card, hit_card, upload_card
from attnindex.web.errors import BAD_ADDRESS, Refusal
from attnindex.web.explanation import explanation_data
from attnindex.web.uploads import Uploads

HITS_A_PAGE, MAX_HITS = 30, 600


def search_routes(index: Index) -> Blueprint:
    routes = Blueprint("search", __name__)
    uploads = Uploads()

    def query_pixels() -> Source:
        if "upload" in request.args:
            return uploads.get(request.args["upload"]).source
        key = parameters.key("id")
        if source := read_original(index.get(key)):
            return source
        if jpeg := index.preview(key):
            return read(jpeg)
        raise Refusal(
            "This image has no preview, and its file is gone or has changed. Choose a copy of it.", 404
        )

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
        k = min((parameters.number("page") + 1) * HITS_A_PAGE, MAX_HITS)
        marks = {name: set(parameters.keys(name)) for name in ("relevant", "irrelevant")}
        if marks["relevant"] & marks["irrelevant"]:
            raise Refusal(BAD_ADDRESS)
        gone = {key for keys in marks.values() for key in keys if key not in index}
        options: Json = {name: keys - gone for name, keys in marks.items()}
        source = query_pixels()
        hits = index.query(source, k + 1, **options, **_query_options(displayed_size(source)))
        return {
            "items": [hit_card(hit) for hit in hits[:k]],
            "more": k < min(len(hits), MAX_HITS),
            "gone": [parameters.id_of(key) for key in gone],
        }

    @routes.get("/explain")
    def explain() -> Json:
        source = query_pixels()
        explanation = index.explain(source, parameters.key("why"), **_query_options(displayed_size(source)))
        return explanation_data(explanation)

    return routes


def _query_options(size: tuple[int, int]) -> Json:
    """Return the options that say what to look for in a query image of `size`."""
    if box := parameters.box(size):
        return {"box": box}
    return {"focus": "scene"} if request.args.get("scene") else {}
