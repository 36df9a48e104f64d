"""Following stored objects through synthetic clips whose truth is known."""

import gc
import json
import tracemalloc
from pathlib import Path

import cv2
import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image, ImageDraw, ImageOps

from attnindex import ImageError, Index, PresetError, Track
from attnindex.cli import main
from attnindex.tracking import tracker
from tests.support.paths import DATA
from tests.support.prints import cover, edition, photo, rectangle, table, write_clip
from tests.support.staging import BLUE, RED, YELLOW, backdrop, iou, plain_thing
from tests.support.storage import watching

pytestmark = pytest.mark.prebuilt


GROUND = table(0)
COVERS = [cover(n) for n in range(4)]


def sibling(picture):
    """The same print, with another picture in its middle."""
    other = picture.copy()
    other.paste(cover(77, (130, 170)), (55, 75))
    return other


def place(time, x=200, size=1.0, y=240):
    """The corners of a print that drifts, turns and tilts."""
    corners = np.array(rectangle((-90, -120, 90, 120))) * size
    corners = corners / (1 + corners @ (0.0008 * np.sin(time / 5), 0))[:, None]
    cos, sin = np.cos(0.3 * np.sin(time / 7)), np.sin(0.3 * np.sin(time / 7))
    return corners @ [[cos, sin], [-sin, cos]] + (x + 30 * np.sin(time / 4), y + 20 * np.sin(time / 6))


def frame(*things):
    return np.asarray(photo(GROUND, *things))


def run(camera, frames):
    return [camera.update(each) for each in frames]


def names(answers):
    return [[(track.key, track.track_id) for track in tracks] for tracks in answers]


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    with Index.open(tmp_path_factory.mktemp("tracker") / "i.attn", previews=False) as index:
        index.add_many([(f"cover-{n}", picture, {"sku": n}) for n, picture in enumerate(COVERS)])
        yield index


@pytest.fixture
def index(stored, tmp_path):
    stored.backup(tmp_path / "i.attn")
    with Index.open(tmp_path / "i.attn") as index:
        yield index


@pytest.mark.slow
def test_a_print_is_followed_under_one_id_beside_a_stranger_and_dropped_when_it_leaves(stored):
    frames = [frame((cover(99), place(t, 470)), *[(COVERS[0], place(t))] * (3 <= t < 20)) for t in range(25)]
    answers = run(stored.tracker(), frames)
    assert names(answers[:4]) == [[]] * 4, "one frame is not enough to be sure"
    assert names(answers[8:20]) == [[("cover-0", 1)]] * 12 and answers[22:] == [[]] * 3
    for time, (track,) in enumerate(answers[8:20], 8):
        assert np.abs(track.query_outline - place(time)).max() < 2
    assert isinstance(track, Track) and track.verified and track.confidence >= 0.7
    assert (track.metadata, track.size) == ({"sku": 0}, (240, 320))
    assert track.outline == rectangle((0, 0, 240, 320))
    assert track.score == pytest.approx(stored.detect(frames[10])[0].score, abs=0.05)


def test_the_outline_starts_at_the_objects_own_top_left(stored):
    upside_down = np.roll(place(0), 2, axis=0)
    (track,) = run(stored.tracker(), [frame((COVERS[1], upside_down))] * 3)[-1]
    assert np.abs(track.query_outline - upside_down).max() < 2


@pytest.mark.slow
def test_each_appearance_has_a_track_of_its_own_and_a_filter_narrows_them(stored):
    frames = [
        frame(*((COVERS[n], place(t, x, 0.75)) for n, x in ((0, 110), (1, 320), (1, 520)))) for t in range(10)
    ]
    answers = run(stored.tracker(), frames)
    assert sorted(track.key for track in answers[-1]) == ["cover-0", "cover-1", "cover-1"]
    assert len({track.track_id for tracks in answers for track in tracks}) == 3
    assert [track.key for track in run(stored.tracker(where={"sku": 0}), frames)[-1]] == ["cover-0"]


@pytest.mark.slow
def test_a_brief_cover_keeps_the_id_and_a_thumb_keeps_the_track(stored):
    def shot(time):
        picture, (x, y) = photo(GROUND, (COVERS[0], place(time))), place(time)[2]
        if 12 <= time < 20:
            ImageDraw.Draw(picture).rectangle((0, 0, 420, 480), (200, 150, 130))
        if time >= 28:
            ImageDraw.Draw(picture).ellipse((x - 90, y - 110, x + 30, y - 40), (200, 150, 130))
        return picture

    answers = names(run(stored.tracker(), map(shot, range(38))))
    assert answers[15:20] == [[]] * 5 and answers[24:] == [[("cover-0", 1)]] * 14


@pytest.mark.parametrize("known", [False, True])
@pytest.mark.slow
def test_a_sibling_that_takes_its_place_does_not_inherit_the_track(index, known):
    if known:
        index.add(sibling(COVERS[0]), "sibling")
    frames = [frame((COVERS[0] if t < 17 else sibling(COVERS[0]), place(t))) for t in range(30)]
    answers = names(run(index.tracker(), frames))
    assert answers[16] == [("cover-0", 1)] and not any(("cover-0", 1) in each for each in answers[20:])
    assert answers[-1] == [("sibling", 2)] * known


@pytest.mark.parametrize("known", [False, True])
@pytest.mark.slow
def test_the_name_follows_the_print_when_only_a_word_changes(index, known):
    old, new = edition("PINOT", size=26), edition("SYRAH", size=26)
    index.add_many({"old": old, "new": new} if known else {"old": old})
    answers = names(
        run(index.tracker(), [frame((each, place(0, size=1.3))) for each in [old] * 21 + [new] * 14])
    )
    assert answers[20] == [("old", 1)] and answers[-4:] == [[("new", 2)] * known] * 4


@pytest.mark.parametrize("group_by", [None, "sku"])
@pytest.mark.slow
def test_a_thing_with_several_stored_views_has_one_track(index, group_by):
    index.add_many(
        (f"view-{n}", COVERS[0].rotate(n).crop((12, 12, 228, 308)), {"sku": 0}) for n in range(-3, 4)
    )
    answers = run(index.tracker(group_by=group_by), [frame((COVERS[0], place(t))) for t in range(30)])
    assert [[(track.metadata["sku"], track.track_id) for track in tracks] for tracks in answers[4:]] == [
        [(0, 1)]
    ] * 26


@pytest.mark.slow
def test_a_thing_keeps_its_id_when_it_is_turned_over(index):
    index.update("cover-1", {"sku": 0})
    frames = [frame((COVERS[t >= 12], place(t))) for t in range(24)]
    assert names(run(index.tracker(group_by="sku"), frames))[11::12] == [[("cover-0", 1)], [("cover-1", 1)]]


@pytest.mark.slow
def test_a_likely_thing_is_followed_only_on_request_and_dropped_when_it_leaves(index):
    for name, colour in {"red": RED, "blue": BLUE}.items():
        index.add_many((f"{name}-{n}", plain_thing(n, colour), {"sku": name}) for n in range(3))

    def shot(time, colour=RED):
        return plain_thing(9, colour, (50 + 4 * time, 80, 130 + 4 * time, 160)) if time < 24 else backdrop(9)

    frames = list(map(shot, range(30)))
    assert run(index.tracker(group_by="sku"), frames) == [[]] * 30
    assert (
        run(index.tracker(group_by="sku", verified=False), [shot(t, YELLOW) for t in range(16)]) == [[]] * 16
    )
    answers = run(index.tracker(group_by="sku", verified=False), frames)
    for time, (track,) in enumerate(answers[5:24], 5):
        assert (track.metadata["sku"], track.track_id, track.verified, track.homography) == (
            "red",
            1,
            False,
            None,
        )
        assert iou(track.query_box, (50 + 4 * time, 80, 130 + 4 * time, 160)) > 0.6
    assert answers[27:] == [[]] * 3
    printed = run(
        index.tracker(group_by="sku", verified=False), [frame((COVERS[0], place(t))) for t in range(12)]
    )
    assert names(printed[4:]) == [[("cover-0", 1)]] * 8 and printed[-1][0].verified


@pytest.mark.slow
def test_a_stranger_is_not_named_by_the_part_that_it_shares_while_the_rest_is_out_of_view(index):
    def variant(number):
        picture = cover(50)
        picture.paste(cover(60 + number, (240, 110)))
        return picture

    index.add_many({f"edition-{number}": variant(number) for number in range(2)})
    sliding_in = [frame((variant(5), place(0, y=min(30 + 8 * t, 300)))) for t in range(44)]
    assert run(index.tracker(), sliding_in) == [[]] * 44


@pytest.mark.slow
def test_a_plain_thing_that_is_taught_meanwhile_is_followed_as_it_turns(index):
    flask = Image.new("RGBA", (180, 240))
    ImageDraw.Draw(flask).rounded_rectangle((50, 50, 130, 235), 18, (50, 50, 55))
    ImageDraw.Draw(flask).rounded_rectangle((38, 5, 142, 55), 6, (15, 15, 15))
    ImageDraw.Draw(flask).ellipse((90, 110, 150, 140), (190, 130, 110))
    wall, camera = Image.new("RGB", (640, 480), (215, 212, 200)), index.tracker()
    frames = [photo(wall, (flask, place(t))) for t in range(36)]
    assert run(camera, frames[:1] * 3) == [[]] * 3
    index.add(frames[0], "flask", box=(135, 120, 265, 365))
    answers = run(camera, frames)
    assert names(answers[4:]) == [[("flask", 1)]] * 32
    assert np.abs(np.mean(answers[-1][0].query_outline, axis=0) - place(35).mean(axis=0)).max() < 8


def test_changes_to_the_index_count_at_once(index):
    camera, still = index.tracker(where={"sku": {"$lt": 5}}), frame((COVERS[0], place(0)))
    assert run(camera, [still] * 3)[-1]
    index.update("cover-0", {"price": 3})
    (track,) = camera.update(still)
    assert (track.track_id, track.metadata) == (1, {"sku": 0, "price": 3})
    index.update("cover-0", {"sku": 9})
    assert camera.update(still) == []
    index.update("cover-0", {"sku": 0})
    assert run(camera, [still] * 5)[-1]
    index.add(COVERS[3], "cover-0")
    assert run(camera, [still] * 5) == [[]] * 5


def test_a_frame_of_another_size_or_form_keeps_the_track(stored):
    camera, picture = stored.tracker(), photo(GROUND, (COVERS[2], place(0)))
    run(camera, [picture] * 3)
    for zoom in 2.5, 0.5:
        (track,) = camera.update(picture.resize((int(640 * zoom), int(480 * zoom))))
        assert track.track_id == 1 and np.abs(np.divide(track.query_outline, zoom) - place(0)).max() < 2
    turned = run(camera, [picture.rotate(90, expand=True)] * 6)
    assert names(turned[-1:]) == [[("cover-2", 1)]]
    truth = place(0)[:, ::-1] * (1, -1) + (0, 640)
    assert all(np.abs(track.query_outline - truth).max() < 3 for tracks in turned for track in tracks)


@pytest.mark.slow
def test_a_small_thing_in_a_large_frame_and_a_mirrored_one_are_found_in_time(stored):
    reduced = COVERS[1].reduce(2)  # The warp alone would alias thin lines into other print.
    small = photo(table(1, (1920, 1080)), (reduced, place(0, 1600, 0.6, 850)))
    mirrored = ImageOps.mirror(photo(GROUND, (COVERS[1], place(0))))
    for picture in small, mirrored:
        assert names(run(stored.tracker(), [np.asarray(picture)] * 44)[-4:]) == [[("cover-1", 1)]] * 4


def test_most_frames_need_no_search_even_before_a_look_alike(stored):
    searches = []
    with watching(tracker, "sightings", lambda *_: searches.append(1)):
        run(stored.tracker(), [frame((COVERS[0], place(0)), (sibling(COVERS[1]), place(0, 470)))] * 24)
    assert 0 < len(searches) < 12


@pytest.mark.slow
def test_memory_stays_level_while_things_come_and_go(stored):
    frames = [frame((COVERS[n], place(0)))[::2, ::2] for n in range(2) for _ in range(6)]
    camera, sizes = stored.tracker(), []
    tracemalloc.start()
    try:
        for _ in range(3):
            assert any(run(camera, frames * 2))
            gc.collect()
            sizes.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert sizes[2] - sizes[1] < 30_000


@pytest.mark.parametrize("shape", [(1, 1), (3, 700), (480, 640, 4)])
def test_blank_and_bad_frames_leave_it_working(stored, tmp_path, shape):
    camera, still = stored.tracker(), frame((COVERS[0], place(0)))
    run(camera, [still] * 3)
    assert run(camera, [np.full(shape, 200, np.uint8)] * 5)[-1] == []
    with pytest.raises(ImageError):
        camera.update(b"no image")
    assert names(run(camera, [still] * 5)[-1:]) == [[("cover-0", 1)]]
    assert run(Index.open(tmp_path / "empty.attn").tracker(), [still] * 3) == [[]] * 3


def test_an_index_without_keypoints_and_a_malformed_filter_are_refused_at_once(stored):
    with (
        Index.open(DATA / "format-1-default.attn", readonly=True) as old,
        pytest.raises(PresetError, match="rebuild"),
    ):
        old.tracker()
    with pytest.raises(ValueError, match="not an operator"):
        stored.tracker(where={"sku": {"$like": 1}})
    with pytest.raises(TypeError, match="verified"):
        stored.tracker(verified=0.9)


@pytest.mark.slow
def test_the_command_lists_the_tracks_and_draws_them(index, tmp_path, monkeypatch):
    def track(*arguments):
        return CliRunner().invoke(main, ["track", "i.attn", *arguments])

    monkeypatch.chdir(tmp_path)
    write_clip("clip.mp4", [photo(GROUND, *[(COVERS[1], place(t))] * (t < 8)) for t in range(12)])
    row = track("clip.mp4", "-o", "drawn.mp4").stdout.splitlines()[1]
    assert row.split()[:4] == ["1", "1", "9", "cover-1"]
    (listed,) = json.loads(track("clip.mp4", "--json").stdout)
    assert np.abs(listed["frames"][4]["outline"] - place(5)).max() < 2
    drawn = cv2.VideoCapture("drawn.mp4")
    green = [(abs(drawn.read()[1].astype(int) - (107, 227, 25)) < 30).all(axis=2).sum() for _ in range(12)]
    assert min(green[1:8]) > 1000 > green[11]

    Path("notes.mp4").write_text("no video")
    for arguments, message in {
        ("clip.mp4", "-o", "clip.mp4"): "not overwritten",
        ("clip.mp4", "-o", "drawn.gif"): "must end in .mp4",
        ("clip.mp4", "-o", "missing/drawn.mp4"): "cannot be written",
        ("missing.mp4",): "no such file",
        ("notes.mp4",): "cannot be read as a video",
    }.items():
        assert (failed := track(*arguments)).exit_code and message in failed.stderr
