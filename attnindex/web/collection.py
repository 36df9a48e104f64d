"""The routes that show what an index holds. A request names images by key, never by path.

A long list comes in pages, each with the parameters that ask for the `next`. So that a change to the index
skips nothing, images go on after the last key shown, and groups go on in the result that gave the first page.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import TypeVar

from flask import Blueprint, Response, request

from attnindex.display.text import MATCHES, printable
from attnindex.grouping.methods import LINKED, METHODS, PAIRED
from attnindex.images import MAX_FILE_BYTES
from attnindex.index import Index
from attnindex.results import Group, Member
from attnindex.web import parameters
from attnindex.web.cards import Json, entry_card, region_card
from attnindex.web.errors import BAD_ADDRESS, Refusal
from attnindex.web.files import page_file
from attnindex.web.jobs import Jobs, version_of
from attnindex.web.names import Names, position_after

IMAGES_A_PAGE, GROUPS_A_PAGE = 60, 12
MEMBERS_SHOWN = 6  # Of each group, in the list of groups.

Item = TypeVar("Item")


def collection_routes(index: Index, name: str) -> Blueprint:
    routes = Blueprint("collection", __name__)
    jobs = Jobs(index)

    @lru_cache(maxsize=1)
    def names_at(version: Hashable) -> Names:
        return Names(index)

    def entry_cards(keys: Sequence[str]) -> list[Json]:
        cards = []
        for key in keys:
            with suppress(KeyError):  # Removed since the keys were read.
                cards.append(entry_card(index.get(key)))
        return cards

    def version_cards(groups: Sequence[Sequence[str]], reasons: Mapping[str, str]) -> list[list[Json]]:
        # A group whose keeper has been removed since says nothing about the others.
        cards = (
            [card | {"reason": reasons.get(key)} for key in keys for card in entry_cards([key])]
            for keys in groups
            if keys[0] in index
        )
        return [group for group in cards if len(group) > 1]

    def requested_groups(*, fresh: bool) -> Sequence[Group]:
        method = request.args.get("method", "kmeans")
        n = parameters.number("n", least=1) if request.args.get("n") else None
        if method not in METHODS:
            raise Refusal(BAD_ADDRESS)
        if n and n > PAIRED:
            raise Refusal(f"At most {PAIRED:,} groups can be made.")
        try:
            return jobs.result(("groups", method, n), lambda _: index.cluster(n, method=method), fresh=fresh)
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
            "root": printable(names_at(version_of(index)).root),
            "maxFileBytes": MAX_FILE_BYTES,
        }

    @routes.get("/images")
    def images() -> Json:
        keys = names_at(version_of(index)).matching(request.args.get("text", ""))
        start = position_after(keys, parameters.key("after")) if "after" in request.args else 0
        end = start + IMAGES_A_PAGE
        following = {"after": parameters.id_of(keys[end - 1])} if end < len(keys) else None
        return {"items": entry_cards(keys[start:end]), "next": following, "total": len(keys)}

    @routes.get("/preview")
    def preview() -> Response:
        jpeg = index.preview(parameters.key("id"))
        return Response(jpeg, mimetype="image/jpeg") if jpeg else page_file("no-preview.svg")

    @routes.get("/groups")
    def groups() -> Json:
        found = requested_groups(fresh=parameters.number("page") == 0)
        return _page(list(enumerate(found, 1)), GROUPS_A_PAGE, _group_summaries)

    @routes.get("/members")
    def members() -> Json:
        number, found = parameters.number("group", least=1), requested_groups(fresh=False)
        if number > len(found):
            raise Refusal(f"There is no group {number}. The index may have changed.", 404)
        return _page(found[number - 1].members, IMAGES_A_PAGE, _member_cards)

    @routes.get("/duplicates")
    def duplicates() -> Json:
        if (match := request.args.get("match", "copy")) not in MATCHES:
            raise Refusal(BAD_ADDRESS)
        found = jobs.result(
            ("duplicates", match),
            lambda progress: index.duplicates(match=match, progress=progress),
            fresh=parameters.number("page") == 0,
        )
        page = _page(found, GROUPS_A_PAGE, lambda groups: version_cards(groups, found.reasons))
        return page | {"promise": MATCHES[match]}

    return routes


def _page(items: Sequence[Item], length: int, describe: Callable[[Sequence[Item]], list]) -> Json:
    """Return the requested page of `items`, counted from 0."""
    page = parameters.number("page")
    start, end = page * length, (page + 1) * length
    following = {"page": page + 1} if end < len(items) else None
    return {"items": describe(items[start:end]), "next": following, "total": len(items)}


def _group_summaries(numbered: Sequence[tuple[int, Group]]) -> list[Json]:
    return [
        {"number": number, "count": len(group.members), "head": _member_cards(group.members[:MEMBERS_SHOWN])}
        for number, group in numbered
    ]


def _member_cards(members: Sequence[Member]) -> list[Json]:
    return [region_card(member) for member in members]
