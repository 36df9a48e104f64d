"""Attending to stored images anew, from their coarse feature maps, with no decoding."""

from collections.abc import Mapping

import numpy as np

from attnindex.attention.feature_maps import FEATURE
from attnindex.description import FIRST_OBJECT
from attnindex.papers.ozyer.coarse_maps import conspicuities, encode_maps
from attnindex.papers.ozyer.region_growing import attention_value, revisit
from attnindex.papers.ozyer.top_down import map_gains, stored_attention, stored_peaks
from attnindex.regions.percept import Percept
from attnindex.search.batch import Batch
from attnindex.search.matcher import Query
from attnindex.store import Snapshot


def keep_maps(percept: Percept) -> Mapping[str, np.ndarray]:
    """Return the coarse feature maps, and the mask of each object on their grid."""
    levels = encode_maps(percept.attention.maps)
    masks = np.array([s.on_grid(levels.shape[1:]) > 0.5 for s in percept.segments[FIRST_OBJECT:]], bool)
    return {"levels": levels, "masks": np.packbits(masks)}


def attend_by_maps(snapshot: Snapshot, query: Query, batch: Batch) -> np.ndarray:
    """Recompute each image's saliency map; return the attention value of the regions that it fixates."""
    if query.options.attention == "itti-koch":  # This is the map that the regions came from.
        return stored_attention(batch)
    kept = [batch.maps(image) for image in range(len(batch))]
    maxima, local_maxima = stored_peaks(kept)
    gains = map_gains(snapshot, query, maxima, local_maxima)
    saliency, features = np.zeros(len(batch.rows)), FEATURE[batch.rows["winner"]]
    for shape in {arrays["levels"].shape[1:] for arrays in kept}:
        images = [image for image, arrays in enumerate(kept) if arrays["levels"].shape[1:] == shape]
        levels = np.stack([kept[image]["levels"] for image in images])
        for image, maps in zip(images, conspicuities(levels, maxima[images], gains[images]), strict=True):
            objects = slice(batch.offsets[image] + FIRST_OBJECT, batch.offsets[image + 1])
            count = objects.stop - objects.start
            masks = np.unpackbits(kept[image]["masks"], count=count * maps[0].size).view(bool)
            wanted = min(query.options.stored_regions or count, count)
            saliency[objects] = revisit(maps, masks.reshape(count, *shape), features[objects], wanted)
    return attention_value(saliency)
