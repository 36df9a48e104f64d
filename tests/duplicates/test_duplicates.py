"""Copies of one photograph, the one to keep, and the pictures that must never be taken for them."""

import io
import os
import pickle
import shutil
from itertools import combinations

import numpy as np
import pytest
from attnindex.vision.grading import gradients_by_block_offset, measure_grade
from PIL import Image, ImageDraw, ImageFilter, ImageOps
from scipy import ndimage
from skimage import data

from attnindex import Index
from attnindex.duplicates.candidates import candidate_pairs
from attnindex.duplicates.groups import Tournament
from attnindex.duplicates.pixels import local_range
from attnindex.images import Picture
from attnindex.vision.keypoints.signatures import MIRRORED_BITS
from tests.support.prints import cover, photo, rectangle, table

pytestmark = pytest.mark.prebuilt


PHOTOS = [Image.fromarray(getattr(data, name)()) for name in ("coffee", "astronaut", "chelsea", "rocket")]
CUP = PHOTOS[0]


def saved(picture, format="JPEG", **options):
    picture.save(file := io.BytesIO(), format, **{"quality": 92, **options})
    return file.getvalue()


def lettered(picture, text="PROOF"):
    picture = picture.copy()
    ImageDraw.Draw(picture).text((90, 170), text, "white", font_size=48)
    return picture


@pytest.fixture
def new(tmp_path):
    def index_of(pictures, *, files=False, **options):
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        folder.mkdir()
        index = Index.open(folder / "i.attn", **options)
        for key, picture in pictures.items():
            (folder / key).write_bytes(content := picture if isinstance(picture, bytes) else saved(picture))
            index.add(folder / key if files else content, key, {"key": key})
        return index

    return index_of


COPIES = {
    "smaller": lambda p: p.reduce(2),
    "more compressed": lambda p: saved(Image.open(io.BytesIO(saved(p, quality=20))), "PNG"),
    "less sharp": lambda p: p.filter(ImageFilter.GaussianBlur(1.6)),
    "a crop": lambda p: p.crop((70, 20, 440, 280)),
    "padded": lambda p: ImageOps.expand(p, (0, 150), (20, 20, 24)),
    "the same bytes": lambda p: p,
}


@pytest.mark.parametrize("files", [False, True])
@pytest.mark.parametrize("reason", COPIES)
@pytest.mark.slow
def test_the_original_leads_each_kind_of_copy(new, reason, files):
    found = new({"a": CUP, "b": COPIES[reason](CUP), "other": PHOTOS[1]}, files=files).duplicates()
    assert (found, found.reasons, found.match) == ([["a", "b"]], {"b": reason}, "copy")
    assert pickle.loads(pickle.dumps(found)).reasons == found.reasons


@pytest.mark.parametrize(
    "change", [ImageOps.mirror, lambda p: p.rotate(270, expand=True), lambda p: p.resize((300, 300))]
)
def test_mirrored_turned_and_stretched_copies_are_found(new, change):
    assert list(map(sorted, new({"a": CUP, "b": change(CUP)}).duplicates())) == [["a", "b"]]


def test_an_enlargement_and_an_export_stand_behind_the_original(new):
    exif = Image.Exif()
    exif[0x010F] = "Maker"
    larger = new({"a": CUP.resize((1200, 800), Image.BICUBIC), "b": CUP}, files=True).duplicates()
    export = new({"a": saved(CUP, quality=98), "b": saved(CUP, exif=exif)}).duplicates()
    assert larger == export == [["b", "a"]]
    assert (larger.reasons, export.reasons) == ({"a": "enlarged"}, {"a": "further from the camera's file"})


def test_a_sharp_crop_is_not_lost_to_a_thumbnail_of_the_whole(new):
    assert new({"whole": CUP.reduce(2), "crop": CUP.crop((100, 50, 500, 350))}, files=True).duplicates() == []


@pytest.mark.parametrize("previews", [True, False])
@pytest.mark.parametrize(
    "edit", [lettered, lambda p: p.point(lambda level: 0.7 * level), lambda p: p.convert("L")]
)
@pytest.mark.slow
def test_an_edit_is_no_copy(new, edit, previews):
    index = new({"a": edit(CUP), "b": CUP}, previews=previews)
    assert index.duplicates() == []
    assert index.duplicates(match="edit") == index.duplicates(match="shot") == [["b", "a"]]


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
def test_small_print_is_read_in_the_originals_or_the_pair_is_left_out(new):
    pages = {"a": saved(bill(135), "PNG"), "b": bill(135).resize((1000, 1415)), "c": saved(bill(185), "PNG")}
    assert (
        new(pages, files=True).duplicates()
        == new(pages, files=True, previews=False).duplicates()
        == [["a", "b"]]
    )
    assert new(pages).duplicates() == []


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
    **{
        f"one first {format}": [
            saved(CUP, format, save_all=True, append_images=[p.resize(CUP.size)]) for p in PHOTOS[2:]
        ]
        for format in ("TIFF", "GIF", "PNG", "WEBP")
    },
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
        assert not any(str(small) in group for group in index.duplicates())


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


def test_local_range_and_block_gradients_equal_plain_references():
    pixels = np.random.default_rng(0).integers(0, 30, (33, 41, 3), np.uint8)
    green = pixels[..., 1].astype(np.float32)
    expected = ndimage.maximum_filter(green, 7, mode="nearest") - ndimage.minimum_filter(
        green, 7, mode="nearest"
    )
    np.testing.assert_array_equal(local_range(green, 3), expected)
    across, down = (
        abs(np.diff(green, axis=axis))[:32, :40].clip(max=12).sum(axis=1 - axis) for axis in (1, 0)
    )
    np.testing.assert_array_equal(
        gradients_by_block_offset(pixels) - 1, [steps.reshape(-1, 8).sum(axis=0) for steps in (across, down)]
    )


def test_damage_grows_with_compression_and_with_a_palette():
    def damage(content):
        return measure_grade(
            Picture(np.asarray(Image.open(io.BytesIO(content)).convert("RGB")), CUP.size)
        ).damage

    clean, fair, poor, palette = map(
        damage, [saved(CUP, "PNG"), saved(CUP, quality=60), saved(CUP, quality=15), saved(CUP, "GIF")]
    )
    assert clean < fair < poor and palette > clean + 30
