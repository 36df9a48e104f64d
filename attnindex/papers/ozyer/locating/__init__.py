"""Finding an object inside one large image (Özyer, section 4.5).

Attention to a reduced copy picks salient areas. They are cut from the full-size image and attended
top-down, and the regions at their fixations are ranked by their likeness to the example.
"""

import math
import operator
from collections.abc import Iterable
from functools import partial

import numpy as np

from attnindex.extras import needs
from attnindex.images import ImageInput, decode, displayed_size, fit, read
from attnindex.papers.ozyer.locating.areas import REDUCED_SIDE, salient_areas
from attnindex.results import Match
from attnindex.vision.regions.suppression import suppress

__all__ = ["locate"]

EXAMPLE_SIDE, MASK_SIDE = 256, 4096  # The sizes at which they are decoded.
SCALES_PER_OCTAVE = 3
SHRINKING = 1.6  # Objects are looked for down to this many times smaller than the example,
SCENE_SHARE = 1 / 16  # or to this share of the scene, since the example may be a close-up;
SMALLEST = 10  # but not below this many pixels, which show no pattern.
REGIONS, REGIONS_PER_MATCH = 300, 10  # Fixations that are described, at least; and for each match asked for.
REFINED = 20  # The best regions are fitted more closely.
OVERLAP = 0.5  # Two boxes are one object if they share this much of the smaller.
BATCH = 256  # Regions described at once, which bounds the memory.


def locate(
    example: ImageInput,
    scene: ImageInput,
    k: int = 10,
    box: Iterable[float] | None = None,
    mask: ImageInput | None = None,
) -> list[Match]:
    """Return up to `k` places in `scene` that look like `example`, best first, whatever their turn.

    Parameters
    ----------
    box
        The object's (x0, y0, x1, y1) in `example`. Without it, the object fills the example.
    mask
        Where in the scene to look: a 2-D array or an image, of the scene's proportions and any size.
        Matches are centred where it is true, or above half of its highest value.
    """
    with needs("full", "locate"):
        from attnindex.papers.ozyer.locating.poses import PoseScorer
        from attnindex.papers.ozyer.locating.pyramid import Pyramid
        from attnindex.papers.ozyer.locating.template import OBJECT_SIDE, Template, object_size

    if operator.index(k) < 1:
        raise ValueError(f"k must be at least 1, not {k}")
    sample, source = Pyramid(decode(read(example), EXAMPLE_SIDE, box)), read(scene)
    size = displayed_size(source)
    region = np.ones((1, 1), bool) if mask is None else _read_mask(mask, size)
    zooms = _zooms(sample.size, object_size(sample.size), size)
    if not zooms:
        return []
    finest = object_size(sample.size) * zooms[-1] / OBJECT_SIDE / 2  # Views sample twice as finely.
    whole = Pyramid(decode(source, max(math.ceil(max(size) / finest), REDUCED_SIDE)))
    reduced = whole.view(size[0] / 2, size[1] / 2, size, fit(size, REDUCED_SIDE))

    template = Template(sample, reduced)
    areas = salient_areas(reduced, size, [template.core * template.step * zoom for zoom in zooms], region)
    found = np.vstack([np.empty((0, 5)), *(template.fixate(whole, x, y, zooms[i]) for i, x, y in areas)])
    allowed = partial(_allowed, region, size)
    found = found[allowed(found)]
    poses = found[np.argsort(-found[:, 4], kind="stable")[: max(REGIONS, REGIONS_PER_MATCH * k)], :4]
    if not len(poses):
        return []

    scorer = PoseScorer(sample, template, whole)
    scores = np.concatenate([scorer.scores(poses[at : at + BATCH]) for at in range(0, len(poses), BATCH)])
    best = suppress(scorer.boxes(poses), scores, REFINED, OVERLAP, of_smaller=True)
    refined = np.array([scorer.refine(pose, allowed) for pose in poses[best]])
    poses, scores = np.vstack([poses, refined]), np.concatenate([scores, scorer.scores(refined)])
    boxes = scorer.boxes(poses)
    best = suppress(boxes, scores, k, OVERLAP, of_smaller=True)
    return [Match(tuple(boxes[i].tolist()), round(float(scores[i]), 6)) for i in best]


def _zooms(example: tuple[int, int], size: float, scene: tuple[int, int]) -> list[float]:
    """Return the sizes to try, as falling multiples of the example's `size`: from the largest that fits."""
    most = min(max(scene) / max(example), min(scene) / min(example))
    least = max(min(1 / SHRINKING, SCENE_SHARE * max(scene) / size, most / 2), SMALLEST / size)
    first, last = (SCALES_PER_OCTAVE * math.log2(zoom) for zoom in (most, least))
    return [2 ** (step / SCALES_PER_OCTAVE) for step in range(round(first), math.ceil(last) - 1, -1)]


def _read_mask(mask: ImageInput, size: tuple[int, int]) -> np.ndarray:
    if isinstance(mask, np.ndarray) and mask.ndim == 2 and mask.size:
        values, (height, width) = mask, mask.shape
    else:
        picture = decode(read(mask), MASK_SIDE)
        values, (width, height) = picture.pixels.max(axis=2), picture.size
    # A reduced mask's sides are rounded, each by up to a pixel.
    if abs(width * size[1] - height * size[0]) > sum(size):
        raise ValueError(
            f"the mask of {width} x {height} pixels lacks the proportions of the scene, {size[0]} x {size[1]}"
        )
    return values > values.max() / 2


def _allowed(region: np.ndarray, size: tuple[int, int], poses: np.ndarray) -> np.ndarray:
    """Say which poses are centred inside the scene and its `region`."""
    places = poses[:, :2] / size
    inside = ((places >= 0) & (places < 1)).all(axis=1)
    columns, rows = (places * region.shape[::-1] * inside[:, None]).astype(int).T
    return inside & region[rows, columns]
