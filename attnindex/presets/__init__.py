"""The presets by name. Each module of this package has a `load` that makes its own."""

from importlib import import_module

from attnindex.presets.preset import Preset

NAMES = ("default", "abir", "roi", "bof", "neural")

__all__ = ["NAMES", "Preset", "load_preset"]


def load_preset(name: str, model: object = None) -> Preset:
    """Return the preset of this name. Only "neural" takes a `model`."""
    if name not in NAMES:
        raise ValueError(f"there is no preset {name!r}; choose from {', '.join(map(repr, NAMES))}")
    if model is not None and name != "neural":
        raise ValueError(f'the preset {name!r} uses no model; pass preset="neural" with one')
    folder = {"abir": "papers.ozyer", "roi": "papers.marques", "bof": "papers.li"}.get(
        name, f"presets.{name}"
    )
    load = import_module(f"attnindex.{folder}.preset").load
    return load() if model is None else load(model)
