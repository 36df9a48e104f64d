"""One answer for a photo. All pictures are synthetic."""

import pickle

import numpy as np
import pytest
from PIL import ImageDraw

from attnindex import Answer, Index, PresetError
from tests.support.paths import DATA
from tests.support.prints import NUMBERS, TILTED, UPRIGHT, cover, edition, photo, rectangle, table
from tests.support.staging import BLUE, GREEN, RED, YELLOW, iou, plain_thing, somewhere

pytestmark = pytest.mark.prebuilt

COLOURS = {"red": RED, "green": GREEN, "blue": BLUE}


def view(face, corners=TILTED):
    return photo(table(0), (face, corners))


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    with Index.open(tmp_path_factory.mktemp("identify") / "i.attn") as index:
        index.add_many((f"cover-{n}", cover(n), {"thing": f"cover-{n}", "size": n}) for n in range(4))
        index.add(photo(table(3), (cover(0), UPRIGHT)), "cover-0 again", {"thing": "cover-0"})
        index.add_many((number, edition(number), {"thing": number}) for number in NUMBERS)
        for name, colour in COLOURS.items():
            index.add_many((f"{name}-{n}", plain_thing(n, colour), {"thing": name}) for n in range(3))
        yield index


def things(answer):
    return [hit.metadata["thing"] for hit in answer.candidates]


def test_a_print_is_sure_with_the_hit_that_a_query_verifies(index):
    answer = index.identify(picture := view(cover(1)))
    assert (answer.status, answer.candidates) == ("sure", index.query(picture, k=1, verified=True))
    assert answer.hit.key == "cover-1" and answer.confidence == answer.hit.confidence
    assert pickle.loads(pickle.dumps(answer)) == answer


def test_photos_of_one_thing_are_one_candidate(index):
    assert things(index.identify(view(cover(0)), group_by="thing")) == ["cover-0"]
    assert index.identify(view(cover(0))).status == "sure", "pictures that agree are no rivals"


@pytest.mark.parametrize("views", [1, 14])
def test_two_things_with_one_picture_cannot_be_told_apart(tmp_path, views):
    with Index.open(tmp_path / "i.attn") as index:
        index.add_many((f"large {n}", cover(0), {"thing": "large"}) for n in range(views))
        index.add(cover(0).reduce(2), "small", {"thing": "small"})
        answer = index.identify(view(cover(0)), group_by="thing")
    assert (answer.status, answer.hit, sorted(things(answer))) == ("ambiguous", None, ["large", "small"])
    assert views > 1 or things(answer) == ["large", "small"]
    assert 0.35 <= answer.confidence <= 0.5


@pytest.mark.slow
def test_an_edition_is_sure_if_its_number_shows_and_else_one_of_several(index):
    for number in NUMBERS:
        answer = index.identify(view(edition(number)))
        assert (answer.status, answer.hit.key) == ("sure", number)
    covered = edition(NUMBERS[0])
    ImageDraw.Draw(covered).ellipse((0, 255, 130, 320), (210, 160, 130))
    answer = index.identify(view(covered))
    assert (answer.status, answer.hit, sorted(things(answer))) == ("ambiguous", None, sorted(NUMBERS))
    assert sum(answer.chances) <= 1 and list(answer.chances) == sorted(answer.chances, reverse=True)


@pytest.mark.parametrize("name", COLOURS)
def test_a_thing_without_print_is_likely_by_its_look_also_in_detect(index, name):
    answer = index.identify(picture := plain_thing(7, COLOURS[name]), group_by="thing")
    assert (answer.status, things(answer)[0], answer.hit.verified) == ("likely", name, False)
    assert answer.confidence >= 0.75 and iou(answer.hit.query_box, somewhere(7)) > 0.5
    assert [hit.metadata["thing"] for hit in index.detect(picture, group_by="thing")] == [name]
    assert index.identify(picture, group_by="thing", where={"thing": {"$ne": name}}).hit is None


def test_the_chance_does_not_depend_on_what_the_filter_leaves_out(index, tmp_path):
    picture, where = plain_thing(7, RED), {"thing": {"$in": list(COLOURS)}}
    index.export(tmp_path / "few.attn", where=where)
    with Index.open(tmp_path / "few.attn") as few:
        alone = few.identify(picture, group_by="thing")
    assert alone.chances == pytest.approx(index.identify(picture, group_by="thing", where=where).chances)


@pytest.mark.parametrize(
    "stranger", [view(cover(50)), plain_thing(7, YELLOW), table(5), np.zeros((9, 9), np.uint8)]
)
def test_a_stranger_is_unknown(index, stranger):
    answer = index.identify(stranger, group_by="thing")
    assert (answer.status, answer.hit) == ("unknown", None)


def test_a_box_and_a_filter_choose_among_several_objects(index):
    left, right = (30, 80, 270, 400), (360, 80, 600, 400)
    picture = photo(table(0), (cover(1), rectangle(left)), (cover(2), rectangle(right)))
    assert [index.identify(picture, box=box).hit.key for box in (left, right)] == ["cover-1", "cover-2"]
    assert index.identify(picture, where={"size": 2}).hit.key == "cover-2"
    assert index.identify(picture, group_by="thing").status == "sure", "things in two places are no tie"
    for where in {"size": 99}, lambda _: False:
        answer = index.identify(picture, where=where)
        assert answer == Answer() and (answer.hit, answer.confidence) == (None, 0)


def test_bad_options_and_an_index_without_keypoints_are_refused(index, tmp_path):
    with pytest.raises(TypeError, match="group_by"):
        index.identify(cover(0), group_by=["thing"])
    with (
        Index.open(DATA / "format-1-default.attn", readonly=True) as old,
        pytest.raises(PresetError, match="rebuild"),
    ):
        old.identify(cover(0))
    with Index.open(tmp_path / "empty.attn") as empty:
        assert empty.identify(cover(0)).status == "unknown"
