"""Learn the small network that turns keypoint descriptors into signatures. It needs PyTorch.

attnindex/vision/keypoints/signatures.npz is part of the file format: other weights need a new format version.
It was learnt from Corel-1k's and Caltech-101's photos, with no labels. Each photo is paired with a synthetic
second view, and the network learns to give the two views of a point nearer signatures than any other two.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFilter

from attnindex.geometry.frozen.pictures import resize_to_grey
from attnindex.images import decode, read
from attnindex.vision.keypoints.detector import SIGMAS
from attnindex.vision.keypoints.extraction import QUERY_EXTRACTION, STORED_EXTRACTION, describe_points
from attnindex.vision.keypoints.sift import ANGLE_STEPS, SIFT_LENGTH
from attnindex.vision.keypoints.signatures import (
    HIDDEN_SHIFT,
    HIDDEN_UNITS,
    MIRRORED_ORDER,
    SIGNATURE_BITS,
    WORD_BITS,
)

VIEWS_PER_FOLDER = 800
TEXT_SHARE = 0.3  # This share of the photos gets some text, since many objects are printed.
TRAINING_STEPS = 6000
BATCH_PAIRS = 512  # The other pairs of a batch are each pair's negatives.
MAX_LEARNING_RATE = 8e-3
INPUT_STD = 30  # The usual standard deviation of a descriptor's bytes, by which the input is divided.
NOISE_STD = 5  # Training adds Gaussian noise of this standard deviation to those bytes.
SIGNATURE_LOGIT_SCALE = 0.28  # This is the weight of one bit in the contrastive (InfoNCE) loss on signatures.
WORD_LOGIT_SCALE = 0.75  # This is its weight in the same loss on visual words.


def rotation_matrix(angle: float) -> np.ndarray:
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def first_view(file: Path, random: np.random.Generator) -> np.ndarray:
    view = Image.fromarray(resize_to_grey(decode(read(file), 640).pixels, STORED_EXTRACTION.side))
    for _ in range(4 if random.random() < TEXT_SHARE else 0):
        place, text = random.uniform(0, 0.8, 2) * view.size, "".join(map(chr, random.integers(48, 123, 10)))
        ink, bold = random.integers(2, size=2).tolist()
        ImageDraw.Draw(view).text(
            tuple(place), text, 255 * ink, font_size=random.uniform(14, 60), stroke_width=bold
        )
    return np.asarray(view)


def second_view(grey: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the picture rotated, tilted, blurred and relit, and the affine matrix about its centre."""
    axis = rotation_matrix(random.uniform(0, np.pi))
    tilt = axis @ np.diag([1, 1 / random.uniform(1, 1.7)]) @ axis.T
    matrix = random.uniform(0.6, 1.1) * rotation_matrix(random.uniform(0, 2 * np.pi)) @ tilt
    centre, inverse = np.array(grey.shape[::-1]) / 2, np.linalg.inv(matrix)
    terms = np.column_stack([inverse, centre - inverse @ centre]).ravel().tolist()
    view = Image.fromarray(grey).transform(grey.shape[::-1], Image.AFFINE, terms, Image.BICUBIC)
    tones = np.asarray(view.filter(ImageFilter.GaussianBlur(random.uniform(0, 1.4)))) / 255
    tones = tones ** np.exp(random.uniform(-0.5, 0.5)) * random.uniform(0.4, 1.2)
    return (255 * tones + random.normal(0, 2, grey.shape)).clip(0, 255).astype(np.uint8), matrix


def matched_descriptors(grey: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Return (pairs, 2, LENGTH) descriptors of the points that are found in both views."""
    view, matrix = second_view(grey, random)
    everywhere = np.ones(grey.shape, bool), np.ones((1, 1), np.float32)
    a = describe_points(grey, STORED_EXTRACTION._replace(max_keypoints=320), *everywhere)
    b = describe_points(view, QUERY_EXTRACTION, *everywhere)
    centre = np.array(grey.shape[::-1]) / 2 - 0.5
    places = (np.column_stack([a.x, a.y]) - centre) @ matrix.T + centre
    sizes = SIGMAS[a.scale][:, None] * np.linalg.det(matrix) ** 0.5
    radians = a.angle * (2 * np.pi / ANGLE_STEPS)
    dx, dy = (np.column_stack([np.cos(radians), np.sin(radians)]) @ np.linalg.inv(matrix)).T
    i, j = np.nonzero(np.hypot(places[:, :1] - b.x, places[:, 1:] - b.y) < 1.5 + 0.6 * sizes)
    same = abs(np.log(sizes[i, 0] / SIGMAS[b.scale[j]])) < 0.35
    same &= np.cos(np.arctan2(dy, dx)[i] - b.angle[j] * (2 * np.pi / ANGLE_STEPS)) > 0.9
    return np.stack([a.descriptors[i[same]], b.descriptors[j[same]]], axis=1)


class SignatureNetwork(torch.nn.Module):
    """The network of `attnindex/vision/keypoints/signatures.py`, in floats."""

    def __init__(self, mean: torch.Tensor) -> None:
        super().__init__()
        self.mean = (mean + mean[MIRRORED_ORDER]) / 2
        self.hidden = torch.nn.Linear(SIFT_LENGTH, HIDDEN_UNITS)
        self.even, self.odd = (
            torch.nn.Linear(HIDDEN_UNITS, SIGNATURE_BITS // 2),
            torch.nn.Linear(HIDDEN_UNITS, SIGNATURE_BITS // 2, False),
        )

    def forward(self, descriptors: torch.Tensor) -> torch.Tensor:
        values = (descriptors - self.mean) / INPUT_STD
        a, b = self.hidden(values).relu(), self.hidden(values[:, MIRRORED_ORDER]).relu()
        return torch.stack([self.even(a + b), self.odd(a - b)], 2).flatten(1)


def train(pairs: torch.Tensor) -> SignatureNetwork:
    torch.manual_seed(0)
    network = SignatureNetwork(pairs[:, 0].float().mean(0))
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, MAX_LEARNING_RATE, total_steps=TRAINING_STEPS, pct_start=0.1
    )
    for step in range(TRAINING_STEPS):
        batch = pairs[torch.randint(len(pairs), (BATCH_PAIRS,))].transpose(0, 1).flatten(0, 1).float()
        with torch.autocast("cpu", torch.bfloat16):
            outputs = network(batch + NOISE_STD * torch.randn_like(batch)).float()
        # The soft bits grow ever closer to signs.
        bits = torch.tanh(outputs / outputs.square().mean(0).sqrt() * (1 + 3 * step / TRAINING_STEPS))
        words = bits[:, :WORD_BITS]
        loss = sum(
            torch.nn.functional.cross_entropy(
                scale * part[:BATCH_PAIRS] @ part[BATCH_PAIRS:].T, torch.arange(BATCH_PAIRS)
            )
            for part, scale in ((bits, SIGNATURE_LOGIT_SCALE), (words, WORD_LOGIT_SCALE))
        )
        # Balanced, decorrelated bits keep the lists of the inverted file equally long.
        loss = (
            loss
            + 0.1 * bits.mean(0).square().sum()
            + 0.6 * (words.T @ words / len(words)).triu(1).square().sum()
        )
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    return network


@torch.no_grad()
def quantise(network: SignatureNetwork, pairs: torch.Tensor) -> dict[str, np.ndarray]:
    """Return the arrays of signatures.npz. The weights are scaled so that no sum can overflow."""
    weights = network.hidden.weight / INPUT_STD
    bias = network.hidden.bias - weights @ network.mean
    gain = 2 ** (14 + HIDDEN_SHIFT) * 0.95 / (255 * weights.clamp(min=0).sum(1) + bias).max()
    hidden = (weights * gain).round()
    output = torch.stack([network.even.weight, network.odd.weight], 1).flatten(0, 1)
    output_bias = torch.stack([network.even.bias, torch.zeros(SIGNATURE_BITS // 2)], 1).flatten()
    gains = 2**15 / output.abs().sum(1)
    units = gains * gain / 2**HIDDEN_SHIFT
    noise = (network(pairs[::5, 0].float()) - network(pairs[::5, 1].float())).std(0)
    return {
        "hidden": hidden.numpy().astype("<i2"),
        "hidden_bias": (network.hidden.bias * gain - hidden @ network.mean).round().numpy().astype("<i4"),
        "output": (output * gains[:, None]).round().numpy().astype("<i2"),
        "output_bias": (output_bias * units).round().numpy().astype("<i4"),
        "noise": (noise * units).numpy().astype("<f8"),
    }


def fit_signatures(folders: Sequence[Sequence[Path]], output: Path) -> None:
    """Learn from the same number of views of each folder's photos, and write the weights."""
    random = np.random.default_rng(0)
    files = [file for photos in folders for file in np.resize(random.permutation(photos), VIEWS_PER_FOLDER)]
    pairs = torch.tensor(np.concatenate([matched_descriptors(first_view(f, random), random) for f in files]))
    np.savez(output, **quantise(train(pairs), pairs))
