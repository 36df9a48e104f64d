"""Features of DINOv2 (Oquab et al., "DINOv2: Learning Robust Visual Features without Supervision")."""

import json
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np
from PIL import Image

from attnindex.errors import PresetError
from attnindex.presets.hub import silenced_logs
from attnindex.presets.neural.checkpoint import (
    CONFIG_FILE,
    WEIGHTS_FILE,
    find_checkpoint,
    fingerprint,
    is_hub_name,
)
from attnindex.presets.neural.network import Features
from attnindex.vision.network.imagenet import normalised

INPUT_SIDE = 224  # Every picture is resized to this square, so none is cropped and all can share a batch.
ARCHITECTURES = {"dinov2": "Dinov2Model", "dinov2_with_registers": "Dinov2WithRegistersModel"}

# The locks are keyed by process id, because a forked child must not wait for one that a thread of its parent
# holds.
_loading: dict[int, threading.Lock] = {}
_running: dict[int, threading.Semaphore] = {}


@dataclass(frozen=True)
class Dinov2:
    """A model, identified by its folder or by its name and revision. Each process loads it on first use."""

    name: str
    fingerprint: str

    @classmethod
    def find(cls, model: str | os.PathLike[str]) -> Self:
        """Identify a model, downloading it if need be. This imports neither torch nor transformers."""
        hub = isinstance(model, str) and is_hub_name(model)
        name = str(model if hub else Path(model).expanduser().resolve())
        folder = find_checkpoint(name)
        _architecture(folder)  # This refuses other networks before an index is made for one.
        return cls(f"{name.partition('@')[0]}@{folder.name}" if hub else name, fingerprint(folder))

    def __call__(self, pictures: Sequence[np.ndarray]) -> list[Features]:
        squares = [
            Image.fromarray(p).resize((INPUT_SIDE, INPUT_SIDE), Image.Resampling.BICUBIC) for p in pictures
        ]
        batch = normalised(np.array(squares)).transpose(0, 3, 1, 2).copy()
        return _on_new_thread(lambda: self._forward(batch))

    def _forward(self, batch: np.ndarray) -> list[Features]:
        with _loading.setdefault(os.getpid(), threading.Lock()):
            model = load_model(self)
        import torch

        # One forward pass already uses all of torch's threads. Running more passes than there are cores for
        # only makes them contend.
        passes = max((os.cpu_count() or 1) // torch.get_num_threads(), 1)
        with _running.setdefault(os.getpid(), threading.Semaphore(passes)), torch.inference_mode():
            tokens = model(pixel_values=torch.from_numpy(batch)).last_hidden_state.numpy()
        side = INPUT_SIDE // model.config.patch_size
        return [Features(row[-side * side :].reshape(side, side, -1), row[0]) for row in tokens]


def _on_new_thread(work: Callable[[], list[Features]]) -> list[Features]:
    """Run `work` on a new thread, since the caller's OpenMP pool hangs if it was inherited by a fork."""
    outcome: Future[list[Features]] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name="attnindex-network").start()
    return outcome.result()


def _architecture(folder: Path) -> str:
    try:
        kind = str(json.loads((folder / CONFIG_FILE).read_bytes())["model_type"])
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise PresetError(f"{folder / CONFIG_FILE} is not a model's configuration: {error!r}") from error
    if kind not in ARCHITECTURES:
        raise PresetError(f"{folder} holds a {kind!r} model, not DINOv2; pass other networks as a function")
    return ARCHITECTURES[kind]


@lru_cache(maxsize=2)  # A rebuild uses one model while queries use another.
def load_model(network: Dinov2) -> Any:
    """Load the model, which must have the recorded fingerprint."""
    folder = find_checkpoint(network.name, network.fingerprint)
    if fingerprint(folder) != network.fingerprint:
        raise PresetError(
            f"the weights of {network.name} are not those that made the index; "
            "pass the old ones as model=, or rebuild it with model= set to the new ones"
        )
    import transformers
    from safetensors.torch import load_file

    architecture = getattr(transformers, _architecture(folder))
    try:
        with _no_progress_bar(), silenced_logs("transformers"):
            # Given the folder, transformers would follow its configuration to other files and to code.
            model, report = architecture.from_pretrained(
                None,
                config=architecture.config_class.from_json_file(folder / CONFIG_FILE),
                state_dict=load_file(folder / WEIGHTS_FILE),
                attn_implementation="sdpa",
                dtype="float32",
                output_loading_info=True,
            )
    except Exception as error:  # The errors for a bad configuration have no other common base.
        raise PresetError(f"the model in {folder} cannot be loaded: {error}") from error
    if missing := report["missing_keys"]:  # transformers has filled them with random numbers.
        raise PresetError(
            f"{folder / WEIGHTS_FILE} lacks weights that its {CONFIG_FILE} calls for, such as {min(missing)}"
        )
    return model


@contextmanager
def _no_progress_bar() -> Iterator[None]:
    """Hide the bars that transformers starts in this thread. Those of other threads stay as they are."""
    from transformers.utils.logging import set_tqdm_hook

    thread, previous = threading.get_ident(), None

    def hook(make: Callable[..., Any], args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        if threading.get_ident() == thread:
            return make(*args, **{**options, "disable": True})
        return previous(make, args, options) if previous else make(*args, **options)

    previous = set_tqdm_hook(hook)
    try:
        yield
    finally:
        set_tqdm_hook(previous)
