"""The routes that show what an index holds. A request names images by key, never by path.

A long list comes in pages, each with the parameters that request the `next`. A change to the index must not
make a page skip anything. So images continue after the last key shown (keyset pagination), and groups
continue in the cached result that gave the first page.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from itertools import chain
from typing import NamedTuple, TypeVar

from flask import Blueprint, Response, request

from attnindex.display.text import MATCHES, printable
from attnindex.display.views import Duplicates
from attnindex.duplicates.files import FileState, FileStatus
from attnindex.grouping.methods import MAX_HIERARCHICAL_POINTS, MAX_PAIRWISE_POINTS, METHODS
from attnindex.images import MAX_FILE_BYTES
from attnindex.index import Index
from attnindex.ingest.report import Progress
from attnindex.results import Group
from attnindex.web import parameters
from attnindex.web.cards import Json, entry_card, region_card
from attnindex.web.errors import BAD_ADDRESS, Refusal
from attnindex.web.explanation import grey_png
from attnindex.web.files import page_file
from attnindex.web.names import KeyFilter, position_after
from attnindex.web.tasks import BackgroundTasks, version_of

IMAGES_PER_PAGE = 60  # This many fill the last row of a grid of up to six columns.
GROUPS_PER_PAGE = 12  # Each group takes a row of its own.
MEMBERS_SHOWN = 6  # The list of groups shows this many members of each.

Item = TypeVar("Item")


class _FoundDuplicates(NamedTuple):
    """Groups of duplicates, and the digest that each of their keys had."""

    groups: Duplicates
    digests: Mapping[str, bytes]


def collection_routes(index: Index, name: str) -> Blueprint:
    routes = Blueprint("collection", __name__)
    tasks = BackgroundTasks(index)

    @lru_cache(maxsize=1)
    def key_filter_at(version: Hashable) -> KeyFilter:
        return KeyFilter(index)

    def card_of(key: str) -> Json | None:
        try:
            return entry_card(index.get(key))
        except KeyError:  # The image was removed after the keys were read.
            return None

    def find_duplicates(match: str, progress: Progress) -> _FoundDuplicates:
        groups, digests = index.duplicates(match=match, progress=progress), {}
        for key in chain(*groups):
            with suppress(KeyError):
                digests[key] = index.get(key).digest
        return _FoundDuplicates(groups, digests)

    def is_as_found(key: str, found: _FoundDuplicates) -> bool:
        """Tell whether a listed image is still stored and, if it has a file, whether that is still there."""
        try:
            entry = index.get(key)
        except KeyError:
            return False
        return entry.digest == found.digests.get(key) and FileStatus.of(entry).state == FileState.PRESENT

    def duplicate_cards(keys: Sequence[str], found: _FoundDuplicates) -> list[Json] | None:
        cards = {key: card for key in keys if is_as_found(key, found) and (card := card_of(key))}
        # If a group's keeper is gone, the others may be the only copies left.
        if len(cards) < 2 or keys[0] not in cards:
            return None
        return [card | {"reason": found.groups.reasons.get(key)} for key, card in cards.items()]

    def requested_groups(*, fresh: bool) -> Sequence[Group]:
        method = request.args.get("method", "kmeans")
        n = parameters.number("n", minimum=1) if request.args.get("n") else None
        if method not in METHODS:
            raise Refusal(BAD_ADDRESS)
        if n and n > MAX_PAIRWISE_POINTS:
            raise Refusal(f"At most {MAX_PAIRWISE_POINTS:,} groups can be made.")
        try:
            return tasks.result(("groups", method, n), lambda _: index.cluster(n, method=method), fresh=fresh)
        except ValueError as error:
            if method != "hierarchical" or type(error) is not ValueError:
                raise
            limit = f"Hierarchical grouping takes up to {MAX_HIERARCHICAL_POINTS:,} regions"
            raise Refusal(f"{limit}, and this index has more. Choose k-means.") from error

    @routes.get("/info")
    def info() -> Json:
        return {
            "name": printable(name),
            "count": len(index),
            "preset": index.info()["preset"],
            "root": printable(key_filter_at(version_of(index)).root),
            "maxFileBytes": MAX_FILE_BYTES,
        }

    @routes.get("/images")
    def images() -> Json:
        keys = key_filter_at(version_of(index)).matching(request.args.get("text", ""))
        start = position_after(keys, parameters.key("after")) if "after" in request.args else 0
        end = start + IMAGES_PER_PAGE
        following = {"after": parameters.id_of(keys[end - 1])} if end < len(keys) else None
        return {
            "items": [*filter(None, map(card_of, keys[start:end]))],
            "next": following,
            "total": len(keys),
        }

    @routes.get("/preview")
    def preview() -> Response:
        jpeg = index.preview(parameters.key("id"))
        return Response(jpeg, mimetype="image/jpeg") if jpeg else page_file("no-preview.svg")

    @routes.get("/groups")
    def groups() -> Json:
        found = requested_groups(fresh=parameters.number("page") == 0)
        return _page(list(enumerate(found, 1)), GROUPS_PER_PAGE, _group_summary)

    @routes.get("/members")
    def members() -> Json:
        number, found = parameters.number("group", minimum=1), requested_groups(fresh=False)
        if number > len(found):
            raise Refusal(f"There is no group {number}. The index may have changed.", 404)
        return _page(found[number - 1].members, IMAGES_PER_PAGE, region_card)

    @routes.get("/duplicates")
    def duplicates() -> Json:
        if (match := request.args.get("match", "copy")) not in MATCHES:
            raise Refusal(BAD_ADDRESS)
        found = tasks.result(
            ("duplicates", match),
            partial(find_duplicates, match),
            fresh=parameters.number("page") == 0,
            is_valid=lambda found: all(is_as_found(key, found) for key in found.digests),
        )
        page = _page(found.groups, GROUPS_PER_PAGE, lambda keys: duplicate_cards(keys, found))
        return page | {"promise": MATCHES[match]}

    @routes.get("/differences")
    def differences() -> Json:
        key, keeper = parameters.key("id"), parameters.key("keeper")
        found = index.differences(key, keeper)
        if found is None:  # Another shot can only be laid on it in perspective, as a hit is.
            found = index.explain(index.get(keeper), key).differences
        return {
            "map": None if found is None else grey_png(found),
            "any": found is not None and bool(found.any()),
        }

    return routes


def _page(items: Sequence[Item], length: int, describe: Callable[[Item], object]) -> Json:
    """Return the requested page of `items`, counted from 0. An item that is described as None is dropped."""
    page = parameters.number("page")
    start, end = page * length, (page + 1) * length
    following = {"page": page + 1} if end < len(items) else None
    return {"items": [*filter(None, map(describe, items[start:end]))], "next": following, "total": len(items)}


def _group_summary(numbered: tuple[int, Group]) -> Json:
    number, group = numbered
    return {
        "number": number,
        "count": len(group.members),
        "head": [region_card(member) for member in group.members[:MEMBERS_SHOWN]],
    }
