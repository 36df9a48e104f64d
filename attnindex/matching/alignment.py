"""Spatial verification: the homographies under which many of two pictures' matching keypoints agree.

This is RANSAC with local optimisation, as in Philbin et al., "Object Retrieval with Large Vocabularies and
Fast Spatial Matching". One match gives a position, a scale and a rotation, and so a whole similarity
transform as its hypothesis. The matches of least Hamming distance are all tried in turn, so nothing is
random. The hypotheses with the largest consensus are refined to homographies by least squares.
"""

import numpy as np

from attnindex.geometry.homography import MIN_PROJECTIVE_DEPTH
from attnindex.jit import Array1, Array2, Out1, Out2, f32, f64, helper, i32, i64, kernel, popcount, u8, u64
from attnindex.matching import packed
from attnindex.matching.packed import COSINE, SINE, SIZE, X, Y

MAX_MATCH_DISTANCE = 19  # Signatures at a larger Hamming distance are no match.
FULL_WEIGHT_DISTANCE = 9  # A match this close counts in full, and one at the limit counts 1/16.
MIN_INLIER_SCORE = 3.0  # An alignment needs this weighted number of inliers. Chance reaches about 5.
MAX_ERROR = 4.0  # An inlier's reprojection error is at most this many pixels,
MAX_ERROR_PER_SCALE = 0.6  # plus this share of its keypoint's scale.
MIN_NEW_MATCHES = 0.5  # A hypothesis needs this many new matches for each that an earlier alignment has.
MIN_EDGES = 3  # Any plain edge fits any other along its length, so inliers must lie on this many edges,
MAX_CHANCE_INLIERS = 24  # unless they are more than chance ever gives.
HYPOTHESES_PER_TRY = 16  # This many of the closest matches are tried as hypotheses.
MATCHES_PER_TRY = 75  # This many of the closest matches count toward a hypothesis' consensus.

# The columns of an alignment.
RECORD = 0
INLIER_SCORE = 1
HOMOGRAPHY = 2  # It takes nine columns, and maps stored pixels to the query's.
ALIGNMENT_COLUMNS = 11

# The columns of an inlier: its alignment, and its two keypoints.
ALIGNMENT = 0
IN_QUERY = 1
IN_STORED = 2

# The columns of a match: its two keypoints, and their Hamming distance.
_QUERY = 0
_STORED = 1
_DISTANCE = 2

_FULL_WEIGHT = 64  # Weights are integers, so that their sums vectorise and are the same everywhere.
_WEIGHTS = np.rint(
    _FULL_WEIGHT
    * (
        (MAX_MATCH_DISTANCE + 2 - np.arange(MAX_MATCH_DISTANCE + 1))
        / (MAX_MATCH_DISTANCE + 2 - FULL_WEIGHT_DISTANCE)
    ).clip(max=1)
    ** 1.5
).astype(i32)
# A row for each round of refinement: the factor on `MAX_ERROR`, and the penalty on perspective.
_ROUNDS = np.array([[4, 1e3], [2, 1e3], [2, 0.05], [1, 0.05], [1, 0.05]])
_PIECE_BITS = 5  # Hamming distances are looked up for pieces of this many bits.
_PIECES = 13
_PIECE_MASK = u64(2**_PIECE_BITS - 1)
_FIT_UNIT = 100.0  # Least squares counts in units of this many pixels, to keep its numbers near 1.

# The rows of the correspondences, which have a column for each match.
_STORED_X = 0
_STORED_Y = 1
_QUERY_X = 2
_QUERY_Y = 3
_STORED_SIZE = 4
_QUERY_SIZE = 5
_STORED_COS = 6
_STORED_SIN = 7
_QUERY_COS = 8
_QUERY_SIN = 9
_REAL = 10  # The last two rotate and scale the stored keypoint into the query's, as a complex number.
_IMAG = 11


@kernel
def align(
    query: Array1[u64], records: Array1[u64], offsets: Array1[i64], tries: int
) -> tuple[Array2[f64], Array2[i32]]:
    """Align the query with each record, refining up to `tries` hypotheses for each.

    Returns a row for each alignment, and a row (alignment, query keypoint, stored keypoint) for each inlier.
    An object that appears twice, or that has moved against its background, gives several alignments.
    """
    capacity = MATCHES_PER_TRY * tries
    found, count = np.empty(((len(offsets) - 1) * tries, ALIGNMENT_COLUMNS), f64), 0
    inliers, listed = np.empty((4 * capacity, 3), i32), 0
    query_points, matches = packed.points(query), np.empty((capacity, 3), i32)
    tables = _distance_tables(packed.signatures(query))
    for record in range(len(offsets) - 1):
        stored = records[offsets[record] : offsets[record + 1]]
        if not len(stored):
            continue
        distances, nearest = _nearest_neighbours(tables, packed.signatures(stored))
        n = _tentative_matches(distances[: len(query_points)], nearest, matches)
        pairs, weights = _correspondences(query_points, packed.points(stored), matches, n)
        votes, inside, claimed = (
            np.empty(min(HYPOTHESES_PER_TRY * tries, n), i64),
            np.empty(n, u8),
            np.zeros(n),
        )
        for seed in range(len(votes)):
            votes[seed] = _consensus(pairs, weights, seed, inside)
        for _ in range(min(tries, len(votes))):
            seed = 0
            for other in range(len(votes)):
                seed = other if votes[other] > votes[seed] else seed
            if votes[seed] < MIN_INLIER_SCORE * _FULL_WEIGHT:
                break
            votes[seed], homography = 0, found[count, HOMOGRAPHY:]
            _consensus(pairs, weights, seed, inside)
            taken, free = 0, 0
            for match in range(n):
                weight = inside[match] * weights[match]
                taken, free = taken + weight * (claimed[match] > 0), free + weight * (claimed[match] == 0)
            # A hypothesis that mostly gathers the inliers of an earlier alignment would only find that again.
            if free < MIN_NEW_MATCHES * taken or not _optimise_locally(pairs, inside, homography):
                continue
            members, earlier = 0, 0.0  # `earlier` sums the scores of alignments with these inliers.
            for match in range(n):
                members, earlier = members + inside[match], earlier + inside[match] * claimed[match]
            for other in range(len(votes)):
                votes[other] *= 1 - inside[other]
            score = _distinct_inlier_weight(pairs, weights, inside) / _FULL_WEIGHT
            if score < MIN_INLIER_SCORE or score * members <= 1.1 * earlier:
                continue
            if score < MAX_CHANCE_INLIERS and _count_edges(pairs, inside) < MIN_EDGES:
                continue
            inliers = _with_room(inliers, listed + n)
            for match in range(n):
                claimed[match] = max(claimed[match], score * (inside[match] > 0))
                if inside[match] == 1:
                    inliers[listed, ALIGNMENT], inliers[listed, IN_QUERY] = count, matches[match, _QUERY]
                    inliers[listed, IN_STORED], listed = matches[match, _STORED], listed + 1
            found[count, RECORD], found[count, INLIER_SCORE] = record, score
            count += 1
    return found[:count], inliers[:listed]


@helper
def _with_room(rows: Out2[i32], needed: int) -> Out2[i32]:
    if needed <= len(rows):
        return rows
    larger = np.empty((2 * needed, 3), i32)
    for i in range(len(rows)):
        larger[i, 0], larger[i, 1], larger[i, 2] = rows[i, 0], rows[i, 1], rows[i, 2]
    return larger


@helper
def _distance_tables(signatures: Array1[u64]) -> Array2[u8]:
    """Return the Hamming distances from each piece of the signatures to each value that a piece may have.

    A row has a byte for two signatures: the low half for one of the first half, the high for one of the rest.
    """
    half = (len(signatures) + 127) // 128 * 64  # Whole vectors.
    tables, pieces = np.empty((_PIECES << _PIECE_BITS, half), u8), np.zeros(2 * half, u8)
    for piece in range(_PIECES):
        for i in range(len(signatures)):
            pieces[i] = signatures[i] >> u64(_PIECE_BITS * piece) & _PIECE_MASK
        low, high = pieces[:half], pieces[half:]
        for value in range(1 << _PIECE_BITS):
            row = tables[piece << _PIECE_BITS | value]
            for i in range(half):
                row[i] = popcount(u8(low[i] ^ value)) | popcount(u8(high[i] ^ value)) << 4
    return tables


@helper
def _row(signature: u64, piece: int) -> u64:
    return u64(piece << _PIECE_BITS) | signature >> u64(_PIECE_BITS * piece) & _PIECE_MASK


@helper
def _nearest_neighbours(tables: Array2[u8], stored: Array1[u64]) -> tuple[Out1[u8], Out1[u8]]:
    """Return, for each query signature, the least Hamming distance to a stored one, and its index.

    Adding rows of `_distance_tables` is twice as quick as a popcount. Indices are bytes, so that a vector
    holds many. That limits the stored keypoints to 256, which is more than an index keeps.
    """
    half = tables.shape[1]
    distances, nearest, bits = np.full(2 * half, 255, u8), np.zeros(2 * half, u8), np.empty(2 * half, u8)
    low, high = bits[:half], bits[half:]
    for j in range(min(len(stored), 256)):
        signature = stored[j]
        for i in range(half):
            lower = upper = u8(0)
            for first in range(0, _PIECES, 3):  # The distances of three pieces still fit half a byte.
                both = tables[_row(signature, first), i]
                if first + 2 < _PIECES:
                    both = u8(both + tables[_row(signature, first + 1), i])
                    both = u8(both + tables[_row(signature, first + 2), i])
                lower, upper = u8(lower + (both & 15)), u8(upper + (both >> 4))
            low[i], high[i] = lower, upper
        for i in range(2 * half):
            nearest[i] = max(nearest[i], u8(j) if bits[i] < distances[i] else u8(0))
            distances[i] = min(distances[i], bits[i])
    return distances, nearest


@helper
def _tentative_matches(distances: Array1[u8], nearest: Array1[u8], out: Out2[i32]) -> int:
    """Write the matches to `out` in order of Hamming distance, by counting sort, and return their number."""
    starts = np.zeros(MAX_MATCH_DISTANCE + 3, i64)
    for i in range(len(distances)):
        starts[min(distances[i], MAX_MATCH_DISTANCE + 1) + 1] += 1
    for i in range(MAX_MATCH_DISTANCE + 1):
        starts[i + 1] += starts[i]
    total = min(starts[MAX_MATCH_DISTANCE + 1], len(out))
    for i in range(len(distances)):
        at = starts[min(distances[i], MAX_MATCH_DISTANCE + 1)]
        if at < total:
            out[at, _QUERY], out[at, _STORED], out[at, _DISTANCE] = i, nearest[i], distances[i]
            starts[distances[i]] += 1
    return total


@helper
def _correspondences(
    query: Array2[f32], stored: Array2[f32], matches: Array2[i32], n: int
) -> tuple[Array2[f32], Array1[i32]]:
    pairs, weights = np.empty((12, n), f32), np.empty(n, i32)
    for t in range(n):
        i, j, weights[t] = matches[t, _QUERY], matches[t, _STORED], _WEIGHTS[matches[t, _DISTANCE]]
        pairs[_STORED_X, t], pairs[_STORED_Y, t], pairs[_STORED_SIZE, t] = (
            stored[j, X],
            stored[j, Y],
            stored[j, SIZE],
        )
        pairs[_QUERY_X, t], pairs[_QUERY_Y, t], pairs[_QUERY_SIZE, t] = (
            query[i, X],
            query[i, Y],
            query[i, SIZE],
        )
        sc, ss, qc, qs = stored[j, COSINE], stored[j, SINE], query[i, COSINE], query[i, SINE]
        pairs[_STORED_COS, t], pairs[_STORED_SIN, t], pairs[_QUERY_COS, t], pairs[_QUERY_SIN, t] = (
            sc,
            ss,
            qc,
            qs,
        )
        zoom = query[i, SIZE] / stored[j, SIZE]
        pairs[_REAL, t], pairs[_IMAG, t] = zoom * (qc * sc + qs * ss), zoom * (qs * sc - qc * ss)
    return pairs, weights


@helper
def _consensus(pairs: Array2[f32], weights: Array1[i32], seed: int, inside: Out1[u8]) -> int:
    """Mark the matches that agree with the hypothesis of the match `seed`, and return their weight.

    A match agrees to within 35% of its distance from the seed, 30 degrees, and a factor of 1.6 in scale.
    """
    re, im, total = pairs[_REAL, seed], pairs[_IMAG, seed], 0
    sx, sy, qx, qy = (
        pairs[_STORED_X, seed],
        pairs[_STORED_Y, seed],
        pairs[_QUERY_X, seed],
        pairs[_QUERY_Y, seed],
    )
    area = re * re + im * im
    for t in range(len(weights)):
        dx, dy = pairs[_STORED_X, t] - sx, pairs[_STORED_Y, t] - sy
        x, y = re * dx - im * dy, im * dx + re * dy
        off_x, off_y = pairs[_QUERY_X, t] - qx - x, pairs[_QUERY_Y, t] - qy - y
        own_area = pairs[_REAL, t] * pairs[_REAL, t] + pairs[_IMAG, t] * pairs[_IMAG, t]
        dot = pairs[_REAL, t] * re + pairs[_IMAG, t] * im
        placed = off_x * off_x + off_y * off_y < f32(0.12) * (x * x + y * y) + f32(36)
        turned = (dot > 0) & (dot * dot > f32(0.75) * area * own_area)
        agrees = placed & turned & (own_area < f32(2.5) * area) & (area < f32(2.5) * own_area)
        inside[t] = agrees
        total += agrees * weights[t]
    return total


@helper
def _optimise_locally(pairs: Array2[f32], inside: Out1[u8], homography: Out1[f64]) -> bool:
    """Fit the homography to the marked matches and mark its inliers, in turn; return whether 3 are left."""
    for step in range(len(_ROUNDS)):
        _fit_homography(pairs, inside, _ROUNDS[step, 1], homography)
        if _mark_inliers(pairs, homography, f32(MAX_ERROR * _ROUNDS[step, 0]), inside) < 3:
            return False
    return True


@helper
def _fit_homography(pairs: Array2[f32], inside: Array1[u8], stiffness: float, h: Out1[f64]) -> None:
    """Solve the direct linear transform about the inliers' centres, with `stiffness` against perspective.

    Each match also pulls the local rotation and scale toward its own, so collinear matches suffice too.
    """
    centre, count = np.zeros(4), 0
    for t in range(len(inside)):
        if inside[t]:
            count += 1
            for row in range(4):
                centre[row] += pairs[row, t]
    sx, sy, qx, qy = (
        centre[_STORED_X] / count,
        centre[_STORED_Y] / count,
        centre[_QUERY_X] / count,
        centre[_QUERY_Y] / count,
    )
    normal = np.zeros((9, 9))  # The normal equations of the homography's nine numbers; the last is 1.
    for t in range(len(inside)):
        if inside[t]:
            p = (pairs[_STORED_X, t] - sx) / _FIT_UNIT, (pairs[_STORED_Y, t] - sy) / _FIT_UNIT, 1.0
            u, v = (pairs[_QUERY_X, t] - qx) / _FIT_UNIT, (pairs[_QUERY_Y, t] - qy) / _FIT_UNIT
            for i in range(3):
                for j in range(3):
                    product = p[i] * p[j]
                    normal[i, j] += product
                    normal[i, 6 + j] -= u * product
                    normal[3 + i, 6 + j] -= v * product
                    normal[6 + i, 6 + j] += (u * u + v * v) * product
            reach = 1.5 * pairs[_STORED_SIZE, t] / _FIT_UNIT
            pull = reach * reach
            for i in range(2):
                normal[i, i] += pull
                normal[4 * i, 8] -= pull * pairs[_REAL, t]
                normal[1 + 2 * i, 8] += pull * pairs[_IMAG, t] * (1 - 2 * i)
    for i in range(3):
        for j in range(3):
            normal[3 + i, 3 + j] = normal[i, j]
            normal[6 + j, i], normal[6 + j, 3 + i] = normal[i, 6 + j], normal[3 + i, 6 + j]
    normal[6, 6] += stiffness
    normal[7, 7] += stiffness
    for i in range(8):  # Gauss-Jordan. The matrix is positive definite, so it needs no pivoting.
        for j in range(8):
            factor = normal[j, i] / normal[i, i] * (j != i)
            for column in range(i, 9):
                normal[j, column] -= factor * normal[i, column]
    for i in range(3):
        h[3 * i] = -normal[3 * i, 8] / normal[3 * i, 3 * i] / _FIT_UNIT
        h[3 * i + 1] = -normal[3 * i + 1, 8] / normal[3 * i + 1, 3 * i + 1] / _FIT_UNIT
        last = -normal[3 * i + 2, 8] / normal[3 * i + 2, 3 * i + 2] if i < 2 else 1.0
        h[3 * i + 2] = last - h[3 * i] * sx - h[3 * i + 1] * sy
    for j in range(3):
        h[j], h[3 + j] = _FIT_UNIT * h[j] + qx * h[6 + j], _FIT_UNIT * h[3 + j] + qy * h[6 + j]


@helper
def _mark_inliers(pairs: Array2[f32], h: Array1[f64], tolerance: f32, inside: Out1[u8]) -> int:
    """Mark and count the matches that have the position, size and direction that the homography predicts."""
    h0, h1, h2, h3, h4, h5 = f32(h[0]), f32(h[1]), f32(h[2]), f32(h[3]), f32(h[4]), f32(h[5])
    h6, h7, h8, count = f32(h[6]), f32(h[7]), f32(h[8]), 0
    for t in range(len(inside)):
        sx, sy = pairs[_STORED_X, t], pairs[_STORED_Y, t]
        depth = h6 * sx + h7 * sy + h8
        near = f32(1) / depth
        x, y = (h0 * sx + h1 * sy + h2) * near, (h3 * sx + h4 * sy + h5) * near
        off_x, off_y, reach = (
            x - pairs[_QUERY_X, t],
            y - pairs[_QUERY_Y, t],
            tolerance + f32(MAX_ERROR_PER_SCALE) * pairs[_QUERY_SIZE, t],
        )
        placed = (depth >= f32(MIN_PROJECTIVE_DEPTH)) & (off_x * off_x + off_y * off_y <= reach * reach)

        a, b, c, d = (h0 - x * h6) * near, (h1 - x * h7) * near, (h3 - y * h6) * near, (h4 - y * h7) * near
        area, own_area = a * d - b * c, pairs[_REAL, t] * pairs[_REAL, t] + pairs[_IMAG, t] * pairs[_IMAG, t]
        sized = (f32(0.4) * own_area < area) & (area < f32(2.5) * own_area)
        # (a, b; c, d) is the local linear map. No keypoint survives more than a threefold squeeze.
        sized &= a * a + b * b + c * c + d * d <= f32(3.5) * area

        across, down = (
            d * pairs[_STORED_COS, t] - c * pairs[_STORED_SIN, t],
            a * pairs[_STORED_SIN, t] - b * pairs[_STORED_COS, t],
        )
        along = across * pairs[_QUERY_COS, t] + down * pairs[_QUERY_SIN, t]
        agrees = placed & sized & (along > 0) & (along * along > f32(0.75) * (across * across + down * down))
        inside[t] = agrees
        count += agrees
    return count


@helper
def _distinct_inlier_weight(pairs: Array2[f32], weights: Array1[i32], inside: Out1[u8]) -> int:
    """Return the inliers' weight, counting each position once. Inliers that repeat one are marked 2."""
    total = 0
    for t in range(len(inside)):
        if inside[t]:
            repeats = 0
            for other in range(t):
                sx, sy = (
                    pairs[_STORED_X, t] - pairs[_STORED_X, other],
                    pairs[_STORED_Y, t] - pairs[_STORED_Y, other],
                )
                qx, qy = (
                    pairs[_QUERY_X, t] - pairs[_QUERY_X, other],
                    pairs[_QUERY_Y, t] - pairs[_QUERY_Y, other],
                )
                near = sx * sx + sy * sy < pairs[_STORED_SIZE, t] * pairs[_STORED_SIZE, other]
                near |= qx * qx + qy * qy < pairs[_QUERY_SIZE, t] * pairs[_QUERY_SIZE, other]
                repeats += near & (inside[other] == 1)
            inside[t] = 2 if repeats else 1
            total += 0 if repeats else weights[t]
    return total


@helper
def _count_edges(pairs: Array2[f32], inside: Array1[u8]) -> int:
    """Count the distinct inliers, taking those along one edge of the query as one.

    Two are on one edge if their orientations agree within 35 degrees, and the line between them is within
    25 degrees of perpendicular to those. A chain of such pairs follows a curve.
    """
    places, count = np.empty(len(inside), i64), 0
    for t in range(len(inside)):
        if inside[t] == 1:
            places[count], count = t, count + 1
    edge, edges = np.empty(count, i64), count
    for i in range(count):
        edge[i], a = i, places[i]
        for j in range(i):
            b = places[j]
            x, y = pairs[_QUERY_X, a] - pairs[_QUERY_X, b], pairs[_QUERY_Y, a] - pairs[_QUERY_Y, b]
            cosine, sine = (
                pairs[_QUERY_COS, a] + pairs[_QUERY_COS, b],
                pairs[_QUERY_SIN, a] + pairs[_QUERY_SIN, b],
            )
            agreement, across = cosine * cosine + sine * sine, x * cosine + y * sine
            if (
                edge[i] != edge[j]
                and agreement > 3.64
                and across * across < 0.18 * agreement * (x * x + y * y)
            ):
                old, edges = edge[i], edges - 1
                for k in range(i + 1):
                    edge[k] = edge[j] if edge[k] == old else edge[k]
    return edges


@kernel
def hypothesis_scores(
    query: Array1[u64], records: Array1[u64], offsets: Array1[i64], chosen: Array2[i32], counts: Array1[i64]
) -> Array1[f64]:
    """Return, for each record, the inlier score of its best hypothesis, from a few of the query's keypoints.

    Row r of `chosen` starts with the `counts[r]` keypoints for record r. It takes a tenth of the time of
    `align`, and says which records are worth that.
    """
    out, matches = np.zeros(len(counts)), np.empty((chosen.shape[1], 3), i32)
    query_points, signatures = packed.points(query), packed.signatures(query)
    distances, nearest = np.empty(chosen.shape[1], u8), np.empty(chosen.shape[1], u8)
    for record in range(len(out)):
        stored, count = records[offsets[record] : offsets[record + 1]], counts[record]
        if not len(stored):
            continue
        theirs = packed.signatures(stored)[:256]
        for i in range(count):  # For so few keypoints, the distance tables would cost more.
            ours, best = signatures[chosen[record, i]], u64(0xFF00)
            for j in range(len(theirs)):
                best = min(best, popcount(ours ^ theirs[j]) << u64(8) | u64(j))
            distances[i], nearest[i] = best >> u64(8), best
        n = _tentative_matches(distances[:count], nearest, matches)
        for i in range(n):
            matches[i, _QUERY] = chosen[record, matches[i, _QUERY]]
        pairs, weights = _correspondences(query_points, packed.points(stored), matches, n)
        inside, largest = np.empty(n, u8), 0
        for seed in range(n):
            if _consensus(pairs, weights, seed, inside) > largest:
                largest = max(largest, _distinct_inlier_weight(pairs, weights, inside))
        out[record] = largest / _FULL_WEIGHT
    return out
