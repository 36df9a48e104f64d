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
from attnindex.presets.hub import unlogged
from attnindex.presets.neural.checkpoint import CONFIG, WEIGHTS, find_checkpoint, fingerprint, is_hub_name
from attnindex.presets.neural.network import Features
from attnindex.vision.network.imagenet import normalised

SIDE = 224  # Every picture is resampled to this square, so that none is cropped and all can share a batch.
ARCHITECTURES = {"dinov2": "Dinov2Model", "dinov2_with_registers": "Dinov2WithRegistersModel"}

# By process id, because a forked child must not wait for a lock that a thread of its parent holds.
_loading: dict[int, threading.Lock] = {}
_running: dict[int, threading.Semaphore] = {}


@dataclass(frozen=True)
class Dinov2:
    """A network by its folder, or its name and revision. Each process loads it once, on first use."""

    name: str
    fingerprint: str

    @classmethod
    def find(cls, model: str | os.PathLike[str]) -> Self:
        """Identify a model, downloading it if need be. This imports neither torch nor transformers."""
        hub = isinstance(model, str) and is_hub_name(model)
        name = str(model if hub else Path(model).expanduser().resolve())
        folder = find_checkpoint(name)
        _architecture(folder)  # Refuses other networks before an index is made for one.
        return cls(f"{name.partition('@')[0]}@{folder.name}" if hub else name, fingerprint(folder))

    def __call__(self, pictures: Sequence[np.ndarray]) -> list[Features]:
        squares = [Image.fromarray(p).resize((SIDE, SIDE), Image.Resampling.BICUBIC) for p in pictures]
        batch = normalised(np.array(squares)).transpose(0, 3, 1, 2).copy()
        return _on_new_thread(lambda: self._forward(batch))

    def _forward(self, batch: np.ndarray) -> list[Features]:
        with _loading.setdefault(os.getpid(), threading.Lock()):
            model = _load(self)
        import torch

        # A pass spreads over torch's threads already, and more passes than cores for them only contend.
        passes = max((os.cpu_count() or 1) // torch.get_num_threads(), 1)
        with _running.setdefault(os.getpid(), threading.Semaphore(passes)), torch.inference_mode():
            tokens = model(pixel_values=torch.from_numpy(batch)).last_hidden_state.numpy()
        side = SIDE // model.config.patch_size
        return [Features(row[-side * side :].reshape(side, side, -1), row[0]) for row in tokens]


def _on_new_thread(work: Callable[[], list[Features]]) -> list[Features]:
    """Run `work` apart from the caller's thread, whose OpenMP pool hangs if it came through a fork."""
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
        kind = str(json.loads((folder / CONFIG).read_bytes())["model_type"])
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise PresetError(f"{folder / CONFIG} is not a model's configuration: {error!r}") from error
    if kind not in ARCHITECTURES:
        raise PresetError(f"{folder} holds a {kind!r} model, not DINOv2; pass other networks as a function")
    return ARCHITECTURES[kind]


@lru_cache(maxsize=2)  # A rebuild uses one model while queries use another.
def _load(network: Dinov2) -> Any:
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
        with _no_progress_bar(), unlogged("transformers"):
            # Given the folder, transformers would follow its configuration to other files and to code.
            model, report = architecture.from_pretrained(
                None,
                config=architecture.config_class.from_json_file(folder / CONFIG),
                state_dict=load_file(folder / WEIGHTS),
                attn_implementation="sdpa",
                dtype="float32",
                output_loading_info=True,
            )
    except Exception as error:  # The errors for a bad configuration have no other common base.
        raise PresetError(f"the model in {folder} cannot be loaded: {error}") from error
    if missing := report["missing_keys"]:  # transformers has filled them with random numbers.
        raise PresetError(
            f"{folder / WEIGHTS} lacks weights that its {CONFIG} calls for, such as {min(missing)}"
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
