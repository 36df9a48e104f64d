"""The neural preset with transformers: tiny random models in folders, and the real one."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from PIL import Image
from skimage import data

from attnindex import Index, PresetError
from attnindex.demo import compose_scenes
from attnindex.presets.neural import dinov2
from attnindex.presets.neural.describer import DEFAULT_MODEL, NeuralDescriber
from tests.support.paths import ROOT

pytestmark = pytest.mark.slow
torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

PHOTOS = {"cat": data.chelsea(), "cup": data.coffee(), "astronaut": data.astronaut(), "rocket": data.rocket()}


def save_tiny(folder, seed=0, kind="Dinov2"):
    torch.manual_seed(seed)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "patch_size": 28}
    config = getattr(transformers, f"{kind}Config")(**sizes)
    getattr(transformers, f"{kind}Model")(config).save_pretrained(folder)
    return folder


def edit_config(folder, **changes):
    file = folder / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


@pytest.fixture
def folder(tmp_path):
    return save_tiny(tmp_path / "tiny")


@pytest.fixture
def path(tmp_path, folder):
    with Index.open(tmp_path / "a.attn", preset="neural", model=folder) as index:
        index.add_many(PHOTOS)
    dinov2.load_model.cache_clear()  # As in the next process.
    return tmp_path / "a.attn"


@pytest.fixture(scope="module")
def real():
    try:
        return dinov2.Dinov2.find(DEFAULT_MODEL)
    except PresetError as error:
        pytest.skip(str(error))


@pytest.mark.parametrize("kind", ["Dinov2", "Dinov2WithRegisters"])
def test_the_grid_is_the_patch_tokens_in_their_places(tmp_path, kind):
    picture = PHOTOS["astronaut"][:224, :224]
    marked = picture.copy()
    marked[28:56, 140:168] = 0, 255, 0
    before, after = dinov2.Dinov2.find(save_tiny(tmp_path / "m", kind=kind))([picture, marked])
    change = abs(after.grid - before.grid).sum(axis=2)
    assert divmod(change.argmax(), 8) == (1, 5)


def test_a_moved_folder_is_missed_and_then_accepted(path, folder):
    moved = folder.rename(folder.with_name("moved"))
    with Index.open(path) as index, pytest.raises(PresetError, match="if it has moved"):
        index.query(PHOTOS["cat"])
    with Index.open(path, model=str(moved)) as index:
        index.add(data.camera(), "camera")
        assert index.query(PHOTOS["cat"])[0].key == "cat"


def test_other_weights_in_the_same_folder_are_refused_until_a_rebuild(path, folder):
    save_tiny(folder, seed=1)
    with pytest.raises(PresetError, match="rebuild"):
        Index.open(path, model=folder)
    with Index.open(path) as index:
        with pytest.raises(PresetError, match="not those that made the index"):
            index.add(data.camera())
        index.rebuild(model=folder)
        assert index.query(PHOTOS["cat"])[0].key == "cat"


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (shutil.rmtree, "no model folder"),
        (lambda f: (f / "model.safetensors").rename(f / "pytorch_model.bin"), "has no model.safetensors"),
        (lambda f: os.truncate(f / "model.safetensors", 5000), "cannot be read"),
        (lambda f: (f / "config.json").write_text("[]"), "not a model's configuration"),
        (lambda f: edit_config(f, model_type="bert"), "'bert' model, not DINOv2"),
        (lambda f: edit_config(f, num_hidden_layers=2, out_features=None, out_indices=None), "lacks weights"),
        (lambda f: edit_config(f, hidden_size=32), "cannot be loaded"),
        (lambda f: edit_config(f, hidden_size="wide"), "cannot be loaded"),
    ],
)
def test_a_bad_folder_is_named(tmp_path, folder, spoil, cause):
    spoil(folder)
    with (
        pytest.raises(PresetError, match=cause),
        Index.open(tmp_path / "a.attn", preset="neural", model=folder) as index,
    ):
        index.add(PHOTOS["cat"])


def test_code_and_other_weights_in_a_folder_are_left_alone(path, folder):
    (folder / "custom.py").write_text("raise SystemExit('this ran')")
    (folder / "adapter_model.bin").write_text("not a pickle")
    edit_config(folder, auto_map={"AutoModel": "custom.Model"}, transformers_weights="adapter_model.bin")
    with Index.open(path) as index:
        assert index.query(PHOTOS["cat"])[0].score == pytest.approx(1, abs=1e-4)


def test_add_many_batches_and_agrees_with_add(path):
    sizes = []

    def record(module, _inputs, output):
        if isinstance(module, transformers.Dinov2Model):
            sizes.append(len(output.last_hidden_state))

    with Index.open(path) as index, torch.nn.modules.module.register_module_forward_hook(record):
        index.add_many({f"batched {key}": photo for key, photo in PHOTOS.items()})
        index.add(PHOTOS["cat"], "single")
        assert sizes == [NeuralDescriber.batch, 1]
        assert [hit.score for hit in index.query(PHOTOS["cat"], 3)] == pytest.approx([1] * 3, abs=1e-4)


def test_threads_share_one_load(path):
    with Index.open(path) as index, ThreadPoolExecutor(4) as threads:
        assert [hits[0].key for hits in threads.map(index.query, PHOTOS.values())] == list(PHOTOS)
    assert dinov2.load_model.cache_info().misses == 1


def test_it_is_lazy_and_silent_changes_no_setting_and_survives_a_fork(path):
    code = """
import logging, multiprocessing, sys
from concurrent.futures import ProcessPoolExecutor
from skimage import data
from attnindex import Index

index = Index.open("a.attn", model="tiny")
assert "torch" not in sys.modules
import torch
from transformers.utils import logging as noise

def settings():
    handlers = logging.getLogger("transformers").handlers
    return (
        torch.get_num_threads(), torch.is_grad_enabled(), torch.get_default_dtype(),
        torch.get_rng_state().tolist(),
        noise.is_progress_bar_enabled(), noise.get_verbosity(), noise.set_tqdm_hook(None),
        [list(handler.filters) for handler in handlers],
    )

torch.set_num_threads(2)
before = settings()
assert index.query(data.chelsea())[0].key == "cat"
assert settings() == before
if sys.platform == "linux":
    torch.ones(2000, 2000).exp()  # Starts the OpenMP threads that a fork leaves behind.
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        assert index.add_many({"camera": data.camera()}, executor=pool).added == ["camera"]
"""
    # Python 3.12 warns of any fork in a process that has threads.
    command = [sys.executable, "-W", "ignore:This process:DeprecationWarning", "-c", code]
    done = subprocess.run(command, cwd=path.parent, capture_output=True, text=True, timeout=600)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_the_real_model_finds_objects_with_no_network(real, tmp_path, monkeypatch):
    attempts = []
    for owner, name in (socket.socket, "connect"), (socket, "getaddrinfo"):
        monkeypatch.setattr(owner, name, lambda *args, **_: attempts.append(args) or pytest.fail("network"))
    dinov2.load_model.cache_clear()
    scenes = {path.stem: path for path, _ in compose_scenes(tmp_path)}
    stored = [f"{thing}-on-{place}" for thing in ("cup", "cat", "helmet") for place in ("grass", "brick")]
    with Index.open(tmp_path / "a.attn", preset="neural") as index:
        index.add_many({key: scenes[key] for key in stored})
        assert index.info()["model"].startswith(f"{DEFAULT_MODEL}@")
        for thing, image, options in [
            ("helmet", scenes["helmet-on-sky"], {}),
            ("cat", Image.open(scenes["cat-on-gravel"]).convert("L"), {}),
            ("cup", PHOTOS["cup"][17:388, 77:479], {}),
            ("helmet", PHOTOS["astronaut"], {"box": (279, 344, 500, 511)}),
        ]:
            assert [hit.key.split("-")[0] for hit in index.query(image, 2, **options)] == [thing] * 2
    assert not attempts


def test_a_saved_copy_of_the_real_model_is_the_same_model(real, tmp_path):
    transformers.AutoModel.from_pretrained(DEFAULT_MODEL, local_files_only=True).save_pretrained(tmp_path)
    assert dinov2.Dinov2.find(tmp_path).fingerprint == real.fingerprint


@pytest.mark.filterwarnings("ignore")  # Those of the ONNX export.
def test_the_examples_in_the_docs_agree(real, tmp_path, monkeypatch):
    pytest.importorskip("onnx")
    pytest.importorskip("onnxruntime")
    monkeypatch.chdir(tmp_path)
    for name, photo in ("cat", PHOTOS["cat"]), ("dog", PHOTOS["cup"]), ("kitten", PHOTOS["cat"][30:, :60:-1]):
        Image.fromarray(photo).save(f"{name}.jpg")
    page = (ROOT / "docs" / "neural.md").read_text(encoding="utf-8")
    with_torch, _, with_onnx = spaces = {}, {}, {}
    for code, space in zip(re.findall(r"```python\n(.*?)```", page, re.DOTALL), spaces, strict=True):
        exec(code, space)
    assert [Path(hit.key).stem for hit in with_onnx["hits"]] == ["cat", "dog"]
    scores = [[hit.score for hit in space["hits"]] for space in (with_onnx, with_torch)]
    assert scores[0] == pytest.approx(scores[1], abs=1e-3)


class HubCache:
    """A Hugging Face cache of the model "owner/tiny", with the network out of reach."""

    def __init__(self, folder, monkeypatch):
        def download(*_, **options):
            raise OSError(f"asked for revision {options['revision']}")

        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(folder))
        monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
        self.root = folder / "models--owner--tiny"
        (self.root / "refs").mkdir(parents=True)

    def move_main(self, digit):
        (self.root / "refs" / "main").write_text(digit * 40)
        dinov2.load_model.cache_clear()
        return save_tiny(self.root / "snapshots" / (digit * 40), seed=int(digit))


@pytest.fixture
def hub(tmp_path, monkeypatch):
    return HubCache(tmp_path / "hub", monkeypatch)


def test_an_index_keeps_its_revision_when_main_moves(tmp_path, hub):
    first = hub.move_main("1")
    with Index.open(tmp_path / "a.attn", preset="neural", model="owner/tiny") as index:
        index.add_many(PHOTOS)
        assert index.info()["model"].startswith(f"owner/tiny@{'1' * 40}@")
    hub.move_main("2")
    for options in {}, {"preset": "neural"}, {"model": "owner/tiny"}:
        with Index.open(tmp_path / "a.attn", **options) as index:
            assert index.query(PHOTOS["cat"])[0].score == pytest.approx(1, abs=1e-4)
    shutil.rmtree(first)
    dinov2.load_model.cache_clear()
    with Index.open(tmp_path / "a.attn") as index:
        with pytest.raises(PresetError, match=f"asked for revision {'1' * 40}"):
            index.query(PHOTOS["cat"])
        index.rebuild(model="owner/tiny")
        assert index.info()["model"].startswith(f"owner/tiny@{'2' * 40}@")


def test_a_model_recorded_with_no_revision_is_found_by_its_fingerprint(tmp_path, hub):
    recorded = f"owner/tiny@{dinov2.Dinov2.find(hub.move_main('1')).fingerprint}"  # As in format 1.
    hub.move_main("2")
    with Index.open(tmp_path / "a.attn", preset="neural", model=recorded) as index:
        index.add(PHOTOS["cat"])
        assert index.info()["model"] == recorded


def test_a_main_whose_weights_are_not_cached_is_passed_over(hub):
    hub.move_main("1")
    (hub.move_main("2") / "model.safetensors").unlink()
    assert dinov2.Dinov2.find("owner/tiny").name == f"owner/tiny@{'1' * 40}"
