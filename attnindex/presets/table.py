"""The presets by name. Describers are imported on demand, so no preset loads another's libraries."""

from collections.abc import Callable
from typing import NamedTuple

from attnindex.errors import PresetError
from attnindex.extras import needs
from attnindex.papers.li.matcher import BofMatcher
from attnindex.papers.marques.matcher import RoiMatcher
from attnindex.papers.ozyer.matcher import AbirMatcher
from attnindex.papers.ozyer.options import check_variants
from attnindex.presets.default.matcher import DefaultMatcher
from attnindex.presets.mobile.matcher import MobileMatcher
from attnindex.presets.neural.matcher import NeuralMatcher
from attnindex.search.matcher import Matcher
from attnindex.search.options import CompareOptions
from attnindex.store import Header, Snapshot
from attnindex.vision.describer import Describer
from attnindex.vision.descriptors.simhash import SimHash


class Preset(NamedTuple):
    """One way to describe and compare images.

    Attributes
    ----------
    describer
        Imports and returns the describer's class.
    matcher
        Compares regions, and holds the preset's `SimHash` and calibration.
    keypoints
        Whether its images get keypoints, and so can be verified.
    model
        Whether it runs a network.
    stores_weights
        Whether the index file holds that network's weights.
    """

    describer: Callable[[], Callable[..., Describer]]
    matcher: type[Matcher]
    keypoints: bool = False
    model: bool = False
    stores_weights: bool = False


def _default() -> type[Describer]:
    from attnindex.presets.default.describer import DefaultDescriber

    return DefaultDescriber


def _mobile() -> type[Describer]:
    from attnindex.presets.mobile.describer import MobileDescriber

    return MobileDescriber


def _neural() -> type[Describer]:
    from attnindex.presets.neural.describer import NeuralDescriber

    return NeuralDescriber


def _abir() -> type[Describer]:
    from attnindex.papers.ozyer.describer import AbirDescriber

    return AbirDescriber


def _roi() -> type[Describer]:
    from attnindex.papers.marques.describer import RoiDescriber

    return RoiDescriber


def _bof() -> type[Describer]:
    from attnindex.papers.li.describer import BofDescriber

    return BofDescriber


PRESETS = {
    "default": Preset(_default, DefaultMatcher, keypoints=True),
    "abir": Preset(_abir, AbirMatcher),
    "roi": Preset(_roi, RoiMatcher),
    "bof": Preset(_bof, BofMatcher),
    "mobile": Preset(_mobile, MobileMatcher, keypoints=True, model=True, stores_weights=True),
    "neural": Preset(_neural, NeuralMatcher, keypoints=True, model=True),
}


def preset_named(name: str) -> Preset:
    if name not in tuple(PRESETS):
        raise ValueError(f"there is no preset {name!r}; choose from {', '.join(map(repr, PRESETS))}")
    return PRESETS[name]


def load_describer(name: str, model: object = None) -> Describer:
    """Return the named preset's describer. `model` may be the bytes of the weights that an index stores."""
    preset = preset_named(name)
    if model is not None and not preset.model:
        raise ValueError(f'the preset {name!r} uses no model; pass preset="mobile" or "neural" with one')
    with needs("full", f"the preset {name!r}"):
        make = preset.describer()
    return make(name, preset.matcher.simhash, preset.keypoints, *([model] if preset.model else []))


def model_of(snapshot: Snapshot) -> bytes | str | None:
    """Return an index's model as `load_describer` takes it. Lost weights are never downloaded unasked."""
    recipe, network = snapshot.header.recipe, snapshot.network()
    if network is None and recipe.preset in PRESETS and PRESETS[recipe.preset].stores_weights:
        raise PresetError(
            f"{snapshot.tables.path}: the index has lost its network; rebuild it with model=, "
            "which takes the network's name or folder"
        )
    return network or recipe.model


def require_keypoints(snapshot: Snapshot, what: str) -> None:
    """Raise `PresetError` if none of an index's images, now or later, can be verified."""
    header = snapshot.header
    if not preset_named(header.recipe.preset).keypoints or (snapshot.count and not header.with_keypoints):
        raise PresetError(
            f"{what} needs keypoints, which this index lacks; "
            'rebuild it with the preset "default" or "mobile"'
        )


def load_matcher(name: str, options: CompareOptions | None = None) -> Matcher:
    """Return the named preset's matcher for these `options`. Raise ValueError if it cannot serve them."""
    options = options or CompareOptions()
    matcher = preset_named(name).matcher(options)
    check_variants(options, name, matcher.features)
    return matcher


def simhash_of(header: Header) -> SimHash | None:
    """Return the `SimHash` that made an index's codes, or None if another version described its images."""
    if header.recipe.preset not in PRESETS:
        return None
    simhash = PRESETS[header.recipe.preset].matcher.simhash
    stored = header.recipe.revision, header.descriptor_bytes
    return simhash if (simhash.revision, simhash.descriptor_bytes) == stored else None
