"""A verified hit is the very object, also among siblings, and by every route. The siblings are synthetic."""

import shutil

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter
from skimage import data

from attnindex import Index
from attnindex.matching.confidence import MIN_VERIFIED_CONFIDENCE
from attnindex.matching.verdict import Judge
from attnindex.vision.keypoints.record import Keypoints, pack_places
from tests.support.paths import DATA
from tests.support.prints import TILTED, UPRIGHT, cover, photo, table
from tests.support.storage import open_raw
from tools.datasets.camera import photograph, scan
from tools.datasets.siblings import KINDS, Studio

SCENES = "astronaut", "chelsea", "coffee", "rocket", "camera", "coins"


def card(number):
    """One frame for all, with a picture and a name of its own."""
    face = cover(90)
    face.paste(Image.fromarray(getattr(data, SCENES[number])()).resize((190, 130)), (25, 50))
    ImageDraw.Draw(face).rectangle((25, 12, 215, 42), "white")
    ImageDraw.Draw(face).text((30, 14), SCENES[number], "black", font_size=24)
    return face


def view(number):
    return photo(table(number), (card(number), TILTED), light=(0.9, 0.8, 0.7))


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    with Index.open(tmp_path_factory.mktemp("verdicts") / "cards.attn", previews=False) as index:
        index.add_many({SCENES[number]: card(number) for number in range(4)} | {"cover": cover(0)})
        yield index


def sure(hits):
    assert all(
        hit.verified == (hit.confidence >= MIN_VERIFIED_CONFIDENCE) and 0 <= hit.confidence <= 1
        for hit in hits
    )
    return [hit.key for hit in hits if hit.verified]


@pytest.mark.parametrize("number", range(6))
@pytest.mark.slow
def test_a_card_is_verified_as_itself_or_as_none(index, number):
    expected = [SCENES[number]] if number < 4 else []
    hits = index.query(view(number))
    assert sure(hits) == sure(index.detect(view(number))) == expected
    assert hits[-1].key == "cover" and hits[-1].confidence == 0
    assert number >= 4 or (hits[0].key, hits[0].confidence > 0.9) == (expected[0], True)


@pytest.mark.parametrize("order", [(1, 2, 0), (2, 0, 1), (2, 1, 0)])
@pytest.mark.slow
def test_the_same_design_in_other_colours_is_not_verified(index, order):
    flavour = Image.fromarray(np.asarray(cover(0))[..., order])
    assert sure(index.query(photo(table(1), (cover(0), TILTED)))) == ["cover"]
    view = photo(table(1), (flavour, TILTED))
    assert sure(index.query(view)) == sure(index.detect(view)) == []


def glare(picture):
    spot = Image.new("L", picture.size)
    ImageDraw.Draw(spot).ellipse((290, 170, 350, 240), 255)
    picture.paste("white", mask=spot.filter(ImageFilter.GaussianBlur(12)))
    return picture


def thumb(picture):
    ImageDraw.Draw(picture).ellipse((150, 300, 280, 355), (210, 160, 130))
    return picture


@pytest.mark.parametrize("spoil", [glare, thumb, lambda picture: picture.filter(ImageFilter.GaussianBlur(2))])
def test_glare_a_thumb_and_blur_are_no_differences(index, spoil):
    assert sure(index.query(spoil(photo(table(0), (card(0), UPRIGHT))))) == ["astronaut"]


@pytest.mark.slow
def test_the_rates_of_right_and_false_verdicts_stay_where_they_are(tmp_path):
    """These series are of other photos and seeds than those that the weights were fitted to."""
    for name in (*SCENES, "brick", "grass", "gravel", "hubble_deep_field", "immunohistochemistry"):
        pixels = getattr(data, name)()
        for number, part in enumerate([pixels[:256, :256], pixels[-256:, -256:].swapaxes(0, 1)]):
            Image.fromarray(part).save(tmp_path / f"{name}-{number}.png")
    studio, rates = Studio(sorted(tmp_path.iterdir()), []), []
    with Index.open(tmp_path / "series.attn", previews=False) as index:
        for series, kind in enumerate(["card", "document", "sign", "packet"] * 4):
            random = np.random.default_rng([7, series])
            things = [KINDS[kind](studio, np.random.default_rng([8, series]), random) for _ in range(4)]
            index.add_many((f"{series} {n}", thing, {"series": series}) for n, thing in enumerate(things))
            for n, thing in enumerate(things):
                found = sure(index.query(photograph(thing, table(n), random), where={"series": series}))
                rates.append((f"{series} {n}" in found, bool(set(found) - {f"{series} {n}"})))
    right, false = np.mean(rates, axis=0)
    assert right >= 0.7 and false <= 0.02, (right, false)


FIELDS = "score", "box", "query_box", "verified", "confidence", "outline"


def same(hit, why):
    return [getattr(hit, name) for name in FIELDS] == [getattr(why, name) for name in FIELDS]


@pytest.mark.slow
def test_explain_gives_the_hit_of_each_route(tmp_path):
    with Index.open(tmp_path / "i.attn", previews=False) as index:
        index.add_many({"view": view(0), "astronaut": card(0), "chelsea": card(1)})
        picture, box = view(0), (140, 60, 570, 440)
        assert all(same(hit, index.explain(picture, hit.key)) for hit in index.query(picture))
        for options in {}, {"box": box}:
            hits = index.similar("view", **options)
            assert sure(hits) == ["astronaut"]
            assert all(same(hit, index.explain(index.get("view"), hit.key, **options)) for hit in hits)
        assert index.explain(index.get("view"), "chelsea")._repr_png_()
        (found,) = index.detect(picture, without="view")
        assert same(found, index.explain(picture, found.key, detected=found.query_box))
        assert found.score == pytest.approx(
            index.query(picture, box=found.query_box, verified=True)[-1].score, abs=0.02
        )
        with pytest.raises(ValueError, match="detected"):
            index.explain(picture, "view", detected=box, box=box)


def test_explain_shows_where_a_sibling_differs(index):
    unlike = index.explain(view(1), "astronaut").differences
    rows, columns = unlike.shape
    picture, frame = unlike[rows // 5 : rows // 2, columns // 5 : -columns // 5], unlike[rows * 2 // 3 :]
    assert picture.mean() > 0.25 > 0.08 > frame.mean()
    assert index.explain(view(1), "cover").differences is None


def test_an_image_without_its_detail_picture_is_checked_by_its_preview(tmp_path):
    path = tmp_path / "i.attn"
    with Index.open(tmp_path / "new.attn") as index:
        index.add_many({SCENES[number]: card(number) for number in range(3)})
        index.backup(path)
    with open_raw(path) as environment, environment.begin(write=True) as transaction:
        transaction.drop(environment.open_db(b"details", transaction), delete=False)
    with (
        Index.open(path, readonly=True) as old,
        Index.open(tmp_path / "merged.attn", previews=False) as merged,
    ):
        merged.merge(old)
        for index in old, merged:
            assert [sure(index.query(view(number))) for number in (0, 4)] == [["astronaut"], []]
            assert index.explain(view(4), "astronaut").differences is not None


def test_a_released_index_gains_the_check_with_no_rebuild(tmp_path):
    with Index.open(shutil.copy(DATA / "format-2-default.attn", tmp_path)) as index:
        why = index.explain(Image.fromarray(data.coffee()).rotate(15), "coffee")
        assert why.verified and why.differences is not None and index.info()["format"] == 2


@pytest.mark.parametrize("bend", [0, 60])
def test_keypoints_along_one_plain_edge_align_nothing(bend):
    def aligned(angles):
        along = np.linspace(0.1, 0.9, 10)
        places = pack_places(
            np.column_stack([along, 0.3 + bend / 100 * (along - 0.5) ** 2]), np.full(10, 9), angles
        )
        signatures = np.random.default_rng(0).integers(0, 2**64, 10, np.uint64)
        cells = np.arange(1, 17, dtype=np.uint16).reshape(4, 4) * 4000, np.full((4, 4), 255, np.uint8)
        keypoints = Keypoints((0, 0, 1, 1), (400, 400), signatures, places, *cells, 255)
        return Judge(keypoints).align([keypoints.encode()], -np.inf)[0]

    square_to_the_edge = 16 + np.rint(np.linspace(-0.08, 0.08, 10) * bend).astype(int)
    line_of_print = np.arange(10) * 25 % 64
    assert not aligned(square_to_the_edge) and aligned(line_of_print)


@pytest.mark.slow
def test_a_form_is_verified_as_its_own_file_and_seldom_as_one_with_other_figures(tmp_path):
    """No rival is stored, and the figures are at the limit of what the detail picture shows."""
    others, studio = [], Studio([], [])
    with Index.open(tmp_path / "forms.attn", previews=False) as index:
        for series in range(24):
            random = np.random.default_rng([7, series])
            own, other = (KINDS["form"](studio, np.random.default_rng([8, series]), random) for _ in range(2))
            index.add(own, "stored")
            assert index.identify(own).status == "sure"
            others += [index.query(each, k=1)[0].verified for each in (other, scan(other, random))]
    assert np.mean(others) <= 0.15
