"""The presets by name. Each is imported when it is asked for, so none pays for another's libraries."""

from attnindex.extras import needs
from attnindex.papers.li import layout as bof
from attnindex.papers.marques import layout as roi
from attnindex.papers.ozyer import layout as abir
from attnindex.presets.default import layout as default
from attnindex.presets.neural import layout as neural
from attnindex.presets.preset import Preset

# The layouts need only NumPy.
SKETCHES = {
    "default": default.SKETCH,
    "abir": abir.SKETCH,
    "roi": roi.SKETCH,
    "bof": bof.SKETCH,
    "neural": neural.SKETCH,
}
NAMES = tuple(SKETCHES)
# `Preset.has_keypoints` by name, for those who must not load a model. The papers' presets have none.
WITH_KEYPOINTS = ("default", "neural")


def load_preset(name: str, model: object = None) -> Preset:
    """Return the preset of this name. Only "neural" takes a `model`."""
    if model is not None and name != "neural" and name in NAMES:
        raise ValueError(f'the preset {name!r} uses no model; pass preset="neural" with one')
    if name == "default":
        from attnindex.presets.default.preset import DefaultPreset

        return DefaultPreset()
    if name == "neural":
        from attnindex.presets.neural.preset import NeuralPreset

        return NeuralPreset(model)
    if name == "abir":
        from attnindex.papers.ozyer.preset import AbirPreset

        return AbirPreset()
    if name == "roi":
        with needs("full", "the preset 'roi'"):
            from attnindex.papers.marques.preset import RoiPreset

        return RoiPreset()
    if name == "bof":
        with needs("full", "the preset 'bof'"):
            from attnindex.papers.li.preset import BofPreset

        return BofPreset()
    raise ValueError(f"there is no preset {name!r}; choose from {', '.join(map(repr, NAMES))}")
