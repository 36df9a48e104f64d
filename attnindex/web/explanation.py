"""An explanation as data, from which the page builds "Why?"."""

from dataclasses import replace

import numpy as np
from PIL import Image

from attnindex.display.drawing import encode
from attnindex.display.html import data_uri, picture_jpeg
from attnindex.index import Index
from attnindex.results import Explanation, Hit, Region
from attnindex.web.cards import Json, corners, entry_card, fractions

MAX_PAIRS = 6  # Further pairs of regions say little about the score.
MIN_PAIR_WEIGHT = 0.01  # A lighter pair counts for less than 1% of the score.


def as_in_hit(explanation: Explanation, hit: Hit) -> Explanation:
    """Return the explanation with the score, the verdict and the places that `hit` has."""
    shared = "score", "verified", "confidence", "box", "outline", "query_box", "query_outline"
    return replace(explanation, **{name: getattr(hit, name) for name in shared})


def explanation_data(index: Index, explanation: Explanation, query_size: tuple[int, int]) -> Json:
    """Return the score, what is drawn on each of the two images, the heaviest pairs, and the rival."""
    stored_size, seen_size = explanation.stored_size, explanation.query_picture.size
    heaviest = sorted(explanation.pairs, key=lambda pair: -pair.weight)[:MAX_PAIRS]
    return {
        "score": explanation.score,
        "verified": explanation.verified,
        "confidence": explanation.confidence,
        "points": [
            [*(row[:2] / query_size).tolist(), *(row[2:] / stored_size).tolist()]
            for row in explanation.points
        ],
        "query": {
            "outline": corners(explanation.query_outline, query_size),
            "attention": grey_png(explanation.query_attention),
        },
        "stored": {
            "box": fractions(explanation.box, stored_size),
            "outline": corners(explanation.outline, stored_size),
            "attention": grey_png(explanation.stored_attention),
            "differences": None if explanation.differences is None else grey_png(explanation.differences),
            "topDownAttention": grey_png(explanation.top_down_attention),
        },
        # If the query has a box, this is the crop around it, to which the query's regions refer.
        "seen": {
            "picture": data_uri(picture_jpeg(explanation.query_picture)),
            "size": seen_size,
            "hasPicture": True,
        },
        "pairs": [
            {
                "query": _region(explanation.query_regions[pair.query_region], seen_size),
                "stored": _region(explanation.stored_regions[pair.stored_region], stored_size),
                "weight": pair.weight,
                "similarity": pair.similarity,
            }
            for pair in heaviest
            if pair.weight >= MIN_PAIR_WEIGHT
        ],
        "pairCount": len(explanation.pairs),
        "queryBox": fractions(explanation.query_box, query_size),
        "rival": None if explanation.rival is None else entry_card(index.get(explanation.rival)),
        "contested": None if explanation.contested is None else grey_png(explanation.contested),
    }


def _region(region: Region, size: tuple[int, int]) -> Json:
    return {"box": fractions(region.box, size), "mask": grey_png(region.mask)}


def grey_png(grid: np.ndarray) -> str:
    """Return a grid of values in 0..1 as the data URI of a grey PNG."""
    levels = (grid.astype(np.float32).clip(0, 1) * 255).astype(np.uint8)
    return data_uri(encode(Image.fromarray(levels), "PNG"), "png")
