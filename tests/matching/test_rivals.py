"""Synthetic editions that differ in one word are rivals, and only the one in view is verified."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter, ImageOps

from attnindex import Index
from tests.support.prints import NUMBERS, PLATE, TILTED, UPRIGHT, cover, edition, photo, table

pytestmark = [pytest.mark.prebuilt, pytest.mark.slow]


def view(face, ground=0, corners=TILTED):
    return photo(table(ground), (face, corners), light=(0.9, 0.8, 0.7))


def sure(hits):
    return [hit.key for hit in hits if hit.verified]


def filled(path, pictures):
    index = Index.open(path / "i.attn", previews=False)
    index.add_many([(key, picture, {"key": key, "design": 7}) for key, picture in pictures.items()])
    return index


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    with filled(tmp_path_factory.mktemp("rivals"), {number: edition(number) for number in NUMBERS}) as index:
        index.add(cover(1), "other")
        yield index


@pytest.mark.parametrize("number", NUMBERS)
def test_the_edition_in_view_is_first_and_alone_verified_by_every_route(index, number):
    picture = view(edition(number))
    hits = index.query(picture)
    assert hits[0].key == number and sure(hits) == [number]
    assert sum(hit.confidence for hit in hits) <= 1
    assert index.query(picture, k=1, verified=True) == index.query(picture, min_confidence=0.7) == hits[:1]
    assert sure(index.detect(picture)) == sure(index.query(picture, exact=True)) == [number]


def test_an_edition_that_is_not_stored_is_none_of_them(index):
    assert sure(index.query(view(edition("548/291")))) == []
    assert sure(index.query(view(edition(NUMBERS[0])), where={"key": {"$ne": NUMBERS[0]}})) == []


def test_a_view_that_cannot_tell_verifies_none(index):
    covered, blurred = edition(NUMBERS[0]), edition(NUMBERS[0])
    ImageDraw.Draw(covered).ellipse((0, 255, 130, 320), (210, 160, 130))
    blurred.paste(blurred.crop(PLATE).filter(ImageFilter.GaussianBlur(5)), PLATE)
    cut = view(edition(NUMBERS[0]), corners=np.add(UPRIGHT, (0, 140)))
    for picture in view(covered), view(blurred), cut:
        hits = index.query(picture)
        assert sure(hits) == [] and sum(hit.confidence for hit in hits) <= 1
    for picture in view(covered), cut:  # A filtered image has no say.
        assert sure(index.query(picture, where={"key": NUMBERS[0]})) == [NUMBERS[0]]


def test_images_of_one_group_are_no_rivals(index):
    cut = view(edition(NUMBERS[0]), corners=np.add(UPRIGHT, (0, 140)))
    assert (
        index.query(cut, group_by="design")[0].verified and index.detect(cut, group_by="design")[0].verified
    )
    assert index.explain(cut, NUMBERS[0], group_by="design").verified


def test_photos_of_one_thing_all_stay_verified_and_the_best_agreeing_is_first(tmp_path):
    views = {
        f"view {n}": photo(table(n), (edition(NUMBERS[0]), UPRIGHT), light=(1 - n / 9, 0.9, 0.8))
        for n in range(1, 4)
    }
    with filled(tmp_path, {**views, "flat": edition(NUMBERS[0])}) as index:
        hits = index.query(view(edition(NUMBERS[0])))
        assert len(sure(hits)) == 4 and sorted(hits, key=lambda hit: -hit.confidence) == hits
        index.add(edition(NUMBERS[1]), "rival")
        assert sorted(sure(index.query(view(edition(NUMBERS[0]))))) == ["flat", *views]
        hits = index.query(view(edition(NUMBERS[1])))  # The number is hardly legible in the stored photos.
        assert set(sure(hits)) <= {"rival"} and max(hits, key=lambda hit: hit.confidence).key == "rival"


@pytest.mark.parametrize("number", [3, 7])
def test_photos_on_grounds_of_a_like_grain_are_no_rivals(tmp_path, number):
    views = {str(n): photo(table(n), (cover(number), (UPRIGHT, TILTED)[n % 2])) for n in range(6)}
    with filled(tmp_path, views) as index:
        assert sorted(sure(index.query(photo(table(30), (cover(number), TILTED))))) == list(views)


def test_the_right_one_of_many_editions_is_found_whatever_the_order_of_adds(tmp_path):
    numbers = [f"{n * 7919 % 10**6:06}" for n in range(1, 61)]
    answers = []
    for name, order in ("rising", numbers), ("falling", numbers[::-1]):
        (tmp_path / name).mkdir()
        with filled(tmp_path / name, {number: edition(number, size=22) for number in order}) as index:
            answers.append(
                [index.query(view(edition(number, size=22)), k=1, verified=True) for number in numbers[::12]]
            )
    assert answers[0] == answers[1] and list(map(sure, answers[0])) == [[number] for number in numbers[::12]]


def test_one_other_word_is_caught_with_no_rival_stored(tmp_path):
    with filled(tmp_path, {"pinot": edition("PINOT", size=26)}) as index:
        assert sure(index.query(view(edition("PINOT", size=26)))) == ["pinot"]
        assert sure(index.query(view(edition("SYRAH", size=26)))) == []


def test_a_scrap_that_two_things_share_verifies_nothing(tmp_path):
    def note(seed):
        face = cover(seed)
        face.paste(cover(99, (90, 90)), (10, 10))
        return face

    with filled(tmp_path, {"five": note(5)}) as index:
        assert sure(index.query(view(note(6)))) == []


def test_one_word_that_two_notices_share_verifies_nothing(tmp_path):
    def notice(text, size):
        sheet = Image.new("RGB", (400, 400), "white")
        ImageDraw.Draw(sheet).multiline_text((200, 300), text, "black", anchor="mm", font_size=size)
        return sheet

    stored = notice("please select\nan image", 16)
    stored.paste(cover(1, (200, 240)), (20, 20))
    with filled(tmp_path, {"menu": stored}) as index:
        assert sure(index.query(notice("This image does\nnot exist.", 40))) == []


def test_explain_names_the_rival_and_shows_where_it_looked(index, tmp_path):
    picture = view(edition(NUMBERS[0]))
    for hit in index.query(picture, k=3):
        why = index.explain(picture, hit.key)
        assert (why.confidence, why.score) == (hit.confidence, hit.score)
        assert why.rival in set(NUMBERS) - {hit.key} and (hit.verified or why.rival == NUMBERS[0])
        y, x = np.unravel_index(why.contested.argmax(), why.contested.shape) / np.divide(
            why.contested.shape, (320, 240)
        )
        assert PLATE[0] < x < PLATE[2] and PLATE[1] < y < PLATE[3]
    why.save(tmp_path / "why.png")
    assert (np.asarray(Image.open(tmp_path / "why.png")) == (200, 40, 255)).all(axis=2).any()
    alone = index.explain(picture, NUMBERS[0], where={"key": NUMBERS[0]})
    assert alone.rival is alone.contested is None


@pytest.mark.parametrize("ground", ["white", "black", "midnightblue"])
def test_a_transparent_logo_is_verified_on_any_ground_but_not_in_another_ink(tmp_path, ground):
    def logo(ink):
        shapes = cover(3).convert("L").point(lambda level: 255 * (level % 97 < 40))
        return Image.merge(
            "RGBA",
            [*Image.new("RGB", shapes.size, ink).split(), ImageOps.expand(ImageOps.crop(shapes, 12), 12)],
        )

    def sign(ink):
        return view(Image.alpha_composite(Image.new("RGBA", (240, 320), ground), logo(ink)))

    with filled(tmp_path, {"logo": logo("darkorange")}) as index:
        assert sure(index.query(sign("darkorange"))) == ["logo"]
        assert sure(index.query(sign("deepskyblue"))) == []


def test_verified_takes_a_bool_and_min_confidence_a_chance(index):
    picture = view(edition(NUMBERS[0]))
    for call in index.query, index.detect:
        for value in 0.9, 1, "yes", None:
            with pytest.raises(TypeError, match="min_confidence"):
                call(picture, verified=value)
        with pytest.raises(ValueError, match="min_confidence"):
            call(picture, min_confidence=90)
        (hit,) = call(picture, verified=np.True_)
        assert call(picture, min_confidence=hit.confidence) == [hit]
        assert call(picture, min_confidence=hit.confidence + 1e-5) == []
