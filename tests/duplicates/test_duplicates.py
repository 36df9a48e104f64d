"""Copies of one photograph, the one to keep, and the pictures that must never be taken for them."""

import os
import pickle
import shutil
from itertools import combinations

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter, ImageOps
from scipy import ndimage

from attnindex import Index
from attnindex.duplicates.candidates import candidate_pairs
from attnindex.duplicates.groups import Tournament
from attnindex.duplicates.pixels import local_range
from attnindex.vision.keypoints.signatures import MIRRORED_BITS
from tests.support.prints import cover, photo, rectangle, table
from tests.support.versions import CUP, PHOTOS, lettered, reopened, saved

pytestmark = pytest.mark.prebuilt


COPIES = {
    "smaller": lambda p: p.reduce(2),
    "more compressed": lambda p: saved(reopened(saved(p, quality=20)), "PNG"),
    "saved again": lambda p: saved(reopened(saved(p)), quality=99),
    "less sharp": lambda p: p.filter(ImageFilter.GaussianBlur(1.6)),
    "a crop": lambda p: p.crop((70, 20, 440, 280)),
    "padded": lambda p: ImageOps.expand(p, (0, 150), (20, 20, 24)),
    "mirrored": ImageOps.mirror,
    "turned": lambda p: p.rotate(270, expand=True),
    "mirrored, turned, smaller": lambda p: p.transpose(Image.Transpose.TRANSPOSE).reduce(2),
    "stretched, smaller": lambda p: p.resize((300, 300)),
    "enlarged": lambda p: p.resize((1200, 800), Image.BICUBIC),
    "the same pixels": lambda p: saved(reopened(saved(p)), "PNG"),
    "the same bytes": lambda p: p,
}


@pytest.mark.parametrize("reason", COPIES)
@pytest.mark.slow
def test_the_original_leads_each_kind_of_copy_and_the_reason_names_it(new, reason):
    found = new({"a": CUP, "b": COPIES[reason](CUP), "other": PHOTOS[1]}).duplicates()
    assert (found, found.reasons, found.match) == ([["a", "b"]], {"b": reason}, "copy")
    assert pickle.loads(pickle.dumps(found)).reasons == found.reasons


def test_without_a_file_only_the_same_bytes_are_a_copy_and_a_file_leads(new, tmp_path):
    index = new({"a": CUP, "b": CUP, "small": CUP.reduce(2)}, files=False)
    assert index.duplicates() == [["a", "b"]] and index.duplicates(match="edit") == [["a", "b", "small"]]
    assert index.copies_of(saved(CUP, quality=70)) == [] != index.copies_of(saved(CUP, quality=70), "edit")
    (tmp_path / "z.jpg").write_bytes(saved(CUP.reduce(2)))
    index.add(tmp_path / "z.jpg", "z")
    assert index.duplicates() == [["a", "b"], ["z", "small"]]
    assert index.duplicates(match="edit") == [["z", "small", "a", "b"]]


def test_a_sharp_crop_is_not_lost_to_a_thumbnail_of_the_whole(new):
    assert new({"whole": CUP.reduce(2), "crop": CUP.crop((100, 50, 500, 350))}).duplicates() == []


EDITS = {
    "with marks added": lettered,
    "darker": lambda p: p.point(lambda level: 0.7 * level),
    "brighter": lambda p: p.point(lambda level: 1.3 * level),
    "grey": lambda p: saved(p.convert("L"), quality=98),
}


@pytest.mark.parametrize(("files", "previews"), [(True, True), (True, False), (False, True)])
@pytest.mark.parametrize("reason", EDITS)
@pytest.mark.slow
def test_an_edit_is_no_copy_and_its_original_leads(new, reason, files, previews):
    index = new({"a": EDITS[reason](CUP), "b": CUP}, files=files, previews=previews)
    assert index.duplicates() == []
    found = index.duplicates(match="edit")
    assert found == index.duplicates(match="shot") == [["b", "a"]] and found.reasons == {
        "a": f"an edit: {reason}"
    }


def test_an_edit_is_found_with_neither_file_nor_preview(new):
    index = new({"a": lettered(CUP), "b": CUP}, files=False, previews=False)
    assert index.duplicates(match="edit") == [["b", "a"]]


def test_a_jpeg_leads_its_brightened_version_though_nothing_is_clipped(new):
    dim = saved(CUP.point(lambda level: 0.6 * level), quality=80)
    lifted = saved(reopened(dim).point(lambda level: 1.4 * level), quality=95)
    assert new({"a": lifted, "b": dim}).duplicates(match="edit") == [["b", "a"]]


OUTLINED = {"stroke_width": 3, "stroke_fill": "black"}


def title_page(title):
    page = Image.new("RGB", (420, 600), (250, 246, 235))
    page.paste(PHOTOS[1].resize((200, 200)), (110, 370))
    for row, line in enumerate(["A SHORT", "HISTORY OF", title, "with notes by the author"]):
        size = 30 if row > 2 else 56
        ImageDraw.Draw(page).text((210, 50 + 80 * row), line, "navy", anchor="mt", font_size=size)
    return page


@pytest.mark.parametrize(
    ("picture", "place", "colour", "style"),
    [
        *((PHOTOS[1], (150, 380), "white", {"font_size": size, "stroke_width": 2}) for size in (30, 40, 56)),
        (CUP, (60, 150), "white", {"font_size": 70, **OUTLINED}),
        (PHOTOS[2], (60, 150), "yellow", {"font_size": 50, **OUTLINED}),
        (title_page("COFFEE"), (40, 150), "red", {"font_size": 90, "stroke_width": 3}),
    ],
)
@pytest.mark.slow
def test_a_caption_is_an_edit_whether_bold_outlined_or_across_print(new, picture, place, colour, style):
    ImageDraw.Draw(marked := picture.copy()).text(place, "SAMPLE", colour, **style)
    index = new({"a": marked, "b": picture})
    found = index.duplicates(match="edit")
    assert (found, found.reasons) == ([["b", "a"]], {"a": "an edit: with marks added"})
    assert index.duplicates() == []


@pytest.mark.parametrize("files", [False, True])
def test_a_photo_leads_a_screenshot_of_it(new, files):
    screen = Image.new("RGB", (420, 640), "white")
    screen.paste(CUP.resize((420, 280)), (0, 160))
    for y in 20, 110, 470, 520:
        ImageDraw.Draw(screen).text((20, y), "12:30 Ann shared a photo", "black", font_size=24)
    found = new({"a": screen, "b": CUP}, files=files).duplicates(match="edit")
    assert (found, found.reasons) == ([["b", "a"]], {"a": "an edit: with marks added"})


def card(seed, art_height=64):
    """One of a game's cards, which share their frame. Its art is a night sky of its own."""
    picture, random = PHOTOS[1].resize((230, 320)), np.random.default_rng(seed)
    sky = random.normal(30, 6, (art_height, 200)) + 170 * (random.random((art_height, 200)) < 0.05)
    picture.paste(Image.fromarray(sky.clip(0, 255).astype(np.uint8)), (16, 224))
    return picture


def test_sibling_cards_are_no_edits_because_much_of_their_detail_is_replaced(new):
    assert new({"a": card(0), "b": card(1)}).duplicates(match="edit") == []
    # The same change in a narrow strip passes for a mark, so it is the amount that tells the cards apart.
    assert len(new({"a": card(0, 16), "b": card(1, 16)}).duplicates(match="edit")) == 1


@pytest.mark.parametrize("files", [False, True])
@pytest.mark.parametrize("bend", [0, 0.015])
@pytest.mark.slow
def test_a_zoom_is_told_from_a_sharper_crop_by_the_bend_of_the_lens(new, bend, files):
    y, x = np.mgrid[-1:1:360j, -1:1:540j]
    stretch = 1 + bend * (x * x + y * y)
    places = [300 + 180 * y * stretch, 450 + 270 * x * stretch]
    part = np.dstack([ndimage.map_coordinates(np.asarray(band), places, order=1) for band in WALL.split()])
    index = new({"whole": WALL.resize((600, 400)), "part": Image.fromarray(part)}, files=files)
    assert index.duplicates(match="edit") == ([] if bend else [["whole", "part"]])


def bill(amount):
    page, random = Image.new("RGB", (1240, 1754), "white"), np.random.default_rng(0)
    draw = ImageDraw.Draw(page)
    for row in range(30):
        draw.text(
            (120, 200 + 44 * row),
            "".join(random.choice(list("abcdefghik  mnoprstu"), 60)),
            "black",
            font_size=28,
        )
    draw.text((120, 1600), f"Total {amount}", "black", font_size=14)
    return page


@pytest.mark.slow
def test_small_print_is_read_in_the_originals(new):
    pages = {"a": saved(bill(135), "PNG"), "b": bill(135).resize((1000, 1415)), "c": saved(bill(185), "PNG")}
    assert new(pages).duplicates() == new(pages, previews=False).duplicates() == [["a", "b"]]
    assert new(pages, files=False).duplicates() == []


@pytest.mark.slow
def test_another_page_of_one_form_is_no_edit_but_a_stamped_one_is(new):
    ImageDraw.Draw(stamped := bill(135)).text((700, 1580), "PAID", "red", font_size=90)
    index = new({"a": bill(135), "other": bill(4078), "stamped": stamped})
    assert index.duplicates(match="edit") == [["a", "stamped"]]


@pytest.mark.parametrize("quality", [20, 40, 70])
@pytest.mark.slow
def test_a_recompressed_scan_is_known_but_not_with_another_digit(new, quality):
    def scan(amount):
        grain = np.random.default_rng(0).normal(0, 3, (1754, 1240, 1))
        return saved(Image.fromarray((np.asarray(bill(amount)) + grain).clip(0, 255).astype(np.uint8)))

    index = new({"a": scan(135), "b": scan(185)})
    assert [hit.key for hit in index.copies_of(saved(reopened(scan(135)), quality=quality))] == ["a"]


def frame(step, blur=0):
    """One of a burst, in which a small thing moves and the hand shakes."""
    scene = CUP.copy()
    scene.paste(PHOTOS[1].resize((40, 40)), (100 + 70 * step, 320))
    return scene.crop((3 * step, step, 580 + 3 * step, 390 + step)).filter(ImageFilter.GaussianBlur(blur))


@pytest.mark.slow
def test_a_burst_is_grouped_only_as_shots_with_the_sharpest_first(new):
    index = new({"a": frame(0, 1.2), "b": frame(1), "c": frame(2, 0.9), "other": PHOTOS[2]})
    assert index.duplicates() == index.duplicates(match="edit") == []
    assert index.duplicates(match="shot") == [["b", "a", "c"]]


@pytest.mark.slow
def test_a_fixed_camera_shows_one_scene_wherever_people_stand(new):
    frames = {"a": CUP.copy(), "b": CUP.copy()}
    for picture, places in zip(frames.values(), [(40, 260), (150, 470)], strict=True):
        for x in places:
            picture.paste(PHOTOS[1].crop((100, 20, 330, 500)).resize((60, 130)), (x, 200))
    assert new(frames).duplicates(match="edit") == [] and len(new(frames).duplicates(match="shot")) == 1


def test_two_cards_of_one_game_are_no_shots(new):
    cards = {"a": card(0, 40), "b": card(1, 40)}
    for picture, art in zip(cards.values(), PHOTOS[2:], strict=True):
        picture.paste(art.resize((200, 90)), (16, 12))
    assert new(cards).duplicates(match="shot") == []


WALL = cover(2, (900, 600))
OTHER_PICTURES = {
    "another angle": (
        WALL,
        photo(table(0, WALL.size), (WALL, ((-20, -30), (930, -5), (915, 610), (-5, 640)))),
    ),
    "a pan": (WALL.crop((0, 0, 640, 480)), WALL.crop((150, 60, 790, 540))),
    "another title": (title_page("COFFEE"), title_page("BRIDGES")),
    "blank pages": (Image.new("RGB", (400, 560), "white"),) * 2,
    "one frame": tuple(photo(WALL, (PHOTOS[n], rectangle((150, 100, 750, 500)))) for n in (2, 3)),
}


@pytest.mark.parametrize("case", OTHER_PICTURES)
@pytest.mark.slow
def test_other_pictures_are_neither_copies_nor_edits(new, case):
    index = new(dict(zip("ab", OTHER_PICTURES[case], strict=True)))
    assert index.duplicates() == index.duplicates(match="edit") == []


def test_a_shared_part_does_not_chain_two_pictures(new):
    left, *rights = (np.asarray(each.resize((400, 400))) for each in PHOTOS[:3])
    pictures = [left, *(np.hstack([left, right]) for right in rights)]
    (group,) = new(dict(zip(["part", "a", "b"], map(Image.fromarray, pictures), strict=True))).duplicates()
    assert group in (["a", "part"], ["b", "part"])


@pytest.mark.slow
def test_the_result_depends_on_neither_the_order_nor_the_workers(new):
    pictures = {
        str(width): CUP.resize((width, width * 2 // 3), Image.LANCZOS) for width in (320, 600, 200, 450)
    }
    index, steps, expected = new(pictures), [], [["600", "450", "320", "200"]]
    assert index.duplicates(progress=lambda *step: steps.append(step)) == expected
    assert new(dict(reversed(pictures.items()))).duplicates(workers=1) == expected
    assert steps == [(done, 4) for done in range(1, 5)]
    assert index.duplicates(where={"key": {"$in": ["200", "320"]}}) == [["320", "200"]]
    with pytest.raises(ValueError, match="'copy', 'edit', 'shot'"):
        index.duplicates(match="any")


@pytest.mark.slow
def test_a_group_is_whole_though_each_image_is_paired_with_only_a_few(new):
    index = new({f"{quality}": saved(CUP.reduce(2), quality=quality) for quality in range(70, 94)})
    assert list(map(len, index.duplicates())) == [24]


@pytest.mark.parametrize("seed", range(3))
def test_a_group_costs_fewer_than_two_comparisons_for_each_member(seed):
    random, compared = np.random.default_rng(seed), []
    quality, pairs = random.permutation(24), random.permutation(list(combinations(range(24), 2))).tolist()

    def compare(pairs):
        compared.extend(pairs)
        return ((int(quality[b] > quality[a]), ("worse", "worse")) for a, b in pairs)

    (group,) = Tournament(compare).groups(range(24), pairs)
    assert group[0] == (quality.argmax(), "") and len(group) == 24 and len(compared) < 2 * 24


@pytest.mark.skipif(os.name != "posix", reason="needs links")
def test_only_distinct_unchanged_files_are_listed(tmp_path):
    real, copy, gone, changed, small = (
        tmp_path / f"{name}.jpg" for name in ("real", "z", "gone", "changed", "small")
    )
    real.write_bytes(saved(CUP))
    small.write_bytes(saved(CUP.reduce(2)))
    (tmp_path / "a link.jpg").symlink_to(real)
    os.link(real, tmp_path / "s hard link.jpg")
    for file in copy, gone, changed:
        shutil.copy(real, file)
    with Index.open(tmp_path / "i.attn") as index:
        index.sync(tmp_path)
        index.add(real, "another key")
        gone.unlink()
        changed.write_bytes(saved(PHOTOS[1]))
        assert index.duplicates() == [[str(real), str(copy), str(small)]]
        assert {hit.key for hit in index.copies_of(real)} == {str(copy), str(small), str(gone)}
        for file in real, copy, tmp_path / "s hard link.jpg":
            file.unlink()
        assert index.duplicates() == index.duplicates(match="shot") == []


@pytest.mark.slow
def test_copies_of_answers_for_an_upload_without_adding_it(new):
    shot = frame(1).rotate(2, Image.Resampling.BICUBIC).crop((12, 12, 568, 378))
    index = new(
        {"cup": CUP, "marked": lettered(CUP), "small": CUP.reduce(2), "other": PHOTOS[1], "shot": shot}
    )

    def keys(upload, *arguments):
        return sorted(hit.key for hit in index.copies_of(upload, *arguments))

    upload = saved(ImageOps.mirror(CUP), quality=70)
    assert keys(upload) == keys(saved(CUP)) == ["cup", "small"] and keys(PHOTOS[2]) == []
    assert keys(upload, "edit") == ["cup", "marked", "small"] and "shot" in keys(upload, "shot")
    assert keys(upload, "edit", {"key": "marked"}) == ["marked"]
    first = index.copies_of(saved(CUP))[0]
    assert (first.key, first.score, first.verified, len(index)) == ("cup", 1, True, 5)


def test_objects_of_one_photo_are_no_copies(tmp_path):
    with Index.open(tmp_path / "i.attn") as index:
        index.add_many(
            [("whole", WALL), ("a", WALL, None, (0, 0, 500, 500)), ("b", WALL, None, (9, 9, 500, 500))]
        )
        assert index.duplicates() == [] and [hit.key for hit in index.copies_of(WALL)] == ["whole"]


def test_a_preset_without_keypoints_finds_equal_files(new):
    assert new({}, preset="roi").duplicates() == new({}).copies_of(CUP) == []
    index = new({"a": CUP, "b": CUP, "c": PHOTOS[1]}, preset="roi")
    assert index.duplicates() == [["a", "b"]] and [hit.key for hit in index.copies_of(saved(CUP))] == [
        "a",
        "b",
    ]


def test_candidate_pairs_are_those_that_share_signatures_as_they_are_or_mirrored():
    random = np.random.default_rng(0)
    signatures = list(random.integers(0, 2**64, (300, 120), np.uint64))
    noise = np.bitwise_and.reduce(random.integers(0, 2**64, (4, 120), np.uint64))
    signatures[7], signatures[200][:60] = signatures[3] ^ noise, (signatures[50] ^ noise ^ MIRRORED_BITS)[:60]
    assert candidate_pairs(signatures) == [[3, 7], [50, 200]]


def test_local_range_equals_a_plain_reference():
    grey = np.random.default_rng(0).integers(0, 30, (33, 41)).astype(np.float32)
    highest, lowest = (
        each(grey, 7, mode="nearest") for each in (ndimage.maximum_filter, ndimage.minimum_filter)
    )
    np.testing.assert_array_equal(local_range(grey, 3), highest - lowest)


def test_differences_mark_what_changed_and_not_size_or_compression(new):
    versions = {"small": saved(CUP.reduce(2), quality=60), "grey": CUP.convert("L"), "marked": lettered(CUP)}
    index = new({"a": CUP, "same": CUP, "crop": CUP.crop((300, 0, 600, 400)), "other": PHOTOS[1], **versions})
    assert not any(index.differences(key, "a").any() for key in ("same", "small", "crop"))
    assert index.differences("grey", "a").mean() > 0.8 and index.differences("other", "a") is None
    rows, columns = np.nonzero(index.differences("marked", "a"))
    assert 85 < rows.min() < rows.max() < 125 and 40 < columns.min() < 60 < 120 < columns.max() < 145
    whole = index.differences("a", "crop")
    assert whole[:, :155].all() and not whole[:, 165:].any()
    fileless = new({"a": CUP, **versions}, files=False)
    assert not fileless.differences("small", "a").any() and fileless.differences("grey", "a").mean() > 0.8
