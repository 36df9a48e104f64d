"""The connected components of a map at every threshold (its max-tree), measured in one pass of union-find."""

import numpy as np

from attnindex.jit import Array2, Array3, Out2, f32, helper, i32, kernel, u8, u32, u64

THRESHOLD_LEVELS = 16  # Each map is thresholded at the multiples of 1 / 16.
MIN_LEVEL = 2  # Components below this level are the background, and would take most of the time.
MIN_AREA = 12  # A component of fewer pixels has no shape or texture to describe.

# These are the columns of a component's row. The first four hold its bounding box.
X0 = 0
Y0 = 1
X1 = 2
Y1 = 3
AREA = 4  # This column and the next three are sums, which add up when components merge.
PERIMETER = 5
EDGE = 6  # The edge strength along the outline.
SALIENCY = 7
LEVEL = 8  # The highest threshold level that gives this component.
SEED = 9  # The flat index of one of its pixels.
LAYER = 10  # The map in which it was found.


@helper
def _edge_strengths(lab: Array3[u8]) -> Out2[f32]:
    """Return each pixel's edge strength to its left and to its upper neighbour, as two flattened maps.

    The strength is the square root of the Lab difference. It is undefined where there is no such neighbour.
    """
    _, height, width = lab.shape
    size, flat = height * width, lab.ravel()
    out = np.zeros((2, size), f32)
    for axis in range(2):
        offset = width if axis else 1
        here, row = flat[offset:], out[axis, offset:]
        for i in range(size - offset):
            at_a, at_b = u64(size + i), u64(2 * size + i)
            light = abs(f32(here[i]) - f32(flat[i]))
            colour = abs(f32(here[at_a]) - f32(flat[at_a])) + abs(f32(here[at_b]) - f32(flat[at_b]))
            row[i] = np.sqrt(light + f32(3) * colour)
    return out


@kernel
def connected_components(layers: Array3[f32], lab: Array3[u8], saliency: Array2[f32]) -> Array2[f32]:
    """Return a row for each distinct 4-connected component of each layer, at any threshold level."""
    edges, found = _edge_strengths(lab), 0
    out = np.empty((len(layers) * THRESHOLD_LEVELS * (saliency.size // MIN_AREA), LAYER + 1), f32)
    for layer in range(len(layers)):
        found += _measure(layers, layer, edges, saliency, out[found:])
    return out[:found]


@helper
def _measure(
    layers: Array3[f32], layer: int, edges: Array2[f32], saliency: Array2[f32], out: Out2[f32]
) -> int:
    """Write the components of one layer to `out`, and return their count.

    Pixels join a union-find forest from the highest level down. Every measure is a sum, a minimum or a
    maximum, so merging two components takes constant time.
    """
    height, width = saliency.shape
    size = height * width
    values, flat_saliency = layers[layer].ravel(), saliency.ravel()
    leftward, upward = edges[0], edges[1]
    # A bucket sort puts the pixels of each level in a linked list.
    first, following = np.full(THRESHOLD_LEVELS + 1, -1, i32), np.empty(size, i32)
    for pixel in range(size - 1, -1, -1):
        level = min(int(values[pixel] * THRESHOLD_LEVELS), THRESHOLD_LEVELS - 1)
        if level >= MIN_LEVEL:
            following[pixel], first[level] = first[level], pixel
    # A pixel's label leads through `parent` to the root label, whose row of `sums` measures its component.
    label, parent = np.full(size, -1, i32), np.empty(size, i32)
    sums = np.empty((size, SEED + 1), f32)
    labels = found = 0
    for level in range(THRESHOLD_LEVELS - 1, MIN_LEVEL - 1, -1):
        pixel = first[level]
        while pixel >= 0:
            y, x = u32(pixel) // u32(width), u32(pixel) % u32(width)
            root, perimeter, edge = -1, 0, f32(0)
            # A side that faces an already labelled pixel leaves the outline, and any other side joins it.
            for inside, neighbour, strengths, at in (
                (x > 0, pixel - 1, leftward, pixel + 0),
                (y > 0, pixel - width, upward, pixel + 0),
                (x < width - 1, pixel + 1, leftward, pixel + 1),
                (y < height - 1, pixel + width, upward, pixel + width),
            ):
                if not inside:
                    perimeter += 1
                    continue
                other = label[neighbour]
                if other < 0:
                    perimeter, edge = perimeter + 1, edge + strengths[at]
                    continue
                perimeter, edge = perimeter - 1, edge - strengths[at]
                while parent[other] != other:
                    parent[other] = parent[parent[other]]
                    other = parent[other]
                if root < 0:
                    root = other
                elif other != root:
                    root, other = min(root, other), max(root, other)
                    parent[other] = root
                    for column in range(2):
                        sums[root, X0 + column] = min(sums[root, X0 + column], sums[other, X0 + column])
                        sums[root, X1 + column] = max(sums[root, X1 + column], sums[other, X1 + column])
                    for column in range(AREA, LEVEL):
                        sums[root, column] += sums[other, column]
            if root < 0:
                root = parent[labels] = labels
                labels += 1
                for column in range(LEVEL):
                    sums[root, column] = size if column < X1 else 0
                sums[root, SEED] = pixel
            label[pixel] = root
            sums[root, X0], sums[root, X1] = min(sums[root, X0], f32(x)), max(sums[root, X1], f32(x + 1))
            sums[root, Y0], sums[root, Y1] = min(sums[root, Y0], f32(y)), max(sums[root, Y1], f32(y + 1))
            sums[root, AREA] += 1
            sums[root, PERIMETER] += perimeter
            sums[root, EDGE] += edge
            sums[root, SALIENCY] += flat_saliency[pixel]
            sums[root, LEVEL] = level
            pixel = following[pixel]
        for root in range(labels):
            if parent[root] == root and sums[root, LEVEL] == level and sums[root, AREA] >= MIN_AREA:
                for column in range(SEED + 1):
                    out[found, column] = sums[root, column]
                out[found, LAYER] = layer
                found += 1
    return found
