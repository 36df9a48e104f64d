"""The connected components of a map at every threshold, measured in one pass."""

import numpy as np

from attnindex.jit import kernel

LEVELS = 16  # Thresholds tried on each map.
LOWEST = 2  # Components below this level are the background, and would take most of the time.
SMALLEST = 12  # Pixels; anything less has no shape or texture to describe.

# The columns of a measured component. Those from AREA to SALIENCY are sums.
X0, Y0, X1, Y1, AREA, PERIMETER, EDGE, SALIENCY, LEVEL, SEED = range(10)


@kernel
def edge_strengths(lab: np.ndarray) -> np.ndarray:
    """Return the root of the colour step from each pixel to its left and to its upper neighbour."""
    height, width, _ = lab.shape
    out = np.zeros((2, height, width), np.float32)
    for axis in range(2):
        for y in range(axis, height):
            here, there, row = lab[y].ravel()[3 - 3 * axis :], lab[y - axis].ravel(), out[axis, y, 1 - axis :]
            for x in range(len(row)):
                light = abs(np.int32(here[3 * x]) - np.int32(there[3 * x]))
                a = abs(np.int32(here[3 * x + 1]) - np.int32(there[3 * x + 1]))
                b = abs(np.int32(here[3 * x + 2]) - np.int32(there[3 * x + 2]))
                row[x] = np.sqrt(np.float32(light + 3 * (a + b)))
    return out


@kernel
def components(layer: np.ndarray, edges: np.ndarray, saliency: np.ndarray) -> np.ndarray:
    """Return a row for each 4-connected component of `layer >= level / LEVELS`, at each level where it grew.

    Pixels join a union-find forest from the highest level down. Every measure is a sum or an extreme,
    so joining two components costs the same whatever their size.
    """
    height, width = layer.shape
    size = height * width
    values, flat_saliency = layer.ravel(), saliency.ravel()
    leftward, upward = edges[0].ravel(), edges[1].ravel()
    first, following = np.full(LEVELS + 1, -1, np.int32), np.empty(size, np.int32)
    for pixel in range(size - 1, -1, -1):
        level = min(int(values[pixel] * LEVELS), LEVELS - 1)
        if level >= LOWEST:
            following[pixel], first[level] = first[level], pixel
    label, parent = np.full(size, -1, np.int32), np.empty(size, np.int32)
    sums = np.empty((size, SEED + 1), np.float32)
    out = np.empty((LEVELS * (size // SMALLEST), SEED + 1), np.float32)
    labels = found = 0
    for level in range(LEVELS - 1, LOWEST - 1, -1):
        pixel = first[level]
        while pixel >= 0:
            y, x = divmod(np.uint32(pixel), np.uint32(width))
            root, perimeter, edge = -1, 0, np.float32(0)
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
            sums[root, X0], sums[root, Y0] = (
                min(sums[root, X0], np.float32(x)),
                min(sums[root, Y0], np.float32(y)),
            )
            sums[root, X1], sums[root, Y1] = (
                max(sums[root, X1], np.float32(x + 1)),
                max(sums[root, Y1], np.float32(y + 1)),
            )
            sums[root, AREA] += 1
            sums[root, PERIMETER] += perimeter
            sums[root, EDGE] += edge
            sums[root, SALIENCY] += flat_saliency[pixel]
            sums[root, LEVEL] = level
            pixel = following[pixel]
        for root in range(labels):
            if parent[root] == root and sums[root, LEVEL] == level and sums[root, AREA] >= SMALLEST:
                for column in range(SEED + 1):
                    out[found, column] = sums[root, column]
                found += 1
    return out[:found]
