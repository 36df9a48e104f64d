"""Self-contained HTML for results: fragments for a notebook, and whole pages."""

import base64
from collections.abc import Sequence
from html import escape

from PIL import Image

from attnindex.display.drawing import MATCH, encode
from attnindex.display.text import counted, metadata_text, printable, shortened
from attnindex.images import Box, Picture
from attnindex.results import Group, Hit, Illustrated, Match

# Each thumbnail takes up to 21 KB of text, so a notebook shows only the head of a long result.
NOTEBOOK_HITS, NOTEBOOK_GROUPS, NOTEBOOK_MEMBERS = 48, 20, 8
CARD = (200, 150)

_STYLE = f"""<style>
.attnindex {{ font: 13px/1.4 system-ui, sans-serif }}
.attnindex .cards {{ display: flex; flex-wrap: wrap; gap: 16px; margin: 8px 0 20px }}
.attnindex figure {{ margin: 0; overflow-wrap: anywhere }}
.attnindex figcaption {{ margin-top: 4px }}
.attnindex small {{ display: block; opacity: .7 }}
.attnindex .frame {{ position: relative; max-width: 100%; background: #8883 }}
.attnindex .frame img {{ position: absolute; width: 100%; height: 100%; margin: 0 }}
.attnindex .box {{ position: absolute; box-sizing: border-box; border: 2px solid {MATCH};
  outline: 1px solid #000a }}
.attnindex .box b {{ position: absolute; bottom: 100%; padding: 0 2px; color: #000; background: {MATCH};
  font-size: 10px; white-space: nowrap }}
</style>"""


def data_uri(jpeg: bytes) -> str:
    """Return a JPEG as an address."""
    return "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()


def picture_jpeg(picture: Picture) -> bytes:
    """Return a picture as a JPEG for display."""
    return encode(Image.fromarray(picture.pixels), "JPEG")


def page(title: str, *fragments: str) -> str:
    """Return a document that runs no script and loads nothing."""
    policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
    title = escape(printable(title))
    return (
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title>'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
        '<meta name="viewport" content="width=device-width"><meta name="color-scheme" content="light dark">'
        '<body style="margin: 24px; font-family: system-ui, sans-serif">'
        f'<h1 style="font-size: 20px; overflow-wrap: anywhere">{title}</h1>'
        f"{''.join(fragments)}</body></html>\n"
    )


def picture_fragment(title: str, picture: Picture, box: Box | None) -> str:
    """Show one picture, such as a query, under a heading."""
    frame = _frame(picture_jpeg(picture), picture.size, [(box, "")] if box else [], (320, 240))
    return _section(f"<h3>{escape(title)}</h3>{frame}")


def hits_fragment(hits: Illustrated[Hit], most: int = NOTEBOOK_HITS) -> str:
    """Show the first `most` hits with their boxes."""
    cards = [
        _card(
            hits.thumbnail(hit.key),
            hit.size,
            hit.box,
            hit.key,
            f"{hit.score:.3f}",
            metadata_text(hit.metadata),
        )
        for hit in hits[:most]
    ]
    return _section(_cards(counted(len(hits), "hit"), cards, len(hits)))


def groups_fragment(
    groups: Illustrated[Group], most: int = NOTEBOOK_GROUPS, members: int = NOTEBOOK_MEMBERS
) -> str:
    """Show the first `members` of each of the first `most` groups."""
    parts = [f"<p>{counted(len(groups), 'group')}{_shown(min(most, len(groups)), len(groups))}</p>"]
    for number, group in enumerate(groups[:most], 1):
        cards = [_card(groups.thumbnail(m.key), m.size, m.box, m.key) for m in group.members[:members]]
        total = len(group.members)
        parts.append(_cards(f"Group {number}: {counted(total, 'region')}", cards, total))
    return _section("".join(parts))


def matches_fragment(scene: Picture, matches: Sequence[Match]) -> str:
    """Show a scene with its matches boxed and numbered, and their scores."""
    boxes = [(match.box, str(rank)) for rank, match in enumerate(matches, 1)]
    rows = "".join(f"<li>{match.score:.3f} at {match.box}</li>" for match in matches)
    frame = _frame(picture_jpeg(scene), scene.size, boxes, (1200, 1200))
    return _section(f"<h3>Matches: {len(matches)}</h3>{frame}<ol>{rows}</ol>")


def _section(content: str) -> str:
    return f'{_STYLE}<div class="attnindex">{content}</div>'


def _shown(shown: int, total: int) -> str:
    return f" (the first {shown} shown)" if shown < total else ""


def _cards(title: str, cards: Sequence[str], total: int) -> str:
    return f'<h3>{title}{_shown(len(cards), total)}</h3><div class="cards">{"".join(cards)}</div>'


def _card(
    jpeg: bytes | None, size: tuple[int, int], box: Box, key: str, score: str = "", note: str = ""
) -> str:
    caption = f"<b>{score}</b> {escape(shortened(key, 50))}<small>{escape(note[:200])}</small>"
    return (
        f'<figure style="width: {CARD[0]}px" title="{escape(printable(key))}">'
        f"{_frame(jpeg, size, [(box, '')], CARD)}<figcaption>{caption}</figcaption></figure>"
    )


def _frame(
    jpeg: bytes | None, size: tuple[int, int], boxes: Sequence[tuple[Box, str]], room: tuple[int, int]
) -> str:
    width, height = size
    parts = [f'<img alt="" src="{data_uri(jpeg)}">'] if jpeg else []
    for (x0, y0, x1, y1), label in boxes:
        place = (
            f"left: {x0 / width:.2%}; top: {y0 / height:.2%}; "
            f"width: {(x1 - x0) / width:.2%}; height: {(y1 - y0) / height:.2%}"
        )
        parts.append(f'<div class="box" style="{place}">{f"<b>{label}</b>" if label else ""}</div>')
    shown = max(min(room[0], room[1] * width / height), 1)
    style = f"width: {shown:.0f}px; aspect-ratio: {width} / {height}"
    return f'<div class="frame" style="{style}">{"".join(parts)}</div>'
