"""The mobile preset, with its real network. That is downloaded once, and no test reaches the hub after."""

import hashlib
import multiprocessing
import shutil
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from skimage import data

import attnindex
from attnindex import Error, Index, PresetError
from attnindex.images import decode, read
from attnindex.presets.default import layout as default
from attnindex.presets.hub import download
from attnindex.presets.mobile import layout, weights
from attnindex.presets.mobile.describer import pack_descriptors
from attnindex.presets.mobile.features import input_size, whitened
from attnindex.presets.table import load_describer
from attnindex.vision.description import region_dtype
from attnindex.vision.descriptors.simhash import MAX_CODED_REGIONS, pack_nibbles, unpack_nibbles
from attnindex.vision.network import mobilenet
from attnindex.vision.network.imagenet import normalised
from tests.support.paths import ROOT
from tests.support.staging import BLUE, GREEN, RED, iou, somewhere, staged
from tools.fitting import projection

pytestmark = pytest.mark.prebuilt


pytest.importorskip("huggingface_hub", reason="needs the mobile extra")
safetensors = pytest.importorskip("safetensors.numpy", reason="needs the mobile extra")

PHOTOS = {name: getattr(data, name)() for name in ("astronaut", "chelsea", "coffee", "rocket", "coins")}
QUERY = PHOTOS["chelsea"][30:, :60:-1]
NOISE = np.frombuffer(hashlib.shake_128(b"card").digest(12 * 16 * 3), np.uint8).reshape(12, 16, 3)
CARD = NOISE.repeat(20, axis=0).repeat(20, axis=1)


@pytest.fixture(scope="module")
def folder():
    return download(weights.REPOSITORY, weights.FILE, weights.COMMIT, "the tests need the network").parent


@pytest.fixture(autouse=True)
def asked_for(folder, monkeypatch):
    """The downloads that were tried. Each fails."""
    tried = []

    def refuse(repository, file, *, revision, **_):
        tried.append((repository, file, revision))
        raise OSError("no route\nto the hub")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)
    return tried


@pytest.fixture(scope="module")
def made(folder, tmp_path_factory):
    path = tmp_path_factory.mktemp("mobile") / "made.attn"
    with Index.open(path, preset="mobile", model=folder) as index:
        index.add_many(PHOTOS, workers=1)
        return path, index.query(QUERY)


@pytest.fixture
def path(made, tmp_path):
    return shutil.copy(made[0], tmp_path / "a.attn")


@pytest.fixture
def hits(made):
    return made[1]


# The network


@pytest.mark.slow
@pytest.mark.jit
def test_the_kernels_follow_the_checkpoint_in_pytorch(folder):
    """The reference reads the architecture from the checkpoint's names and shapes, not from our table."""
    torch = pytest.importorskip("torch", reason="needs the neural extra")
    tensors = {k: torch.from_numpy(v) for k, v in safetensors.load_file(folder / weights.FILE).items()}

    def layer(values, convolution, normalisation, stride=1, relu=True):
        if (kernel := tensors.get(f"{convolution}.weight")) is None:
            return values
        groups, margin = values.shape[1] // kernel.shape[1], kernel.shape[2] // 2
        parts = (tensors[f"{normalisation}.{p}"] for p in ("running_mean", "running_var", "weight", "bias"))
        values = torch.nn.functional.conv2d(values, kernel, None, stride, margin, 1, groups)
        values = torch.nn.functional.batch_norm(values, *parts)
        return values.relu() if relu else values

    def reference(pixels):
        values = layer(torch.from_numpy(normalised(pixels)).permute(2, 0, 1)[None], "conv_stem", "bn1", 2)
        for name in sorted({key[:10] for key in tensors if key.startswith("blocks.")}):
            entering, stride = values, 2 if name.endswith(".0") and name != "blocks.4.0" else 1
            values = layer(values, f"{name}.conv", f"{name}.bn1", stride)
            for part in "dw_start", "pw_exp", "dw_mid", "pw_proj":
                options = stride if part == "dw_mid" else 1, part in ("pw_exp", "dw_mid")
                values = layer(values, f"{name}.{part}.conv", f"{name}.{part}.bn", *options)
            if f"{name}.pw_exp.conv.weight" in tensors and stride == 1:
                values = values + entering
        return values[0].permute(1, 2, 0).numpy()

    network = mobilenet.MobileNet(weights.packed_network(folder))
    for name in "astronaut", "chelsea", "coffee":
        expected = reference(PHOTOS[name])
        assert np.linalg.norm(
            network(PHOTOS[name]) / mobilenet.ACTIVATION_SCALE - expected
        ) < 0.05 * np.linalg.norm(expected)


def test_every_machine_and_version_stores_the_same_bytes(folder):
    """If this fails after a change, released indexes need a new revision."""
    describer = load_describer("mobile", folder)
    features = mobilenet.MobileNet(describer.network_weights)(CARD)
    regions = describer.describe_regions([describer.segment(decode(read(CARD), describer.side))])[0].regions
    stored = features, whitened(features[0].astype(np.float32) / 4096), regions["descriptor"]
    assert [hashlib.sha256(part.tobytes()).hexdigest()[:12] for part in stored] == [
        "92885074e602",
        "01a5feaab579",
        "0fec23535024",
    ]


def test_a_picture_is_seen_in_its_own_shape_unless_it_is_a_strip():
    assert [input_size(shape, 320) for shape in ((99, 99), (240, 320), (320, 8))] == [
        (320, 320),
        (384, 288),
        (192, 544),
    ]


# The descriptor


def test_numbers_come_back_from_their_packing():
    numbers = np.random.default_rng(0).integers(0, 16, (3, 10), np.uint8)
    assert pack_nibbles(numbers).shape == (3, 5)
    assert np.array_equal(unpack_nibbles(pack_nibbles(numbers)), numbers)


@pytest.mark.slow
def test_a_projection_is_fitted_to_the_features_of_photos(folder, tmp_path):
    # Their regions outnumber the axes.
    files = [tmp_path / f"{number}.jpg" for number in range(120)]
    for number, (file, photo) in enumerate(zip(files, cycle(PHOTOS.values()))):
        Image.fromarray(photo[number:, number:]).save(file)
    assert "| left out | " in projection.fit_projection(files, tmp_path / "projection.npz", folder)
    with np.load(tmp_path / "projection.npz") as fitted:
        assert fitted["axes"].shape == (mobilenet.OUTPUT_CHANNELS, layout.FEATURES)
        assert fitted["axes"].dtype == np.int8 and np.isfinite(fitted["scales"]).all()


def test_rows_are_smaller_than_the_defaults():
    ours, theirs = (region_dtype(each.SIMHASH.descriptor_bytes).itemsize for each in (layout, default))
    assert ours < theirs and MAX_CODED_REGIONS * ours <= 4096 - 32


@pytest.mark.parametrize("hue", [0, 1])
def test_a_photo_is_grey_only_if_it_has_no_trace_of_colour(hue):
    appearance = np.zeros((2, len(default.TYPICAL)), np.uint8)
    appearance[0, 7] = hue
    numbers = unpack_nibbles(pack_descriptors(appearance, np.zeros((2, layout.FEATURES)), np.ones(2)))
    assert layout.SIMHASH.greys.is_grey(numbers[0]) == (not hue)


# Searching


def test_a_photo_finds_itself_its_mirrored_crop_and_its_grey_copy(path, hits):
    assert hits[0].key == "chelsea" and hits[0].score > hits[1].score + 0.2
    with Index.open(path) as index:
        assert index.query(PHOTOS["coffee"])[0].score == pytest.approx(1, abs=1e-5)
        assert index.query(Image.fromarray(PHOTOS["coffee"]).convert("L"))[0].key == "coffee"
        assert index.explain(QUERY, "chelsea").score == hits[0].score
        assert index.similar("rocket", 4) == [
            hit for hit in index.query(PHOTOS["rocket"]) if hit.key != "rocket"
        ]


def test_the_network_knows_a_cat_in_other_colours(path):
    with Index.open(path) as index:
        index.add(PHOTOS["coffee"][..., ::-1], "blue coffee")
        hit = index.query(QUERY[..., ::-1], focus="scene")[0]
        assert hit.key == "chelsea"


@pytest.mark.parametrize("shape", [(1, 1), (2, 900), (900, 2), (40, 40)])
def test_blank_pictures_and_strips_are_described(path, shape):
    picture = np.full((*shape, 3), 200, np.uint8)
    with Index.open(path) as index:
        key = index.add(picture)
        assert index.query(picture)[0].key == key
        assert index.check() == []


@pytest.mark.slow
def test_boxes_marks_groups_and_detection(folder, tmp_path):
    colours = {"red": RED, "green": GREEN, "blue": BLUE}
    pictures = {
        f"{name} {n}": staged(n, (rgb, somewhere(n))) for name, rgb in colours.items() for n in range(3)
    }
    left, right = (30, 70, 120, 160), (190, 60, 290, 160)
    scene, greens = staged(9, (GREEN, left), (RED, right)), {f"green {n}" for n in range(3)}
    with Index.open(tmp_path / "a.attn", preset="mobile", model=folder) as index:
        index.add_many(pictures)
        for options in {"box": left}, {"ignore": [right]}, {"relevant": ["green 0"], "irrelevant": ["red 0"]}:
            found = index.query(scene, 3, **options)
            assert {hit.key for hit in found} == greens
            assert all(iou(hit.box, somewhere(int(hit.key[-1]))) > 0.4 for hit in found)
        assert greens in [{member.key for member in group.members} for group in index.cluster(3)]
        places = {hit.key.split()[0]: hit.query_box for hit in index.detect(scene)}
        assert places.keys() == {"green", "red"}
        assert np.mean(places["green"][::2]) < 120 and np.mean(places["red"][::2]) > 190


@pytest.mark.slow
def test_regions_alone_detect_a_thing_without_keypoints_and_no_stranger(path):
    def on_a_wall(photo):
        scene = Image.new("RGB", (512, 512), (90, 120, 160))
        scene.paste(Image.fromarray(photo).resize((270, 180)), (60, 200))
        return scene

    # Straight stripes have no blob or saddle, and so no keypoint.
    stripes = np.uint8([(230, 120, 30), (250, 220, 60)] * 5).repeat(30, axis=0)[:, None].repeat(450, axis=1)

    with Index.open(path) as index:
        index.add(stripes, "stripes", box=(10, 10, 440, 290))
        (hit,) = index.detect(on_a_wall(stripes[::-1]))
        assert (hit.key, hit.confidence) == ("stripes", 0)
        assert iou(hit.query_box, (60, 200, 330, 380)) > 0.5
        assert not index.detect(on_a_wall(data.immunohistochemistry()))


def test_scores_follow_the_content_and_not_the_order_of_adds(path, hits):
    with Index.open(path) as index:
        index.remove("astronaut")
        assert index.query(QUERY)[0].score != hits[0].score
        index.add(PHOTOS["astronaut"], "astronaut")
        assert index.query(QUERY) == hits


# The file carries the network


@pytest.mark.parametrize("model", [None, weights.REPOSITORY, weights.MODEL.rpartition("@")[0], weights.MODEL])
def test_a_new_index_fetches_one_pinned_file_and_carries_it(folder, tmp_path, monkeypatch, capfd, model):
    asked = []
    monkeypatch.setattr(
        "huggingface_hub.hf_hub_download",
        lambda *names, revision, **_: asked.append((*names, revision)) or folder / weights.FILE,
    )
    for named in model, None:
        with Index.open(tmp_path / "a.attn", preset="mobile", model=named) as index:
            assert index.info()["model"] == weights.MODEL
    assert asked == [(weights.REPOSITORY, "model.safetensors", weights.COMMIT)]
    assert mobilenet.PACKED_DTYPE.itemsize < (tmp_path / "a.attn").stat().st_size < 3e6
    assert capfd.readouterr() == ("", "")


@pytest.mark.slow
def test_the_manuals_example_runs(folder, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_, **__: folder / weights.FILE)
    monkeypatch.chdir(tmp_path)
    for name, photo in ("cat", PHOTOS["chelsea"]), ("apple", PHOTOS["coffee"]), ("kitten", QUERY):
        Image.fromarray(photo).save(f"{name}.jpg")
    page = (ROOT / "docs" / "mobile.md").read_text(encoding="utf-8")
    exec(page.split("```python\n")[1].split("```")[0], names := {})
    assert [Path(hit.key).stem for hit in names["hits"]] == ["cat", "apple"]


@pytest.mark.slow
def test_it_opens_under_every_name_of_its_network(path, folder, hits, asked_for):
    for model in None, folder, str(folder), weights.REPOSITORY, weights.MODEL:
        with Index.open(path, preset="mobile", model=model, readonly=True) as index:
            assert index.query(QUERY) == hits
    assert not asked_for


@pytest.mark.parametrize("route", ["backup", "compact", "repair", "restore", "rebuild", "rebuild by name"])
@pytest.mark.slow
def test_upkeep_carries_the_network(path, hits, asked_for, route):
    copy = path.with_name("copy.attn")
    with Index.open(path) as index:
        if route in ("backup", "restore"):
            index.backup(copy)
        elif route == "compact":
            index.compact()
        elif route != "repair":
            index.rebuild(None if route == "rebuild" else "mobile")
    if route == "restore":
        path.unlink()
        attnindex.restore(copy, path)
    elif route == "repair":
        assert not attnindex.repair(path, copy).failed
    with Index.open(copy if route in ("backup", "repair") else path) as index:
        index.add_many(PHOTOS)
        assert index.query(QUERY)[0].key == hits[0].key
        assert index.check() == []
    assert not asked_for


@pytest.mark.slow
def test_rebuild_brings_the_network_in_and_takes_it_out(folder, tmp_path):
    with Index.open(path := tmp_path / "a.attn") as index:
        index.add_many(PHOTOS)
        with pytest.raises(PresetError, match="cannot be downloaded"):
            index.rebuild("mobile")
        assert index.info()["preset"] == "default"
        index.rebuild("mobile", model=folder)
    with Index.open(path) as index:
        assert (index.info()["preset"], index.query(QUERY)[0].key) == ("mobile", "chelsea")
        index.rebuild("default")
    assert path.stat().st_size < 1e6


@pytest.mark.slow
def test_an_export_carries_the_network_and_its_patches_do_not(path, hits, asked_for):
    shipped, update = path.with_name("v1.attn"), path.with_name("v2.patch")
    with Index.open(path) as index:
        index.export(shipped)
        index.remove("rocket")
        index.add(CARD, "card")
        index.export(update, since=shipped)
        later = index.query(QUERY)
    assert update.stat().st_size < 50_000
    with Index.open(shipped) as device:
        assert device.query(QUERY) == hits
        report = device.merge(update)
        assert (report.added, report.removed) == (["card"], ["rocket"])
        assert device.query(QUERY) == later
        device.add(QUERY, "kitten")
        assert device.query(QUERY)[0].key == "kitten" and device.check() == []
    assert not asked_for


def test_indexes_that_were_made_apart_merge(path, folder, hits):
    with Index.open(path.with_name("b.attn"), preset="mobile", model=folder) as index:
        index.merge(path)
        assert index.query(QUERY) == hits
    with Index.open(path.with_name("c.attn")) as index, pytest.raises(PresetError, match="rebuild"):
        index.merge(path)


@pytest.mark.slow
def test_worker_processes_get_the_network_from_the_index(path, hits, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HOME", str(tmp_path / "empty"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor, Index.open(path) as index:
        for key in PHOTOS:
            index.remove(key)
        assert len(index.add_many(PHOTOS, executor=executor, workers=1).added) == len(PHOTOS)
        assert index.query(QUERY) == hits


@pytest.mark.slow
def test_the_file_alone_adds_and_answers_with_no_extra(path):
    code = """
import sys, numpy as np, pytest
absent = "huggingface_hub safetensors tqdm torch onnxruntime cv2 scipy skimage sklearn"
sys.modules.update(dict.fromkeys(absent.split()))
from attnindex import Error, Index
picture = np.random.default_rng(0).integers(0, 256, (60, 80, 3), np.uint8)
with Index.open("a.attn", preset="mobile") as index:
    key = index.add(picture)
    assert index.query(picture)[0].key == key
pytest.raises(Error, Index.open, "b.attn", preset="mobile").match(r"pip install '.*\\[mobile\\]'")
"""
    subprocess.run([sys.executable, "-W", "error", "-c", code], cwd=path.parent, check=True)
    assert not path.with_name("b.attn").exists()


@pytest.mark.slow
def test_an_index_that_lost_its_network_says_so_and_is_rebuilt(folder, tmp_path, asked_for):
    with Index.open(path := tmp_path / "a.attn", preset="mobile", model=folder) as index:
        index.add_many(PHOTOS)
    content = bytearray(path.read_bytes())
    content[content.index(weights.packed_network(folder)[:64])] ^= 1
    path.write_bytes(content)
    assert attnindex.check_file(path)
    attnindex.repair(path, mended := tmp_path / "b.attn")
    with Index.open(mended) as index:
        assert len(index.similar("rocket")) == len(PHOTOS) - 1
        with pytest.raises(PresetError, match="lost its network; rebuild"):
            index.query(QUERY)
        index.rebuild(model=folder)
    with Index.open(mended) as index:
        assert index.query(QUERY)[0].key == "chelsea"
    assert not asked_for


# What leaves no index behind


def refusal(folder, **options):
    """Return the one line with which making an index in an empty folder fails."""
    folder.mkdir(exist_ok=True)
    with pytest.raises(Error) as caught:
        Index.open(folder / "a.attn", preset="mobile", **options)
    assert not list(folder.iterdir())
    (line,) = str(caught.value).splitlines()
    return line


@pytest.mark.parametrize("model", [None, weights.MODEL])
def test_a_failed_download(tmp_path, model):
    assert refusal(tmp_path, model=model).endswith("no route to the hub")


@pytest.mark.parametrize(
    "spoil", [lambda c: b"", lambda c: c[:-1], lambda c: c + b"\0", lambda c: c[:-1] + bytes([c[-1] ^ 1])]
)
def test_a_wrong_file_in_a_folder_or_from_the_hub(folder, tmp_path, monkeypatch, spoil):
    (file := tmp_path / weights.FILE).write_bytes(spoil((folder / weights.FILE).read_bytes()))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_, **__: file)
    for model in tmp_path, None:
        assert refusal(tmp_path / "new", model=model).startswith(f"{file} is damaged, or is not")


def test_what_is_not_the_network(tmp_path, asked_for):
    for model in tmp_path, tmp_path / "absent", "facebook/dinov2-small":
        assert "the model is a folder with the model.safetensors of" in refusal(tmp_path, model=model)
    assert "is not that of the preset" in refusal(tmp_path, model=bytes(mobilenet.PACKED_DTYPE.itemsize))
    with pytest.raises(TypeError, match="is a folder, not function"):
        Index.open(tmp_path / "a.attn", preset="mobile", model=lambda rgb: rgb)
    assert not asked_for
