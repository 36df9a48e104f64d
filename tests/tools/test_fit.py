"""The commands that fit the weights, on a few synthetic pictures."""

import json

import numpy as np
import pytest
from PIL import Image, ImageFont

from attnindex.matching.change import CHANGED, LAYERS, SAME, UNRELATED, forward
from attnindex.matching.weights import FEATURES, Network, read_networks
from attnindex.presets.table import PRESETS
from attnindex.search.identification import CHANCE_FEATURES, saved_chances
from attnindex.vision.network.convolution import add_upsampled
from attnindex.vision.network.layers import ACTIVATION_SCALE, Convolution
from tests.support.prints import TILTED, cover, photo, table
from tests.support.staging import BLUE, GREEN, RED, YELLOW, plain_thing, somewhere, staged
from tools import fit
from tools.datasets.labelled import Label
from tools.datasets.siblings import Studio
from tools.fitting import change_real, projection, trials
from tools.fitting.change_pairs import IGNORED, batch
from tools.fitting.networks import fit_network, write_networks


def labelled(folder, pictures):
    """Write (picture, label, box) as a labelled folder."""
    (folder / "images").mkdir(parents=True)
    rows = ["file,label,x0,y0,x1,y1"]
    for number, (picture, label, box) in enumerate(pictures):
        picture.save(folder / "images" / f"{number}.png")
        rows.append(",".join(map(str, [f"{number}.png", label, *(box or [""] * 4)])))
    (folder / "labels.csv").write_text("\n".join(rows))
    return str(folder)


def test_a_network_learns_a_rule_that_no_line_gives_and_drops_noise():
    features = np.random.default_rng(0).normal(5, 3, (1500, 3))
    right = abs(features[:, 0] - features[:, 1]) < 3
    network = fit_network(features[:1000], right[:1000], np.ones(1000), 6, 2)
    assert ((network(features[1000:]) > 0) == right[1000:]).mean() > 0.95
    assert abs(network.hidden[2]).max() < 0.05 * abs(network.hidden[0]).max()


@pytest.mark.parametrize("names", [*FEATURES.values(), CHANCE_FEATURES])
def test_a_network_is_read_as_it_was_written(tmp_path, names):
    random = np.random.default_rng(0)
    network = Network(random.normal(size=(len(names), 3)), random.normal(size=3), random.normal(size=3), 0.5)
    write_networks({"it": network}, {"it": names}, tmp_path / "weights.json")
    read, rows = read_networks(tmp_path / "weights.json", {"it": names}), random.normal(size=(20, len(names)))
    assert read["it"](rows) == pytest.approx(network(rows), abs=0.01)


def test_a_projection_whitens_all_axes_but_the_weakest(monkeypatch):
    monkeypatch.setattr(projection, "FEATURES", 4)
    vectors = np.random.default_rng(0).normal(3, [40, 20, 10, 1, 0.1], (2000, 5))
    fitted = projection.fit(vectors)
    projected = vectors @ fitted["axes"] * fitted["scales"] - fitted["mean"]
    assert projected.mean(axis=0) == pytest.approx(0, abs=1e-4)
    assert projected.var(axis=0) == pytest.approx([1, 1, 1, 0.5], abs=0.02)


@pytest.mark.slow
def test_fitting_the_verdict_writes_weights_that_the_package_reads(tmp_path, capsys):
    covers = labelled(tmp_path / "covers", [(cover(n), n, None) for n in range(8)])
    labelled(tmp_path / "covers/queries", [(photo(table(n), (cover(n), TILTED)), n, None) for n in range(8)])
    others = labelled(tmp_path / "others", [(cover(n), n, None) for n in range(20, 40)])
    options = f"--data {covers} --flat {covers} --among {others} --photos {others} --series 2"
    fit.main(["verdict", str(tmp_path / "weights.json"), *options.split()])
    (row,) = [line for line in capsys.readouterr().out.splitlines() if line.startswith("| covers |")]
    assert float(row.split("|")[3]) >= 0.7

    saved = json.loads((tmp_path / "weights.json").read_text())
    assert saved.keys() == FEATURES.keys()
    assert all(set(saved[question]["hidden"]) <= set(names) for question, names in FEATURES.items())


@pytest.mark.slow
def test_fitting_the_chances_changes_one_presets_network(tmp_path, capsys):
    colours = {"red": RED, "green": GREEN, "blue": BLUE, "yellow": YELLOW}
    toys = [
        (Image.fromarray(plain_thing(n, colours[name])), name, None) for name in colours for n in range(4)
    ]
    others = labelled(tmp_path / "others", [(cover(n), n, None) for n in range(4)])
    options = f"--data {labelled(tmp_path / 'toys', toys)} --among {others} --photos {others} --series 1"
    fit.main(["chances", str(tmp_path / "chances.json"), *options.split()])
    (row,) = [line for line in capsys.readouterr().out.splitlines() if line.startswith("| toys |")]
    assert float(row.split("|")[3]) >= 0.5

    fitted = read_networks(tmp_path / "chances.json", dict.fromkeys(PRESETS, CHANCE_FEATURES))
    assert set(fitted) == {name for name, preset in PRESETS.items() if preset.keypoints}
    kept = [
        name
        for name, network in saved_chances().items()
        if np.array_equal(network.output, fitted[name].output)
    ]
    assert sorted(kept) == ["mobile", "neural"]


def test_pairs_of_real_photos_have_a_changed_strip_or_none():
    stored = [trials.store(cover(0), Label("b", None))]
    trial = trials.ask("covers", photo(table(0), (cover(0), TILTED)), stored[0].labels, stored)
    overlays = change_real.real_overlays(trial._replace(subject=str(n)) for n in range(8))
    inputs, classes = change_real.batch(overlays, (128, 128), 0, 30)
    assert inputs.shape == (30, 128, 128, 4) and 5 <= (classes == CHANGED).any(axis=(1, 2)).sum() <= 25
    gaps = abs(inputs[..., 0].astype(int) - inputs[..., 1]).reshape(30, 16, 8, 16, 8).mean(axis=(2, 4))
    assert gaps[classes == CHANGED].mean() > 3 * gaps[classes == SAME].mean()


@pytest.mark.slow
def test_the_trained_change_network_runs_in_the_kernels_as_it_does_in_pytorch(tmp_path, monkeypatch):
    torch = pytest.importorskip("torch", reason="needs the neural extra")
    from tools.fitting import change

    for number in range(3):
        cover(number).save(tmp_path / f"{number}.png")
    (tmp_path / "font.ttf").write_bytes(ImageFont.load_default(10).font_bytes)
    studio = Studio(sorted(tmp_path.glob("*.png")), [tmp_path / "font.ttf"])
    inputs, classes = batch(studio, (64, 80), 0, 60)
    assert set(np.unique(classes)) == {IGNORED, SAME, CHANGED, UNRELATED}

    def loss(network):
        return change.loss_of(network(torch.from_numpy(inputs)), torch.from_numpy(classes).long()).item()

    monkeypatch.setattr(change, "BATCH_PIXELS", inputs[..., 0].size)  # A full batch has ten times the pairs.
    torch.manual_seed(0)  # It decides the first weights and the batches.
    change.train(network := change.Trainee(), [(inputs, classes)], 25, change.LEARNING_RATE)
    assert loss(network) < 0.7 * loss(change.Trainee())
    packed = network.packed()
    layers = {layer.name: Convolution(layer, *packed[layer.name].item()) for layer in LAYERS}
    ours = forward(inputs[0].astype(np.int16), layers, add_upsampled)[..., :3] / ACTIVATION_SCALE
    theirs = network.eval()(torch.from_numpy(inputs[:1]))[0].permute(1, 2, 0).detach().numpy()
    np.testing.assert_allclose(ours, theirs, atol=0.05)


def test_fitting_regions_favours_clear_outlines(tmp_path, capsys):
    things = [((BLUE if n % 2 else RED), somewhere(n)) for n in range(12)]
    pictures = [(Image.fromarray(staged(n, thing)), n % 2, thing[1]) for n, thing in enumerate(things)]
    fit.main(["regions", str(tmp_path / "weights.json"), "--data", labelled(tmp_path / "discs", pictures)])
    assert json.loads((tmp_path / "weights.json").read_text())["edge"] > 0
    assert "| new | 1.00 |" in capsys.readouterr().out
