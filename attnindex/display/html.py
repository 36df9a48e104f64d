"""Self-contained HTML for results: fragments for a notebook, and whole pages."""

import base64
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from html import escape
from typing import NamedTuple

from PIL import Image

from attnindex.display.drawing import ALIKE_COLOUR, VERIFIED_COLOUR, encode
from attnindex.display.text import MATCHES, counted, file_size, label, metadata_text, printable, shortened
from attnindex.geometry.homography import Outline
from attnindex.images import Box, Picture, check_box
from attnindex.results import Group, Hit, Illustrated, Match
from attnindex.store import Entry
from attnindex.store.overwriting import HTML_DOCTYPE

# Each thumbnail takes up to 21 KB of text, so a notebook shows only the start of a long result.
MAX_NOTEBOOK_HITS = 48
MAX_NOTEBOOK_GROUPS = 20
MAX_NOTEBOOK_MEMBERS = 8
MAX_FAILURE_CANDIDATES = 4  # An evaluation shows this many beside each photo that failed.

# These sizes are in CSS pixels.
CARD_SIZE = 200, 150  # A stored image's thumbnail fits in this.
QUERY_SIZE = 320, 240  # A query fits in this.
SCENE_SIZE = 1200, 1000  # A scene with its objects fits in this.
LABEL_HEIGHT = 17  # A label is about this high, which is used to keep labels apart.
LETTER_WIDTH = 8  # A label is about this wide for each letter.

_STYLE = f"""<style>
.attnindex {{ font: 13px/1.4 system-ui, sans-serif }}
.attnindex .cards {{ display: flex; flex-wrap: wrap; gap: 16px; margin: 8px 0 20px }}
.attnindex table {{ align-self: start; margin-right: 24px; text-align: right; border-spacing: 12px 2px }}
.attnindex tr > :first-child {{ text-align: left }}
.attnindex figure {{ margin: 0; overflow-wrap: anywhere }}
.attnindex figcaption {{ margin-top: 4px }}
.attnindex small {{ display: block; opacity: .7 }}
.attnindex .frame {{ position: relative; max-width: 100%; overflow: hidden; background: #8883 }}
.attnindex .frame img, .attnindex svg {{ position: absolute; width: 100%; height: 100%; margin: 0 }}
.attnindex polygon {{ fill: none; stroke: #000a; stroke-width: 5px; vector-effect: non-scaling-stroke }}
.attnindex polygon + polygon {{ stroke: var(--mark); stroke-width: 3px }}
.attnindex .box {{ position: absolute; box-sizing: border-box; border: 2px solid var(--mark, #fff);
  outline: 1px solid #000a; box-shadow: inset 0 0 0 1px #000a }}
.attnindex .verified {{ --mark: {VERIFIED_COLOUR} }}
.attnindex .alike {{ --mark: {ALIKE_COLOUR}; border-style: dashed }}
.attnindex .label {{ position: absolute; padding: 0 3px; color: #000; background: var(--mark, #fff);
  border: 0; font-size: 12px; white-space: nowrap }}
</style>"""


class _Overlay(NamedTuple):
    """A box on a picture, or the outline that replaces it. `kind` is "verified", "alike" or empty."""

    box: Box
    kind: str = ""
    outline: Outline | None = None
    label: str = ""


def data_uri(content: bytes, format: str = "jpeg") -> str:
    """Return an encoded image as a data URI."""
    return f"data:image/{format};base64,{base64.b64encode(content).decode()}"


def picture_jpeg(picture: Picture) -> bytes:
    """Return a picture as a JPEG for display."""
    return encode(Image.fromarray(picture.pixels), "JPEG")


def page(title: str, *fragments: str) -> str:
    """Return a document that runs no script and loads nothing."""
    policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
    title = escape(printable(title))
    return (
        f'{HTML_DOCTYPE}<html lang="en"><meta charset="utf-8"><title>{title}</title>'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
        '<meta name="viewport" content="width=device-width"><meta name="color-scheme" content="light dark">'
        '<body style="margin: 24px; font-family: system-ui, sans-serif">'
        f'<h1 style="font-size: 20px; overflow-wrap: anywhere">{title}</h1>'
        f"{''.join(fragments)}</body></html>\n"
    )


def picture_fragment(title: str, picture: Picture, box: Box | None, hits: Sequence[Hit] = ()) -> str:
    """Show a query under a heading, with its box and the outline of its best verified hit."""
    overlays = [_Overlay(check_box(box, picture.size))] if box else []
    overlays += [_in_query(hit) for hit in hits if hit.verified][:1]
    frame = _frame(picture_jpeg(picture), picture.size, overlays, QUERY_SIZE)
    return _section(f"<h3>{escape(title)}</h3>{frame}")


def hits_fragment(hits: Illustrated[Hit], max_hits: int = MAX_NOTEBOOK_HITS) -> str:
    """Show the first `max_hits` hits: the verified ones with outlines, then the others with boxes."""
    parts = []
    for verified, noun in (True, "verified hit"), (False, "look-alike"):
        if total := sum(hit.verified == verified for hit in hits):
            cards = [_hit_card(hits, hit) for hit in hits[:max_hits] if hit.verified == verified]
            parts.append(_cards(counted(total, noun), cards, total))
        elif verified:
            parts.append("<h3>No sure match</h3>")
    return _section("".join(parts))


def detections_fragment(
    scene: Picture | None, hits: Illustrated[Hit], field: Hashable | None, max_hits: int = MAX_NOTEBOOK_HITS
) -> str:
    """Show a scene with its objects numbered and named by the metadata `field`, then their stored images."""
    overlays = [
        _in_query(hit, f"{n}. {label(hit.key, hit.metadata, field)}") for n, hit in enumerate(hits, 1)
    ]
    frame = ""
    if scene:
        side = min(max(*scene.pixels.shape, 640), SCENE_SIZE[1])  # A small picture is not enlarged much.
        frame = _frame(picture_jpeg(scene), scene.size, overlays, (side, side))
    cards = [_hit_card(hits, hit, f"{n}. ") for n, hit in enumerate(hits[:max_hits], 1)]
    if not hits:
        return _section(f"{frame}<h3>No stored object was found</h3>")
    return _section(
        f"{frame}<small>A solid green outline is verified as the very object. A dashed amber box looks alike."
        f"</small>{_cards(counted(len(hits), 'object'), cards, len(hits))}"
    )


def duplicates_fragment(
    groups: Illustrated[list[str]],
    entry_of: Callable[[str], Entry | None],
    match: str,
    reasons: Mapping[str, str],
    max_groups: int = MAX_NOTEBOOK_GROUPS,
    max_members: int | None = MAX_NOTEBOOK_MEMBERS,
) -> str:
    """Show the copies in each of the first `max_groups` groups side by side, with sizes and reasons."""

    def card(key: str) -> str:
        if (entry := entry_of(key)) is None:
            return _card(None, CARD_SIZE, [], key)
        size = "{} × {}".format(*entry.size) + (f", {file_size(entry.nbytes)}" if entry.path else "")
        lead = f"{reasons.get(key, 'keep').capitalize()}: {size}"
        return _card(groups.thumbnail(key), entry.size, [], key, lead, metadata_text(entry.metadata))

    title = f"{counted(len(groups), 'photograph')} with copies{_truncation_note(max_groups, len(groups))}"
    parts = [f"<p>{title}, by match {match}. {MATCHES[match]}</p>" if groups else "<p>No duplicates</p>"]
    for number, keys in enumerate(groups[:max_groups], 1):
        cards = [*map(card, keys[:max_members])]
        parts.append(_cards(f"Group {number}: {len(keys):,} copies", cards, len(keys)))
    return _section("".join(parts))


def groups_fragment(
    groups: Illustrated[Group], max_groups: int = MAX_NOTEBOOK_GROUPS, max_members: int = MAX_NOTEBOOK_MEMBERS
) -> str:
    """Show the first `max_members` of each of the first `max_groups` groups."""
    parts = [f"<p>{counted(len(groups), 'group')}{_truncation_note(max_groups, len(groups))}</p>"]
    for number, group in enumerate(groups[:max_groups], 1):
        cards = [
            _card(groups.thumbnail(m.key), m.size, [_Overlay(m.box)], m.key)
            for m in group.members[:max_members]
        ]
        total = len(group.members)
        parts.append(_cards(f"Group {number}: {counted(total, 'region')}", cards, total))
    return _section("".join(parts))


def evaluation_fragment(
    tables: Sequence[tuple[Sequence[str], Sequence[Sequence[str]]]],
    failures: Sequence[tuple[str, str, Picture | None, Sequence[Hit]]],
    total: int,
) -> str:
    """Show tables of text, then each failure's heading, its photo's name and picture, and its candidates."""

    def row(cells: Sequence[str], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

    shown = (
        f"<table>{row(header, 'th')}{''.join(row(r, 'td') for r in rows)}</table>" for header, rows in tables
    )
    parts = [f'<div class="cards">{"".join(shown)}</div>']
    parts.append(f"<h2>{counted(total, 'failure')}{_truncation_note(len(failures), total)}</h2>")
    for heading, name, picture, hits in failures:
        jpeg = picture_jpeg(picture.reduced(2 * CARD_SIZE[0])) if picture else None
        cards = [_card(jpeg, picture.size if picture else CARD_SIZE, [], name, "Photo")]
        if isinstance(hits, Illustrated):
            cards += [_hit_card(hits, hit) for hit in hits[:MAX_FAILURE_CANDIDATES]]
        parts.append(_cards(escape(heading), cards, len(cards)))
    return _section("".join(parts))


def matches_fragment(scene: Picture, matches: Sequence[Match]) -> str:
    """Show a scene with its matches boxed and numbered, and their scores."""
    overlays = [_Overlay(match.box, label=str(rank)) for rank, match in enumerate(matches, 1)]
    rows = "".join(f"<li>{match.score:.3f} at {match.box}</li>" for match in matches)
    frame = _frame(picture_jpeg(scene), scene.size, overlays, SCENE_SIZE)
    return _section(f"<h3>Matches: {len(matches)}</h3>{frame}<ol>{rows}</ol>")


def _section(content: str) -> str:
    return f'{_STYLE}<div class="attnindex">{content}</div>'


def _truncation_note(shown: int, total: int) -> str:
    return f" (the first {shown} shown)" if shown < total else ""


def _cards(title: str, cards: Sequence[str], total: int) -> str:
    return f'<h3>{title}{_truncation_note(len(cards), total)}</h3><div class="cards">{"".join(cards)}</div>'


def _kind(hit: Hit) -> str:
    return "verified" if hit.verified else "alike"


def _in_query(hit: Hit, label: str = "") -> _Overlay:
    return _Overlay(hit.query_box, _kind(hit), hit.query_outline, label)


def _hit_card(hits: Illustrated[Hit], hit: Hit, number: str = "") -> str:
    overlays = [_Overlay(hit.box, _kind(hit), hit.outline)]
    sure = f", {hit.confidence:.0%} sure" if hit.verified else ""
    score = f"{number}{'score ' if number else ''}{hit.score:.3f}{sure}"
    return _card(hits.thumbnail(hit.key), hit.size, overlays, hit.key, score, metadata_text(hit.metadata))


def _card(
    jpeg: bytes | None,
    size: tuple[int, int],
    overlays: Sequence[_Overlay],
    key: str,
    lead: str = "",
    note: str = "",
) -> str:
    caption = f"<b>{lead}</b><div>{escape(shortened(key, 50))}</div><small>{escape(note[:200])}</small>"
    return (
        f'<figure style="width: {CARD_SIZE[0]}px" title="{escape(printable(key))}">'
        f"{_frame(jpeg, size, overlays, CARD_SIZE)}<figcaption>{caption}</figcaption></figure>"
    )


def _frame(
    jpeg: bytes | None, size: tuple[int, int], overlays: Sequence[_Overlay], room: tuple[int, int]
) -> str:
    """Show a picture of `size` with its overlays, as large as fits in `room`."""
    width, height = size
    parts = [f'<img alt="" src="{data_uri(jpeg)}">'] if jpeg else []
    shown = max(min(room[0], room[1] * width / height), 1)
    parts += [*(_shape(overlay, size) for overlay in overlays), *_labels(overlays, size, shown / width)]
    style = f"width: {shown:.0f}px; aspect-ratio: {width} / {height}"
    return f'<div class="frame" style="{style}">{"".join(parts)}</div>'


def _shape(overlay: _Overlay, size: tuple[int, int]) -> str:
    (x0, y0, x1, y1), (width, height) = overlay.box, size
    if overlay.outline:  # The polygon is drawn twice: as a dark rim, and as the line on top of it.
        polygon = f'<polygon points="{" ".join(f"{x:g},{y:g}" for x, y in overlay.outline)}"/>'
        return f'<svg class="{overlay.kind}" viewBox="0 0 {width} {height}">{polygon * 2}</svg>'
    place = (
        f"left: {x0 / width:.2%}; top: {y0 / height:.2%}; "
        f"width: {(x1 - x0) / width:.2%}; height: {(y1 - y0) / height:.2%}"
    )
    return f'<div class="{f"box {overlay.kind}".strip()}" style="{place}"></div>'


def _labels(overlays: Sequence[_Overlay], size: tuple[int, int], scale: float) -> Iterator[str]:
    """Put each label above its overlay's highest corner: inside the picture, and clear of earlier labels."""
    width, height = size[0] * scale, size[1] * scale
    taken: list[tuple[float, float, float]] = []  # This has each label's left, right and top in CSS pixels.
    for overlay in (overlay for overlay in overlays if overlay.label):
        x, y = min(overlay.outline, key=lambda corner: corner[::-1]) if overlay.outline else overlay.box[:2]
        across, length = min(max(x / size[0], 0), 1), LETTER_WIDTH * len(overlay.label)
        # The further right a label is, the more of it lies left of its corner, so it never sticks out.
        left, top = across * (width - length), max(y * scale - LABEL_HEIGHT, 0)
        while top + 2 * LABEL_HEIGHT < height and any(
            left < x1 and x0 < left + length and abs(top - y0) < LABEL_HEIGHT for x0, x1, y0 in taken
        ):
            top += LABEL_HEIGHT
        taken.append((left, left + length, top))
        place = f"left: {across:.2%}; top: {top / height:.2%}; translate: {-across:.0%}"
        yield f'<b class="label {overlay.kind}" style="{place}">{escape(overlay.label)}</b>'
