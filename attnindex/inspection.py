"""Attention and regions of one image, with no index."""

import numpy as np

from attnindex.attention.feature_maps import feature_maps
from attnindex.attention.itti_koch import attend
from attnindex.attention.objectness import objectness
from attnindex.description import ATTENDED, UNIT
from attnindex.extras import needs
from attnindex.images import ImageInput, decode, read
from attnindex.papers.marques.stentiford import stentiford
from attnindex.presets.preset import WORKING_SIDE, at_side
from attnindex.regions.packing import box_of
from attnindex.registry import load_preset
from attnindex.resampling import resize_map
from attnindex.results import Region

ROUNDING = 1e-9  # A map with nothing higher is of a flat picture, and stays dark.


def _itti_koch(pixels: np.ndarray) -> np.ndarray:
    return attend(feature_maps(pixels)).saliency


def _default(pixels: np.ndarray) -> np.ndarray:
    return objectness(pixels, _itti_koch(pixels)).weights


def _sift(pixels: np.ndarray) -> np.ndarray:
    with needs("full", "the saliency model 'sift'"):
        from attnindex.papers.ozyer.sift_map import sift_map
    return sift_map(pixels)


def _li(pixels: np.ndarray) -> np.ndarray:
    with needs("full", "the saliency model 'li'"):
        from attnindex.papers.li.saliency import li_attention
    return li_attention(pixels).saliency


MODELS = {"default": _default, "itti-koch": _itti_koch, "sift": _sift, "stentiford": stentiford, "li": _li}


def saliency_map(image: ImageInput, model: str = "default") -> np.ndarray:
    """Return how much each pixel draws attention: float32 in 0..1, at the image's displayed size."""
    if model not in MODELS:
        raise ValueError(f"there is no model {model!r}; choose from {', '.join(map(repr, MODELS))}")
    picture = decode(read(image), WORKING_SIDE)
    values = MODELS[model](at_side(picture.pixels, WORKING_SIDE))
    result = resize_map(values / max(float(values.max()), ROUNDING), picture.size)
    return result.clip(0, 1, out=result)


def find_regions(image: ImageInput, preset: str = "default") -> list[Region]:
    """Return the objects that a preset finds in an image, the most attended first.

    Where nothing stands out, the one region is all that is attended, which may be the whole image.
    """
    loaded = load_preset("default" if preset == "neural" else preset)  # The same regions, with no download.
    picture = decode(read(image), loaded.side)
    percept = loaded.look(picture)
    return [
        Region(box_of(np.multiply(s.box, UNIT), picture.size), float(s.attention), s.area, s.mask)
        for s in loaded.objects(percept) or [percept.segments[ATTENDED]]
    ]
