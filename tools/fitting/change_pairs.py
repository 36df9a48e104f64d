"""Synthetic training pairs for the change network, with the class of each cell.

A print and its sibling are each photographed, stored and registered by the package's own code, so that the
network learns from the compression and the registration errors that it will meet. The prints are drawn at
`SUPERSAMPLING` times the size of the overlay. Lengths are in pixels of the overlay.
"""

from collections.abc import Iterator

import cv2
import numpy as np

from attnindex.geometry.warping import ImagePyramid
from attnindex.matching.change import CHANGED, SAME, UNRELATED, network_inputs
from attnindex.matching.overlay import CELL_SIDE, Overlay, overlay
from attnindex.vision.keypoints.detail import (
    MAX_BYTES,
    MAX_PIXELS,
    PAGE_BYTES,
    Detail,
    decode_detail,
    encode_detail,
)
from tools.datasets.layouts import grey_photo, log_uniform, pick, sibling_prints
from tools.datasets.siblings import Random, Studio

IGNORED = -100  # The class of a cell that the loss leaves out.
UNCHANGED = 3  # The class of a cell that may be the same or unrelated.
SUPERSAMPLING = 2
PAIRS_PER_PRINT = 3  # Drawing takes longer than photographing.
MIN_CHANGED_LEVELS = 22  # A pixel has changed if it differs by this many grey levels,
MIN_CHANGED_PIXELS = 4  # and a cell has if this many of its pixels have.
MAX_REGISTRATION_ERROR = 2.5  # A cell that is registered worse than this is unrelated,
MAX_PLAIN_VARIANCE = 25  # unless it is so plain that no error shows.


class Stage:
    """Random pictures and masks of one size, at the prints' resolution."""

    def __init__(self, studio: Studio, random: Random, shape: tuple[int, int]) -> None:
        self.studio, self.random = studio, random
        self.size = SUPERSAMPLING * shape[1], SUPERSAMPLING * shape[0]
        # Smooth fields are made on a coarse grid, which runs from -1 to 1 each way.
        self.x, self.y = np.meshgrid(
            *(np.linspace(-1, 1, length // 8, dtype=np.float32) for length in self.size)
        )

    def chance(self, probability: float) -> bool:
        return bool(self.random.random() < probability)

    def enlarged(self, coarse: np.ndarray) -> np.ndarray:
        return cv2.resize(coarse.astype(np.float32), self.size, interpolation=cv2.INTER_LINEAR)

    def noise(self, knots: int) -> np.ndarray:
        """Return coarse, smooth noise of unit deviation."""
        values = self.random.standard_normal((knots, knots), np.float32)
        return cv2.resize(values, self.x.shape[::-1], interpolation=cv2.INTER_CUBIC)

    def blob(self, low: float, high: float, *, spread: float = 1.0, power: float = 2.0) -> np.ndarray:
        """Return the coarse distance from a random centre, which is 1 on a superellipse of such radii."""
        random = self.random
        angle, (x, y) = (
            random.uniform(0, np.pi) * self.chance(0.5 * spread),
            random.uniform(-spread, spread, 2),
        )
        along = ((self.x - x) * np.cos(angle) + (self.y - y) * np.sin(angle)) / random.uniform(low, high)
        across = ((self.y - y) * np.cos(angle) - (self.x - x) * np.sin(angle)) / random.uniform(low, high)
        return (abs(along) ** power + abs(across) ** power) ** (1 / power)

    def inside(self, distance: np.ndarray, sharpness: float = 60) -> np.ndarray:
        return ((1 - self.enlarged(distance)) * sharpness).clip(0, 1)

    def clutter(self, other_print: np.ndarray) -> np.ndarray:
        """Return a background: a part of a photo, another print, or a plain surface."""
        choice = self.random.random()
        if choice < 0.25:
            return self.enlarged(self.random.uniform(10, 245) + 8 * self.noise(4))
        source = (
            other_print if choice < 0.45 else np.asarray(grey_photo(pick(self.studio.photos, self.random)))
        )
        height, width = (np.multiply(source.shape, self.random.uniform(0.4, 1))).astype(int) + 1
        part = pick([source[:height, :width], source[-height:, -width:]], self.random)
        return cv2.resize(part, self.size).astype(np.float32)


def _mixed(under: np.ndarray, over: np.ndarray | float, share: np.ndarray) -> np.ndarray:
    return under + (over - under) * share


def _reprinted(stage: Stage, picture: np.ndarray, strength: float) -> np.ndarray:
    """Return a print with other inks: another tone curve, which need not rise everywhere, and ink spread."""
    random = stage.random
    curve = 255 * np.linspace(0, 1, 256) ** np.exp(random.normal(0, 0.3 * strength))
    curve += np.interp(np.arange(256), np.linspace(0, 255, 6), random.normal(0, 14 * strength, 6))
    if stage.chance(0.2 * strength):
        spread = pick([cv2.erode, cv2.dilate], random)(picture, np.ones((3, 3), np.uint8))
        picture = cv2.addWeighted(picture, 0.55, spread, 0.45, 0)
    picture = cv2.LUT(picture, curve.clip(0, 255).astype(np.float32))
    if stage.chance(0.1 + 0.2 * strength):  # Fine screens and engravings alias, and paper has a grain.
        period = random.uniform(2, 6, 2)
        grain = cv2.resize(
            random.standard_normal((stage.size[::-1] / period).astype(int), np.float32), stage.size
        )
        picture += grain * stage.enlarged(
            (stage.noise(5) + random.normal()).clip(0, 1) * random.uniform(4, 25)
        )
    if stage.chance(0.3 * strength):  # Creases, scratches and wires.
        marks = np.zeros(picture.shape, np.uint8)
        for _ in range(random.integers(1, 7)):
            points = random.uniform(0, 1, 2) * stage.size + (
                random.normal(0, 35, 2) + random.normal(0, 8, (6, 2))
            ).cumsum(0)
            cv2.polylines(
                marks,
                [points.astype(np.int32)],
                False,
                int(random.integers(60, 256)),
                int(random.integers(1, 4)),
                cv2.LINE_AA,
            )
        picture += cv2.blur(marks, (3, 3)) * np.float32(random.normal(0, 0.3))
    return picture


def _lit(
    stage: Stage, picture: np.ndarray, strength: float, other_print: np.ndarray, solid: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return a picture under covers, shade and glare, and how much of each pixel those hide."""
    random, hidden = stage.random, np.zeros(picture.shape, np.float32)
    for _ in range(2):
        if stage.chance((0.3 if solid else 0.16) * strength):  # A thumb, a sticker, or something in front.
            cover = stage.inside(
                stage.blob(0.1, 0.5, power=random.uniform(2, 8)) + 0.15 * stage.noise(6) * stage.chance(0.5),
                25,
            )
            skin = stage.enlarged(random.uniform(70, 220) * (1 + 0.1 * stage.noise(7)))
            picture, hidden = (
                _mixed(picture, skin if stage.chance(0.6) else stage.clutter(other_print), cover),
                np.maximum(hidden, cover),
            )
    if stage.chance(0.08 * strength):  # A price tag or a library's label.
        shape = np.minimum(random.integers(24, 90, 2), np.divide(picture.shape, 2.5)).astype(int)
        tag = np.full(shape, random.integers(200, 256), np.uint8)
        for top in range(12, len(tag), random.integers(12, 30)):
            cv2.putText(
                tag,
                str(random.integers(10**5)),
                (4, top),
                cv2.FONT_HERSHEY_SIMPLEX,
                random.uniform(0.3, 0.5),
                20,
            )
        y, x = (random.beta(0.4, 0.4, 2) * (picture.shape - shape)).astype(int)
        place = slice(y, y + shape[0]), slice(x, x + shape[1])
        picture[place], hidden[place] = tag, 1
    shade = 0.25 * random.random() * stage.noise(3) + 0.12 * random.random() * stage.noise(8)
    shade -= stage.chance(0.35) * random.random() * (stage.x - random.uniform(-0.4, 0.4)) ** 2  # A bottle.
    light = stage.enlarged(shade)
    if stage.chance(0.5 if solid else 0.25):  # Cast shadows, and the facets of a fold.
        light -= random.uniform(0, 0.8) * (
            stage.enlarged(stage.noise(random.integers(3, 9))) * random.uniform(2, 30)
        ).clip(0, 1)
    if solid:  # Surfaces of one grey in one picture may be lit otherwise in the next.
        light += random.normal(0, 0.25) * np.sin(
            cv2.blur(picture, (9, 9)) / random.uniform(15, 50) + random.uniform(0, 6)
        )
    picture = picture * np.exp(strength * (light + random.normal(-0.1, 0.25)))
    spot = (
        np.exp(-(stage.blob(0.06, 0.6) ** random.uniform(1.5, 5)))
        * random.uniform(0, 1.3)
        * stage.chance(0.4)
    )
    streak = np.exp(
        -(
            (
                (stage.x - random.uniform(-1, 1) + random.normal(0, 0.1) * stage.y)
                / log_uniform(random, 0.02, 0.2)
            )
            ** 2
        )
    )
    streak *= (stage.noise(5) + 0.7).clip(0, 1) * random.uniform(0, 1.4) * stage.chance(0.35)
    glare = (
        stage.enlarged((spot + streak) * (1 + 0.3 * stage.noise(20) * stage.chance(0.5))) * strength
    ).clip(0, 1)
    if stage.chance(0.2 * strength):  # A reflection in glass or in a sleeve.
        picture = _mixed(picture, stage.clutter(other_print), np.float32(random.uniform(0, 0.25)))
    picture = _mixed(
        picture, random.uniform(215, 265), glare + strength * random.uniform(0, 0.2) * (1 - glare)
    )
    return picture.astype(np.float32), np.maximum(hidden, glare > 0.75)


def _photographed(stage: Stage, picture: np.ndarray, strength: float, resolution: float) -> np.ndarray:
    """Pass pixels through a lens, a sensor of `resolution` times the overlay's, sharpening and JPEG."""
    random = stage.random
    softness = SUPERSAMPLING * (0.15 + random.uniform(0, 0.35) + strength * 2.2 * random.random() ** 4)
    picture = cv2.GaussianBlur(
        picture, (0, 0), softness * random.uniform(0.7, 1.3), sigmaY=softness * random.uniform(0.7, 1.3)
    )
    picture = cv2.resize(
        picture,
        None,
        fx=resolution / SUPERSAMPLING,
        fy=resolution / SUPERSAMPLING,
        interpolation=cv2.INTER_AREA,
    )
    if stage.chance(0.4):
        picture += random.uniform(0, 1.2) * (
            picture - cv2.GaussianBlur(picture, (0, 0), random.uniform(0.8, 2))
        )
    picture += random.standard_normal(picture.shape, np.float32) * (strength * 9 * random.random() ** 2)
    quality = cv2.IMWRITE_JPEG_QUALITY, int(random.integers(95 - 55 * strength, 96))
    return cv2.imdecode(
        cv2.imencode(".jpg", picture.clip(0, 255).astype(np.uint8), quality)[1], cv2.IMREAD_GRAYSCALE
    )


def _as_stored(pixels: np.ndarray, random: Random) -> Detail:
    """Return pixels as a detail picture has them, with about as many bytes to a pixel."""
    max_bytes = int(PAGE_BYTES * pixels.size / MAX_PIXELS * log_uniform(random, 0.75, 2))
    return decode_detail(encode_detail(pixels, max_bytes=min(max_bytes, MAX_BYTES)))


def _displacement(stage: Stage, solid: bool) -> np.ndarray:
    """Return, for each pixel of the query, how far off the point of the print lies that it shows."""
    random, planes = stage.random, []
    bend, extent = 2.2 * random.random() ** 2, stage.size[0] / SUPERSAMPLING
    curled, folded = stage.chance(0.35), stage.chance(0.35)
    fold = (stage.x * random.normal() + stage.y * random.normal() - random.uniform(0.2, 1.2)).clip(0)
    layer = stage.inside(stage.blob(0.2, 0.9) + 0.3 * stage.noise(6), 30) * stage.chance(
        0.7 if solid else 0.1
    )
    if stage.chance(0.12):  # Another printing has moved a few lines.
        layer = 0.6 * stage.inside(abs(stage.y - random.uniform(-1, 1)) / random.uniform(0.1, 0.5), 15)
    for axis in range(2):
        smooth = random.normal(0, 0.7) + bend * (
            stage.noise(3) + 0.5 * stage.noise(6) + 0.15 * stage.noise(14)
        )
        smooth += (
            curled
            * extent
            * (random.normal(0, 0.035) * stage.x**5 if axis == 0 else random.normal(0, 0.02) * stage.x**4)
        )
        smooth += folded * extent * random.normal(0, 0.07) * fold
        planes.append(stage.enlarged(smooth) + layer * np.float32(random.normal(0, 3.5)))
    return np.dstack(planes)


def _cells(values: np.ndarray, laid: Overlay) -> np.ndarray:
    return cv2.resize(values.astype(np.float32), laid.seen.shape[::-1], interpolation=cv2.INTER_AREA)


def _pair(
    stage: Stage, prints: tuple[np.ndarray, np.ndarray], solid: bool, other_print: np.ndarray
) -> tuple[Overlay, np.ndarray]:
    """Photograph two prints, and return their overlay with the class of each cell."""
    random, size = stage.random, (stage.size[0] // SUPERSAMPLING, stage.size[1] // SUPERSAMPLING)
    whole = stage.chance(0.4)
    outline = stage.blob(0.45, 1.25, spread=0.2, power=random.uniform(2, 12)) + 0.12 * stage.noise(6) * solid
    on_object = np.ones(prints[0].shape, np.float32) if whole else stage.inside(outline)

    is_scan, both_stored = stage.chance(0.5), stage.chance(0.15)
    strength, ground = 0.0 if is_scan else random.uniform(0.3, 1), stage.clutter(other_print)
    stored = _mixed(
        np.float32(255) if is_scan and stage.chance(0.7) else ground,
        _reprinted(stage, prints[0], strength),
        on_object,
    )
    stored, stored_hidden = _lit(stage, stored, strength, other_print, solid)
    stored = _photographed(
        stage, stored, 0.6 * strength, 1 if stage.chance(0.75) else random.uniform(0.55, 1)
    )
    stored = _as_stored(cv2.resize(stored, size), random).grey

    strength = random.uniform(0, 0.3) if stage.chance(0.2) else random.uniform(0.5, 1)
    # A shared background lies elsewhere behind the object.
    ground = (
        np.roll(ground, random.integers(8, 60, 2), (0, 1))
        if stage.chance(0.15)
        else stage.clutter(other_print)
    )
    shown = on_object * (
        stage.inside(stage.blob(0.1, 0.5, power=6)) if stage.chance(0.05) else 1
    )  # A shared scrap.
    query, hidden = _lit(
        stage, _mixed(ground, _reprinted(stage, prints[1], strength), shown), strength, other_print, solid
    )
    displacement = _displacement(stage, solid) * (strength > 0.15)
    grid = np.dstack(np.meshgrid(*(np.arange(length, dtype=np.float32) for length in stage.size)))
    query = cv2.remap(
        query, grid + SUPERSAMPLING * displacement, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT
    )
    query = _photographed(stage, query, strength, 1 if both_stored else log_uniform(random, 0.92, 1.8))
    query = _as_stored(query, random).levels if both_stored else query
    known = stage.x * random.normal() + stage.y * random.normal() < (
        random.uniform(0.2, 1) if stage.chance(0.3) else 99
    )
    no_flow = np.zeros((2, size[1] // CELL_SIDE + 1, size[0] // CELL_SIDE + 1), np.float32)
    laid = overlay(stored, ImagePyramid(query), np.eye(3), no_flow, query.size, known)

    flow = CELL_SIDE * np.dstack([cv2.blur(plane, (2, 2))[1:, 1:] for plane in laid.flow])
    centres = np.dstack(
        np.meshgrid(*((np.arange(n, dtype=np.float32) + 0.5) * CELL_SIDE for n in laid.seen.shape[::-1]))
    )
    there = cv2.remap(
        displacement,
        SUPERSAMPLING * (centres + flow),
        None,
        cv2.INTER_LINEAR,
        borderMode=cv2.BORDER_REPLICATE,
    )
    error = np.linalg.norm(flow + there, axis=2)
    visible = shown * (1 - hidden) * (1 - stored_hidden)
    difference = cv2.resize(cv2.absdiff(*prints) * (visible > 0.5), size, interpolation=cv2.INTER_AREA)
    changed_pixels = _cells(difference > MIN_CHANGED_LEVELS, laid) * CELL_SIDE**2
    levels = prints[0].astype(np.float32)
    is_plain = _cells(levels * levels, laid) - _cells(levels, laid) ** 2 < MAX_PLAIN_VARIANCE
    classes = np.where(
        (_cells(visible, laid) > 0.5) & ((error < MAX_REGISTRATION_ERROR) | is_plain), SAME, UNRELATED
    )
    classes[cv2.dilate(changed_pixels, np.ones((3, 3))) > 0] = IGNORED  # A change's rim may go either way.
    classes[changed_pixels >= MIN_CHANGED_PIXELS] = CHANGED
    classes[laid.seen == 0] = IGNORED
    return laid, classes


def labelled_overlays(
    studio: Studio, shape: tuple[int, int], seed: int
) -> Iterator[tuple[Overlay, np.ndarray]]:
    """Yield overlays of `shape` without end, each with the classes of its cells."""
    random = np.random.default_rng([seed, *shape])
    stage = Stage(studio, random, shape)
    other_print = sibling_prints(studio, random, stage.size)[0]
    while True:
        first, second, solid = sibling_prints(studio, random, stage.size)
        for _ in range(PAIRS_PER_PRINT):
            prints = pick([(first, second), (second, first), (first, first)], random)
            if stage.chance(0.5):  # Print is seldom square with the pixels.
                angle = random.normal(0, 4) if stage.chance(0.7) else random.uniform(0, 360)
                turn = cv2.getRotationMatrix2D(
                    np.divide(stage.size, 2).tolist(), angle, random.uniform(1, 1.2)
                )
                prints = tuple(
                    cv2.warpAffine(each, turn, stage.size, borderMode=cv2.BORDER_REFLECT) for each in prints
                )
            yield _pair(stage, prints, solid, other_print)
        other_print = first


def batch(studio: Studio, shape: tuple[int, int], seed: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the network's int8 inputs for `count` pairs, and their cells' classes."""
    cv2.setNumThreads(1)
    pairs = [pair for _, pair in zip(range(count), labelled_overlays(studio, shape, seed), strict=False)]
    inputs = [network_inputs(laid.stored, laid.query, laid.seen) for laid, _ in pairs]
    return np.array(inputs, np.int8), np.array([classes for _, classes in pairs], np.int8)
