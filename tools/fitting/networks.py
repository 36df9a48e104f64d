"""Fitting the small networks of `matching/weights.py`."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from attnindex.matching.weights import Network

DECAY = 1.5e-3  # On the squared weights, of features that are scaled to a deviation of 1.
SPARSITY = 1.2e-3  # On the length of each feature's weights, which leaves the useless ones next to none.
UNUSED = 0.01  # A feature whose weights are shorter than this is dropped.
STEPS = 300


def fit_network(
    features: np.ndarray, right: np.ndarray, weights: np.ndarray, units: int, seeds: int, penalty: float = 1.0
) -> Network:
    """Return the mean of `seeds` networks of `units` hidden units each, which is steadier than any one.

    `penalty` multiplies the regularisation.
    """
    mean, deviation = features.mean(axis=0), features.std(axis=0) + 1e-6
    scaled, shares = (
        ((features - mean) / deviation).astype(np.float32),
        (weights / weights.sum() / penalty).astype(np.float32),
    )
    hidden, biases, outputs, offsets = zip(
        *(_fit(scaled, right, shares, units, seed) for seed in range(seeds)), strict=True
    )
    joined = np.hstack(hidden)
    joined *= (np.linalg.norm(joined, axis=1) > UNUSED * seeds**0.5)[:, None] / deviation[:, None]
    return Network(
        joined, np.hstack(biases) - mean @ joined, np.hstack(outputs) / seeds, float(np.mean(offsets))
    )


def _fit(features: np.ndarray, right: np.ndarray, shares: np.ndarray, units: int, seed: int) -> Network:
    def network(numbers: np.ndarray) -> Network:
        rows = numbers[:-1].reshape(-1, units)
        return Network(rows[:-2], rows[-2], rows[-1], numbers[-1])

    def loss(numbers: np.ndarray) -> tuple[float, np.ndarray]:
        hidden, bias, output, offset = network(numbers.astype(np.float32))
        active = (features @ hidden + bias).clip(0)
        odds, lengths = active @ output + offset, np.sqrt(np.square(hidden).sum(axis=1, keepdims=True) + 1e-5)
        errors = shares * (expit(odds) - right)
        back = np.outer(errors, output) * (active > 0)
        value = shares @ np.logaddexp(0, np.where(right, -odds, odds))
        value += DECAY / 2 * (np.square(hidden).sum() + output @ output) + SPARSITY * lengths.sum()
        slopes = features.T @ back + (DECAY + SPARSITY / lengths) * hidden, back.sum(axis=0)
        return float(value), np.concatenate(
            [*slopes, errors @ active + DECAY * output, errors.sum()], None, dtype=float
        )

    start = np.random.default_rng(seed).normal(0, 0.12, (features.shape[1] + 2) * units + 1)
    return network(minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": STEPS}).x)


def write_networks(
    networks: Mapping[str, Network], features: Mapping[str, Sequence[str]], path: Path
) -> None:
    """Write networks as `read_networks` takes them, with a line for each feature that is used."""

    def short(values: np.ndarray) -> str:
        return json.dumps([float(f"{value:.5g}") for value in values])

    parts = []
    for question, (hidden, hidden_bias, output, output_bias) in networks.items():
        rows = [
            f'  "{name}": {short(row)}'
            for name, row in zip(features[question], hidden, strict=True)
            if row.any()
        ]
        rest = f'"hidden_bias": {short(hidden_bias)},\n "output": {short(output)},\n "output_bias": '
        parts.append(
            f'"{question}": {{"hidden": {{\n' + ",\n".join(rows) + f"}},\n {rest}{output_bias:.5g}}}"
        )
    path.write_text("{" + ",\n".join(parts) + "}\n")
