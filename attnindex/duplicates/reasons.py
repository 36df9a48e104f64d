"""Saying how one version of a photograph differs from the one that is kept."""

from collections.abc import Iterable, Iterator

from attnindex.duplicates import pixels, spares
from attnindex.duplicates.leads import is_grey, tone_shift
from attnindex.duplicates.pairs import MAX_ROUNDED_SCALE, Pair, Surround
from attnindex.images.contents import Fact, Kind

SAME_BYTES = "the same bytes"


def copy_reason(pair: Pair, spare: int) -> str:
    """Say what was done to a picture that the other holds."""
    words = [*_geometry(pair, spare)]
    if not pair.has_same_pixels and pair.is_same_scale:
        words += [*_sharpness(pair, spare)] or ([] if words else [_compression(pair, spare)])
    return ", ".join([*(words or ["the same pixels"]), *_holdings(pair, spare)])


def edit_reason(pair: Pair, member: int, marked: int | None) -> str:
    """Say how an edit differs. `marked` is the picture with added marks, if either has them."""
    if marked is not None:
        words = ["with marks added" if marked == member else "without the marks"]
    else:
        words = [*_geometry(pair, member)]
    tones = [*_tones(pair, member, is_marked=marked is not None)]
    if marked is None and not tones and pair.has_files and not spares.holds_pixels(pair, 1 - member):
        is_held = spares.holds_detail(pair, 1 - member)
        words += ["changed in places" if is_held else "with detail of its own"]
    words += [*tones, *_holdings(pair, member)]
    return "an edit: " + (
        ", ".join(words) or ("the same picture" if pair.has_files else "no file to compare")
    )


def _geometry(pair: Pair, member: int) -> Iterator[str]:
    (x, y), is_transposed = pair.registration.scale, pair.registration.transposed
    if is_transposed != (x * y < 0):
        yield "mirrored"
    if is_transposed or max(x, y) < 0:
        yield "turned"
    if pair.surrounds[1 - member] == Surround.CONTENT:
        yield "a crop"
    if pair.surrounds[member] != Surround.NOTHING:
        yield "padded" if pair.surrounds[member] == Surround.PADDING else "showing more"
    if pair.scales(member).max() > MAX_ROUNDED_SCALE * pair.scales(member).min():
        yield "stretched"
    if pair.is_larger(1 - member):
        yield "smaller"
    elif pair.is_larger(member):
        yield "enlarged" if pair.has_files and spares.holds_detail(pair, 1 - member) else "larger"


def _sharpness(pair: Pair, member: int) -> Iterator[str]:
    if pair.sharpness[1 - member].gain > spares.MIN_FINER_RATIO:
        yield "less sharp"
    elif pair.sharpness[member].gain > spares.MIN_FINER_RATIO:
        yield "sharper"


def _compression(pair: Pair, spare: int) -> str:
    contents = pair.versions[spare].contents
    is_jpeg = contents is not None and contents.steps is not None
    has_lost = spares.has_more_than(pair.reproductions[1 - spare], pair.reproductions[spare])
    return "more compressed" if has_lost or not is_jpeg else "saved again"


def _tones(pair: Pair, member: int, *, is_marked: bool) -> Iterator[str]:
    ours, theirs = pair.overlaps[member], pair.overlaps[1 - member]
    shift = tone_shift(pair, member)
    if abs(shift) > pixels.MAX_TONE_SHIFT:
        yield "brighter" if shift > 0 else "darker"
    elif not is_marked and pixels.has_other_tones(ours, theirs):
        yield "in other tones"
    if is_grey(pair, member):
        yield "grey"
    elif is_grey(pair, 1 - member):
        yield "in colour"
    elif not is_marked and abs(shift) <= pixels.MAX_TONE_SHIFT and pixels.has_other_colours(ours, theirs):
        yield "in other colours"


def _holdings(pair: Pair, member: int) -> Iterator[str]:
    """Say what only one of the two files holds beside its pixels."""
    ours, theirs = pair.versions[member].contents, pair.versions[1 - member].contents
    if not (ours and theirs):
        return
    own, lacking = _kinds(ours.facts - theirs.facts), _kinds(theirs.facts - ours.facts)
    if not spares.holds_alpha(pair, 1 - member):
        own.insert(0, "transparency")
    elif ours.alpha is None and theirs.alpha is not None:
        lacking.insert(0, "transparency")
    if own:
        yield f"with its own {_listed(own)}"
    if lacking := [kind for kind in lacking if kind not in own]:
        yield f"without the {_listed(lacking)}"


def _kinds(facts: Iterable[Fact]) -> list[str]:
    found = {fact.kind for fact in facts}
    return [kind.value for kind in Kind if kind in found]


def _listed(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
