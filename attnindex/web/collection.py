"""The routes that show what an index holds. A request names images by key, never by path."""

import unicodedata
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from flask import Blueprint, Response, request

from attnindex.display.text import MATCHES, printable
from attnindex.images import MAX_FILE_BYTES
from attnindex.index import Index
from attnindex.jobs.grouping.methods import LINKED, METHODS, PAIRED
from attnindex.results import Group, Member
from attnindex.web import parameters
from attnindex.web.cards import Json, entry_card, region_card
from attnindex.web.errors import BAD_ADDRESS, Refusal
from attnindex.web.jobs import Jobs

IMAGES_A_PAGE, GROUPS_A_PAGE = 60, 12
MEMBERS_SHOWN = 6  # Of each group, in the list of groups.

Item = TypeVar("Item")


def collection_routes(index: Index, name: str) -> Blueprint:
    routes = Blueprint("collection", __name__)
    jobs = Jobs(index)

    def entry_cards(keys: Sequence[str]) -> list[Json]:
        cards = []
        for key in keys:
            with suppress(KeyError):  # Removed since the keys were read.
                cards.append(entry_card(index.get(key)))
        return cards

    def requested_groups() -> Sequence[Group]:
        method = request.args.get("method", "kmeans")
        n = parameters.number("n", least=1) if request.args.get("n") else None
        if method not in METHODS:
            raise Refusal(BAD_ADDRESS)
        if n and n > PAIRED:
            raise Refusal(f"At most {PAIRED:,} groups can be made.")
        try:
            return jobs.result(("groups", method, n), lambda _: index.cluster(n, method=method))
        except ValueError as error:
            if method != "hierarchical" or type(error) is not ValueError:
                raise
            limit = f"Hierarchical grouping takes up to {LINKED:,} regions, and this index has more."
            raise Refusal(f"{limit} Choose k-means.") from error

    @routes.get("/info")
    def info() -> Json:
        return {
            "name": printable(name),
            "count": len(index),
            "preset": index.info()["preset"],
            "maxFileBytes": MAX_FILE_BYTES,
        }

    @routes.get("/images")
    def images() -> Json:
        if words := _folded(request.args.get("text", "")).split():
            keys = [key for key in index if all(map(_folded(key).__contains__, words))]
            return _page(keys, IMAGES_A_PAGE, entry_cards)
        start, total = parameters.number("page") * IMAGES_A_PAGE, len(index)
        keys = index.keys(offset=start, limit=IMAGES_A_PAGE)
        return {"items": entry_cards(keys), "more": start + IMAGES_A_PAGE < total, "total": total}

    @routes.get("/preview")
    def preview() -> Response:
        jpeg = index.preview(parameters.key("id"))
        return Response(jpeg, mimetype="image/jpeg") if jpeg else Response(status=204)

    @routes.get("/groups")
    def groups() -> Json:
        return _page(list(enumerate(requested_groups(), 1)), GROUPS_A_PAGE, _group_summaries)

    @routes.get("/members")
    def members() -> Json:
        number, found = parameters.number("group", least=1), requested_groups()
        if number > len(found):
            raise Refusal(f"There is no group {number}. The index may have changed.", 404)
        return _page(found[number - 1].members, IMAGES_A_PAGE, _member_cards)

    @routes.get("/duplicates")
    def duplicates() -> Json:
        def side_by_side(groups: Sequence[Sequence[str]]) -> list[list[Json]]:
            reasons = {parameters.id_of(key): found.reasons.get(key) for keys in groups for key in keys}
            # A group whose keeper has been removed since says nothing about the others.
            shown = (entry_cards(keys) for keys in groups if keys[0] in index)
            return [
                [card | {"reason": reasons[card["id"]]} for card in cards]
                for cards in shown
                if len(cards) > 1
            ]

        if (match := request.args.get("match", "copy")) not in MATCHES:
            raise Refusal(BAD_ADDRESS)
        found = jobs.result(
            ("duplicates", match), lambda progress: index.duplicates(match=match, progress=progress)
        )
        return _page(found, GROUPS_A_PAGE, side_by_side) | {"promise": MATCHES[match]}

    return routes


def _page(items: Sequence[Item], length: int, describe: Callable[[Sequence[Item]], list]) -> Json:
    """Return the requested page of `items`, counted from 0."""
    start = parameters.number("page") * length
    end = start + length
    return {"items": describe(items[start:end]), "more": end < len(items), "total": len(items)}


def _folded(text: str) -> str:
    """Drop the differences that a typist cannot see or does not mean: case, and how accents are encoded."""
    return unicodedata.normalize("NFC", text.casefold())


def _group_summaries(numbered: Sequence[tuple[int, Group]]) -> list[Json]:
    return [
        {"number": number, "count": len(group.members), "head": _member_cards(group.members[:MEMBERS_SHOWN])}
        for number, group in numbered
    ]


def _member_cards(members: Sequence[Member]) -> list[Json]:
    return [region_card(member) for member in members]
