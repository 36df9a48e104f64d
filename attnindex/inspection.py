"""The saliency map and regions of one image, without an index."""

import numpy as np

from attnindex.extras import needs
from attnindex.geometry.frozen.maps import resize_map
from attnindex.images import ImageInput, decode, read
from attnindex.papers.marques.stentiford import stentiford
from attnindex.presets.table import load_describer, preset_named
from attnindex.results import Region
from attnindex.vision.attention.feature_maps import feature_maps
from attnindex.vision.attention.itti_koch import attend
from attnindex.vision.attention.objectness import objectness
from attnindex.vision.describer import WORKING_SIDE, resize_longer_side
from attnindex.vision.description import ATTENDED, UINT16_SCALE
from attnindex.vision.regions.packing import box_of

MIN_PEAK = 1e-9  # A map whose maximum is lower comes from a flat picture, and is not stretched to 0..1.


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
    values = MODELS[model](resize_longer_side(picture.pixels, WORKING_SIDE))
    result = resize_map(values / max(float(values.max()), MIN_PEAK), picture.size)
    return result.clip(0, 1, out=result)


def find_regions(image: ImageInput, preset: str = "default") -> list[Region]:
    """Return the objects that a preset finds in an image, the most attended first.

    Where nothing stands out, the one region is all that is attended, which may be the whole image.
    """
    # A preset with a network finds the default's regions, so the network need not be loaded.
    describer = load_describer("default" if preset_named(preset).model else preset)
    picture = decode(read(image), describer.side)
    segmentation = describer.segment(picture)
    return [
        Region(
            box=box_of(np.multiply(region.box, UINT16_SCALE), picture.size),
            attention=float(region.attention),
            area=region.area,
            mask=region.mask,
        )
        for region in describer.objects(segmentation) or [segmentation.regions[ATTENDED]]
    ]
