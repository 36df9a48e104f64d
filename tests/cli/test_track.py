"""`attnindex track`, on videos as cameras and accidents leave them. All are synthetic."""

import json
import os
import subprocess
import sys
import threading
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import av
import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image, ImageOps

from attnindex import Index
from attnindex.cli import main
from attnindex.demo import TILTED
from attnindex.demo.scenes import STRANGER, compose_prints, compose_view

pytestmark = [pytest.mark.prebuilt, pytest.mark.slow]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("track")
    with Index.open(folder / "i.attn") as index:
        for path, name in compose_prints(folder):
            index.add(path, key=name)
    return folder


@pytest.fixture(scope="module")
def view(folder):
    return Image.open(compose_view(folder / "view.jpg", {"motorcycle": TILTED}))


@pytest.fixture(scope="module")
def late(folder, view):
    """Frames in which the object appears only in the second half."""
    return [Image.open(compose_view(folder / "stranger.jpg", {STRANGER: TILTED}))] * 12 + [view] * 12


@pytest.fixture
def track(folder, tmp_path, monkeypatch):
    def track(*arguments, code=0):
        result = CliRunner().invoke(
            main, ["track", str(folder / "i.attn"), *arguments], catch_exceptions=False
        )
        assert result.exit_code == code, result.output
        return result

    monkeypatch.chdir(tmp_path)
    return track


def write(path, pictures, *, times=None, unit=Fraction(1, 10), codec="libx264", prepare=None, **options):
    with av.open(path, "w", options=options) as container:
        stream = container.add_stream(codec, 1 / unit if times is None else 30, {"g": "6"})
        stream.width, stream.height = pictures[0].size
        stream.pix_fmt = "yuv444p" if stream.width % 2 else "yuv420p"
        stream.time_base = stream.codec_context.time_base = unit
        if prepare:
            prepare(stream, container)
        for picture, time in zip(pictures, times or range(len(pictures)), strict=True):
            frame = av.VideoFrame.from_image(picture)
            frame.pts, frame.time_base = time, unit
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))


def read(path):
    """Return a video's frames, their times in seconds, and its pixels' aspect."""
    with av.open(path) as container:
        frames = list(container.decode(video=0))
        aspect = container.streams.video[0].sample_aspect_ratio or 1
    assert not any(frame.rotation for frame in frames)
    return [frame.to_image() for frame in frames], [frame.pts * frame.time_base for frame in frames], aspect


def assert_found_upright(result, view):
    """The outline is where the print lies in `view`, and the first frame, which has none, looks like it."""
    (listed,) = json.loads(result.stdout)
    assert np.array(listed["frames"][-1]["outline"]) == pytest.approx(np.array(TILTED), abs=6)
    written = read("out.mp4")[0][0].resize(view.size)
    difference = np.asarray(written, float) - np.asarray(view)
    assert np.abs(difference).mean() < 8 and np.abs(difference.mean(axis=(0, 1))).max() < 3


@pytest.mark.parametrize(
    ("degrees", "mirrored"), [(90, False), (180, False), (270, False), (0, True), (90, True)]
)
def test_a_turned_video_is_tracked_and_written_upright(track, view, degrees, mirrored):
    stored = (ImageOps.mirror(view) if mirrored else view).rotate(-degrees, expand=True)
    write(
        "in.mp4", [stored] * 6, prepare=lambda stream, _: stream.set_display_rotation(degrees, hflip=mirrored)
    )
    assert_found_upright(track("in.mp4", "--json", "-o", "out.mp4"), view)


@pytest.mark.parametrize("degrees", [0, 90])
def test_oblong_pixels_are_tracked_as_shown_and_written_as_stored(track, view, degrees):
    def prepare(stream, _):
        stream.codec_context.sample_aspect_ratio = Fraction(2)
        stream.set_display_rotation(degrees)

    turned = view.rotate(-degrees, expand=True)
    stored = turned.resize((turned.width // 2, turned.height))
    write("in.mp4", [stored] * 6, prepare=prepare)
    assert_found_upright(track("in.mp4", "--json", "-o", "out.mp4"), view)
    frames, _, aspect = read("out.mp4")
    assert (frames[0].size, aspect) == (stored.rotate(degrees, expand=True).size, 0.5 if degrees else 2)


@pytest.mark.parametrize(
    ("name", "unit", "times"),
    [
        ("slow motion.mov", Fraction(1000, 120_123), None),
        ("ntsc.ts", Fraction(1001, 30_000), None),
        ("time lapse.mkv", Fraction(5), None),
        ("varying.mp4", Fraction(1, 90_000), [0, 3000, 3100, 50_000, 53_003, 200_000]),
        ("with b-frames.avi", Fraction(1, 25), None),
        ("no times.h264", Fraction(1, 25), None),
    ],
)
def test_each_frame_keeps_its_time(track, view, name, unit, times):
    write(name, [view.reduce(4)] * 6, unit=unit, times=times)
    track(name, "-o", "out.mp4")
    expected = [float(time * unit) for time in times or range(6)]
    assert list(map(float, read("out.mp4")[1])) == pytest.approx(expected, abs=1e-4)
    if not times:
        with av.open("out.mp4") as container:
            assert container.duration / av.time_base == pytest.approx(float(6 * unit), abs=1e-3)


def test_odd_sides_are_kept(track, view):
    write("in.mp4", [view.resize((161, 121))] * 2)
    track("in.mp4", "-o", "out.mp4")
    assert read("out.mp4")[0][0].size == (161, 121)


@pytest.mark.parametrize("codec", ["libx264", "mpeg4"])
def test_a_damaged_frame_is_reported_and_the_rest_is_tracked(track, late, codec):
    write("in.mp4", late, codec=codec)
    (whole,) = json.loads(track("in.mp4", "--json").stdout)
    with av.open("in.mp4") as container:
        start, size = [(packet.pos, packet.size) for packet in container.demux()][4]
    with Path("in.mp4").open("r+b") as file:
        file.seek(start)
        file.write(bytes(size))
    result = track("in.mp4", "--json", "-o", "out.mp4", code=3)
    (listed,) = json.loads(result.stdout)
    assert listed["last"] == whole["last"] == 23 and "1 damaged frame" in result.stderr
    assert read("out.mp4")[1][-1] == Fraction(23, 10)


@pytest.mark.parametrize("name", ["in.mp4", "in.mkv", "in.avi"])
def test_a_file_that_is_cut_short_says_so(track, view, name):
    write(name, [view.reduce(4)] * 24, **{"movflags": "faststart"} if name == "in.mp4" else {})
    track(name)
    os.truncate(name, Path(name).stat().st_size * 2 // 3)
    assert "cut short after frame" in track(name, "--quiet", code=3).stderr


@pytest.mark.parametrize("name", ["in.mp4", "in.mkv"])
def test_sound_that_outlasts_the_picture_is_no_fault(track, view, name):
    def add_sound(_, container):
        sound = container.add_stream("aac", 8000, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 24_000), np.float32), "fltp", "mono")
        frame.sample_rate, frame.pts = 8000, 0
        container.mux([*sound.encode(frame), *sound.encode(None)])

    write(name, [view.reduce(4)] * 3, prepare=add_sound)
    assert not track(name, "--quiet").stderr


@pytest.mark.parametrize("name", ["clip 100%d 猫", *["caf\udce9", "http:clip"] * (sys.platform == "linux")])
def test_any_name_is_a_file(track, view, name):
    write("in.mp4", [view.reduce(4)] * 2)
    Path("in.mp4").rename(f"{name}.MOV")
    track(f"{name}.MOV", "-o", f"{name}.MP4")
    Path(f"{name}.MP4").rename("out.mp4")
    assert len(read("out.mp4")[0]) == 2


def test_no_file_is_replaced_however_it_is_named(track, view, tmp_path, monkeypatch):
    for variable in "HOME", "USERPROFILE":
        monkeypatch.setenv(variable, str(tmp_path))
    write("in.mp4", [view.reduce(4)] * 2)
    Path("keep.mp4").write_text("precious")
    for name in "keep.mp4", "~/keep.mp4", "missing/../keep.mp4":
        assert "not overwritten" in track("in.mp4", f"--output={name}", code=1).stderr
    assert Path("keep.mp4").read_text() == "precious"
    track("~/in.mp4", "--output=~/new.mp4")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.mp4", "keep.mp4", "new.mp4"]


@pytest.mark.skipif(os.name != "posix", reason="needs resource limits")
@pytest.mark.parametrize("frames", [2, 60])  # The write fails as the file is closed, or earlier.
def test_a_full_disk_is_one_line_and_leaves_no_file(folder, tmp_path, monkeypatch, frames):
    monkeypatch.chdir(tmp_path)
    noise = np.random.default_rng(0).integers(0, 256, (frames, 120, 160, 3), np.uint8)
    write("in.mp4", list(map(Image.fromarray, noise)))
    script = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000)); import attnindex.cli"
    command = [sys.executable, "-c", f"{script}; attnindex.cli.main()", "track", folder / "i.attn", "in.mp4"]
    done = subprocess.run([*command, "-o", "out.mp4"], capture_output=True, text=True)
    (line,) = (line for line in done.stderr.splitlines() if not line.startswith("Compiling"))
    assert done.returncode == 1 and line.startswith("error: out.mp4: the video cannot be written")
    assert [path.name for path in tmp_path.iterdir()] == ["in.mp4"]


def test_a_playlist_fetches_nothing(track):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    asked = []
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        lines = [
            "#EXTM3U",
            "#EXT-X-TARGETDURATION:1",
            "#EXTINF:1,",
            f"http://127.0.0.1:{server.server_port}/a.ts",
        ]
        Path("list.m3u8").write_text("\n".join([*lines, "#EXT-X-ENDLIST"]))
        try:
            assert "cannot be read as a video" in track("list.m3u8", code=1).stderr
        finally:
            server.shutdown()
    assert not asked
