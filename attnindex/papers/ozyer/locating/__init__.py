"""Finding an object inside one large image (Özyer, section 4.5).

Bottom-up attention on a reduced copy picks salient areas. These are cut from the full-size image and searched
by template matching, which serves as top-down attention. The regions at the peaks are ranked by their
similarity to the example.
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
from attnindex.vision.regions.suppression import non_max_suppression

EXAMPLE_SIDE = 256  # The longer side at which the example is decoded.
SEARCH_MASK_SIDE = 4096  # The longer side at which a mask is decoded.
SCALES_PER_OCTAVE = 3
MAX_SHRINK_FACTOR = 1.6  # Objects are looked for down to this many times smaller than the example.
# The example may be a close-up, so the search also goes down to this share of the scene.
MIN_SCENE_SHARE = 1 / 16
MIN_OBJECT_PIXELS = 10  # An object that is fewer pixels wide shows no pattern.
MIN_SCORED_POSES = 300  # At least this many of the strongest peaks are described and scored.
SCORED_POSES_PER_MATCH = 10  # More are scored if many matches are asked for.
REFINED_POSES = 20  # The best poses are refined by a local search.
MAX_OVERLAP = 0.5  # Two boxes that share more of the smaller one's area are one object.
POSES_PER_BATCH = 256  # Describing poses in batches bounds the memory.


def locate(
    example: ImageInput,
    scene: ImageInput,
    k: int = 10,
    box: Iterable[float] | None = None,
    mask: ImageInput | None = None,
) -> list[Match]:
    """Return up to `k` places in `scene` that look like `example`, best first, at any rotation.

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
        from attnindex.papers.ozyer.locating.sampler import PatchSampler
        from attnindex.papers.ozyer.locating.template import OBJECT_SIDE, Template, object_size

    if operator.index(k) < 1:
        raise ValueError(f"k must be at least 1, not {k}")
    example_sampler, source = PatchSampler(decode(read(example), EXAMPLE_SIDE, box)), read(scene)
    size = displayed_size(source)
    search_mask = np.ones((1, 1), bool) if mask is None else _read_mask(mask, size)
    zooms = _zooms(example_sampler.size, object_size(example_sampler.size), size)
    if not zooms:
        return []
    finest = object_size(example_sampler.size) * zooms[-1] / OBJECT_SIDE / 2  # Patches are supersampled by 2.
    scene_sampler = PatchSampler(decode(source, max(math.ceil(max(size) / finest), REDUCED_SIDE)))
    reduced = scene_sampler.sample(size[0] / 2, size[1] / 2, size, fit(size, REDUCED_SIDE))

    template = Template(example_sampler, reduced)
    sides = [template.core * template.step * zoom for zoom in zooms]
    areas = salient_areas(reduced, size, sides, search_mask)
    peaks = [template.find_peaks(scene_sampler, x, y, zooms[scale]) for scale, x, y in areas]
    found = np.vstack([np.empty((0, 5)), *peaks])
    allowed = partial(_allowed, search_mask, size)
    found = found[allowed(found)]
    strongest = np.argsort(-found[:, 4], kind="stable")[: max(MIN_SCORED_POSES, SCORED_POSES_PER_MATCH * k)]
    poses = found[strongest, :4]
    if not len(poses):
        return []

    scorer = PoseScorer(example_sampler, template, scene_sampler)
    scores = np.concatenate(
        [scorer.scores(poses[at : at + POSES_PER_BATCH]) for at in range(0, len(poses), POSES_PER_BATCH)]
    )
    best = non_max_suppression(scorer.boxes(poses), scores, REFINED_POSES, MAX_OVERLAP, of_smaller=True)
    refined = np.array([scorer.refine(pose, allowed) for pose in poses[best]])
    poses, scores = np.vstack([poses, refined]), np.concatenate([scores, scorer.scores(refined)])
    boxes = scorer.boxes(poses)
    best = non_max_suppression(boxes, scores, k, MAX_OVERLAP, of_smaller=True)
    return [Match(tuple(boxes[i].tolist()), round(float(scores[i]), 6)) for i in best]


def _zooms(example: tuple[int, int], size: float, scene: tuple[int, int]) -> list[float]:
    """Return the scales to try, as multiples of the example's `size`, from the largest that fits down."""
    largest = min(max(scene) / max(example), min(scene) / min(example))
    smallest = min(1 / MAX_SHRINK_FACTOR, MIN_SCENE_SHARE * max(scene) / size, largest / 2)
    smallest = max(smallest, MIN_OBJECT_PIXELS / size)
    first, last = (SCALES_PER_OCTAVE * math.log2(zoom) for zoom in (largest, smallest))
    return [2 ** (step / SCALES_PER_OCTAVE) for step in range(round(first), math.ceil(last) - 1, -1)]


def _read_mask(mask: ImageInput, size: tuple[int, int]) -> np.ndarray:
    if isinstance(mask, np.ndarray) and mask.ndim == 2 and mask.size:
        values, (height, width) = mask, mask.shape
    else:
        picture = decode(read(mask), SEARCH_MASK_SIDE)
        values, (width, height) = picture.pixels.max(axis=2), picture.size
    # A reduced mask's sides are rounded, each by up to a pixel.
    if abs(width * size[1] - height * size[0]) > sum(size):
        raise ValueError(
            f"the mask of {width} x {height} pixels lacks the proportions of the scene, {size[0]} x {size[1]}"
        )
    return values > values.max() / 2


def _allowed(mask: np.ndarray, size: tuple[int, int], poses: np.ndarray) -> np.ndarray:
    """Return which poses are centred inside the scene and its `mask`."""
    centres = poses[:, :2] / size
    inside = ((centres >= 0) & (centres < 1)).all(axis=1)
    columns, rows = (centres * mask.shape[::-1] * inside[:, None]).astype(int).T
    return inside & mask[rows, columns]
