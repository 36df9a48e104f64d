"""Training the change network of `matching/change.py` on generated pairs. It needs PyTorch.

It learns from synthetic pairs alone, and is then tuned on those together with pairs of real photos.
It runs on a GPU if there is one. The pairs follow from their seeds, so a processor gives a like network.
"""

import math
import multiprocessing
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from attnindex.matching.change import CHANGED, INPUT_SCALE, LAYERS, PACKED_DTYPE, SAME, UNRELATED, forward
from attnindex.matching.overlay import CELL_SIDE
from attnindex.vision.network.layers import ACTIVATION_SCALE, Layer
from tools.datasets.siblings import Studio
from tools.fitting import change_pairs, change_real
from tools.fitting.change_pairs import IGNORED, UNCHANGED
from tools.fitting.trials import Trial

SHAPES = {(64, 80): 0.25, (128, 128): 0.5, (176, 240): 0.25}  # The overlays' shapes, and their shares.
PAIRS_PER_TASK = 250
BATCH_PIXELS = 192 * 128 * 128
LEARNING_RATE = 7e-3
TUNING_RATE = 3e-3
TUNING_STEPS = 0.3  # Tuning takes this many steps for each synthetic one.
REAL_PAIRS = 0.4  # There are this many real pairs for each synthetic one.
WEIGHT_DECAY = 0.03
CHANGED_WEIGHT = 2.0  # Changed cells are few, and count this much more.
PICTURE_WEIGHT = 0.2  # The weight of a loss on whether anything has changed, which punishes stray peaks.

Pairs = tuple[np.ndarray, np.ndarray]
Batches = Callable[..., Pairs]  # Takes a shape, a seed and a `count`.


class Trainee(nn.ModuleDict):
    """The network in floating point, with batch normalisation."""

    def __init__(self) -> None:
        super().__init__({layer.name: _module(layer) for layer in LAYERS})

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        """Return the logits for int8 inputs of the shape (pairs, height, width, 4)."""

        def add(fine: torch.Tensor, coarse: torch.Tensor) -> torch.Tensor:
            return (
                fine + functional.interpolate(coarse, scale_factor=2)[..., : fine.shape[2], : fine.shape[3]]
            )

        return forward(inputs.permute(0, 3, 1, 2) / INPUT_SCALE, self, add)[:, :3].float()

    def packed(self) -> np.ndarray:
        """Return the quantised layers, with their normalisations folded in."""
        packed = np.zeros((), PACKED_DTYPE)
        for layer in LAYERS:
            modules = self[layer.name].eval()
            folded = nn.utils.fuse_conv_bn_eval(modules[0], modules[1]) if layer.relu else modules[0]
            weights, bias = (each.detach().double().cpu().numpy() for each in (folded.weight, folded.bias))
            scale = INPUT_SCALE if layer is LAYERS[0] else ACTIVATION_SCALE
            packed[layer.name] = layer.quantise(weights.transpose(2, 3, 1, 0), bias, scale)
        return packed


def _module(layer: Layer) -> nn.Sequential:
    convolution = nn.Conv2d(
        layer.inputs, layer.outputs, layer.size, layer.stride, layer.size // 2, bias=not layer.relu
    )
    return nn.Sequential(convolution, *([nn.BatchNorm2d(layer.outputs), nn.ReLU()] if layer.relu else []))


def generate(batch: Batches, count: int, work: Path) -> list[Pairs]:
    """Return the inputs and the classes of `count` pairs, for each shape. They are kept in `work`."""
    work.mkdir(exist_ok=True)
    sets = []
    with ProcessPoolExecutor(os.cpu_count(), multiprocessing.get_context("spawn")) as pool:
        for (height, width), share in SHAPES.items():
            tasks, path = max(round(count * share / PAIRS_PER_TASK), 1), work / f"change-{height}-{count}.npy"
            each, labels = min(PAIRS_PER_TASK, count), path.with_suffix(".classes.npy")
            if not labels.exists():
                inputs = np.lib.format.open_memmap(path, "w+", np.int8, (tasks * each, height, width, 4))
                classes = np.empty((len(inputs), height // CELL_SIDE, width // CELL_SIDE), np.int8)
                for at, made in enumerate(
                    pool.map(partial(batch, (height, width), count=each), range(tasks))
                ):
                    inputs[at * each : (at + 1) * each], classes[at * each : (at + 1) * each] = made
                np.save(labels, classes)
            sets.append((np.load(path, mmap_mode="c"), np.load(labels)))
    return sets


def loss_of(logits: torch.Tensor, classes: torch.Tensor) -> torch.Tensor:
    weights = torch.ones(UNCHANGED + 1, device=logits.device)
    weights[CHANGED] = CHANGED_WEIGHT
    chances = logits.log_softmax(1)
    unchanged = torch.logaddexp(chances[:, SAME], chances[:, UNRELATED])
    cells = functional.nll_loss(
        torch.cat([chances, unchanged[:, None]], 1), classes, weights, ignore_index=IGNORED
    )
    log_odds = chances[:, CHANGED] - unchanged
    peaks = torch.logsumexp(2 * torch.where(classes == IGNORED, -20, log_odds).flatten(1), 1) / 2 - 1
    any_change = (classes == CHANGED).flatten(1).any(1).float()
    return cells + PICTURE_WEIGHT * functional.binary_cross_entropy_with_logits(peaks, any_change)


def train(network: Trainee, sets: list[Pairs], steps: int, rate: float) -> None:
    """Train on batches of one shape each, which are mirrored, transposed and inverted at random."""
    device, random = "cuda" if torch.cuda.is_available() else "cpu", np.random.default_rng(0)
    torch.backends.cudnn.benchmark = True
    tensors = [[torch.from_numpy(array).to(device) for array in pairs] for pairs in sets]
    network.to(device, memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, rate, steps, pct_start=0.05, final_div_factor=30
    )
    pixels, mean = np.array([inputs.size for inputs, _ in sets]), 0
    for step in range(steps):
        inputs, classes = tensors[random.choice(len(sets), p=pixels / pixels.sum())]
        chosen = torch.randint(len(inputs), (BATCH_PIXELS // inputs[0, ..., 0].numel(),), device=device)
        axes = [axis for axis in (1, 2) if random.random() < 0.5]
        inputs, classes = inputs[chosen].flip(axes), classes[chosen].flip(axes).long()
        if random.random() < 0.3:
            inputs, classes = inputs.transpose(1, 2).contiguous(), classes.transpose(1, 2)
        with torch.autocast(device, torch.bfloat16):
            logits = network(-inputs if random.random() < 0.1 else inputs)
        loss = loss_of(logits, classes)
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 2)
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
        mean += loss.detach() / 500
        if step % 500 == 499:
            print(f"step {step + 1} of {steps}: loss {mean:.4f}", flush=True)
            mean = 0


def fit_change(studio: Studio, trials: Iterable[Trial], work: Path, pairs: int, steps: int) -> np.ndarray:
    """Return the packed layers, after `steps` batches of synthetic `pairs` and a tuning on the `trials`."""
    overlays = change_real.real_overlays(trials)
    synthetic = generate(partial(change_pairs.batch, studio), pairs, work / "synthetic")
    real = generate(partial(change_real.batch, overlays), round(REAL_PAIRS * pairs), work / "real")
    torch.manual_seed(0)
    train(network := Trainee(), synthetic, steps, LEARNING_RATE)
    # A batch must hold both kinds, or its normalisation would tell them apart.
    mixed = [
        tuple(map(np.concatenate, zip(*both, strict=True))) for both in zip(synthetic, real, strict=True)
    ]
    train(network, mixed, math.ceil(TUNING_STEPS * steps), TUNING_RATE)
    return network.packed()
