"""A synthetic camera: flat things photographed with tilt, curl, uneven light, glare, a thumb and blur.

Some are wrapped round a bottle or printed on foil. A transparent one is printed on a plain ground.
"""

import io
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageOps

Random = np.random.Generator


def photograph(thing: Image.Image, ground: Image.Image, random: Random) -> Image.Image:
    """Return a photo of `thing` lying on, or held before, `ground`."""
    size = (960, 720) if random.random() < 0.5 + 0.3 * np.sign(thing.width - thing.height) else (720, 960)
    span = min(size[0] / thing.width, size[1] / thing.height) * random.uniform(0.35, 1.05)
    thing = _on_plain_ground(thing, random).resize(
        (round(thing.width * span), round(thing.height * span)), Image.LANCZOS
    )
    if random.random() < 0.12:
        thing = _on_foil(thing, random)
    if random.random() < 0.12:
        _add_sticker(thing, random)
    if random.random() < 0.25:
        _cover_with_thumb(thing, random)
    flat = np.asarray(thing, np.float32)
    layer = _laid(_on_bottle(flat, random) if random.random() < 0.2 else flat, size, random)
    alpha = layer[..., 3:] / 255
    pixels = layer[..., :3] * alpha + np.asarray(ImageOps.fit(ground.convert("RGB"), size)) * (1 - alpha)
    small = cv2.resize(pixels, None, fx=2 / 3, fy=2 / 3, interpolation=cv2.INTER_AREA)
    return _exposed(small, random, glare=random.random() < 0.3)


def photograph_well(thing: Image.Image, ground: Image.Image, random: Random) -> Image.Image:
    """Return a careful photo of a flat `thing`: near, whole, in focus and in even light."""
    return _photograph_well(_on_plain_ground(thing, random), ground, random)


def _photograph_well(thing: Image.Image, ground: Image.Image, random: Random) -> Image.Image:
    size = (960, 720) if random.random() < 0.5 + 0.4 * np.sign(thing.width - thing.height) else (720, 960)
    span = min(size[0] / thing.width, size[1] / thing.height) * random.uniform(0.55, 0.95)
    thing = thing.resize((round(thing.width * span), round(thing.height * span)), Image.LANCZOS)
    layer = _laid(np.asarray(thing, np.float32), size, random, care=random.uniform(0.5, 1))
    alpha = layer[..., 3:] / 255
    pixels = layer[..., :3] * alpha + np.asarray(ImageOps.fit(ground.convert("RGB"), size)) * (1 - alpha)
    light = np.exp(random.random() * (0.1 * _smooth_noise(size, 1, random) + random.normal(-0.1, 0.06, 3)))
    pixels = cv2.GaussianBlur(np.float32(pixels * light), (0, 0), random.uniform(0.3, 1.2))
    pixels += random.normal(0, random.uniform(0, 4), (*pixels.shape[:2], 1))
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def photograph_on_carpet(thing: Image.Image, ground: Image.Image, random: Random) -> Image.Image:
    """Return a careful photo from further off, on a grain that is alike in all photos but never the same."""
    grain = random.normal(0, random.uniform(15, 30), (90, 120, 1)) + np.mean(ground, axis=(0, 1)) / 2 + 64
    carpet = Image.fromarray(grain.clip(0, 255).astype(np.uint8))
    margin = round(random.uniform(0.1, 0.35) * max(thing.size))
    return _photograph_well(
        ImageOps.expand(_on_plain_ground(thing, random), margin, (0, 0, 0, 0)), carpet, random
    )


def scan(thing: Image.Image, random: Random) -> Image.Image:
    """Return another scan or download of `thing`: a little askew, trimmed and relit."""
    turned = thing.convert("RGB").rotate(random.normal(0, 1), Image.BICUBIC, fillcolor="white")
    edges = abs(random.normal(0, 0.015, 4)) * (*thing.size, -thing.width, -thing.height) + (0, 0, *thing.size)
    pixels = np.asarray(ImageOps.contain(turned.crop(tuple(edges.round())), (640, 640)), np.float32)
    return recompressed(Image.fromarray((pixels * random.uniform(0.85, 1)).astype(np.uint8)), random)


def reframed(thing: Image.Image, random: Random) -> Image.Image:
    """Return another file made from `thing`: turned a little, cropped or padded, and resized."""
    edges = random.exponential(random.choice([0.02, 0.15]), 4).clip(max=0.4) * (1, 1, -1, -1) + (0, 0, 1, 1)
    turned = thing.rotate(random.normal(0, 2) * random.integers(2), Image.BICUBIC)
    picture = turned.crop(tuple((edges * (thing.size * 2)).round()))
    if random.random() < 0.2:
        picture = ImageOps.expand(
            picture, int(random.integers(5, 80)), tuple(random.integers(0, 256, 3).tolist())
        )
    picture = ImageOps.scale(picture, random.uniform(0.4, 1.2))
    return recompressed(picture, random) if random.random() < 0.5 else picture


def recompressed(picture: Image.Image, random: Random) -> Image.Image:
    picture.convert("RGB").save(file := io.BytesIO(), "JPEG", quality=int(random.integers(55, 95)))
    return Image.open(file).convert("RGB")


def _on_plain_ground(thing: Image.Image, random: Random) -> Image.Image:
    """Return a thing in RGBA, with any transparent parts in a colour that its ink stands out from."""
    if thing.mode != "RGBA":
        return thing.convert("RGBA")
    ink = np.asarray(thing.convert("L"))[np.asarray(thing)[..., 3] > 128].mean()
    colours = random.integers(0, 256, (64, 3))
    ground = colours[(abs(colours @ (0.3, 0.59, 0.11) - ink) > 60).argmax()]
    return Image.alpha_composite(Image.new("RGBA", thing.size, tuple(ground.tolist())), thing)


def _on_foil(thing: Image.Image, random: Random) -> Image.Image:
    """Give a thing the smooth rainbow of a foil printing."""
    y, x = np.mgrid[: thing.height, : thing.width]
    phase = (
        random.uniform(0, 7) + random.normal(0, 5) * x / thing.width + random.normal(0, 5) * y / thing.height
    )
    rainbow = (0.5 + 0.8 * np.sin(phase[..., None] + np.arange(3) * 2 * np.pi / 3)).clip(0, 1)
    strength, pixels = random.uniform(0.1, 0.45), np.asarray(thing.convert("RGB"))
    sheen = pixels * (1 + strength * (rainbow - 0.6)) + 45 * strength * rainbow
    return Image.fromarray(sheen.clip(0, 255).astype(np.uint8)).convert("RGBA")


def _on_bottle(flat: np.ndarray, random: Random) -> np.ndarray:
    """Wrap RGBA pixels round a cylinder, which is turned, and seen from a little above or below."""
    (height, width), turn = flat.shape[:2], random.uniform(-0.5, 0.5)
    radius = width / random.uniform(1, 2.8)
    x = np.arange(width, dtype=np.float32) - width / 2
    angle = np.arcsin((x / radius).clip(-1, 1))
    across = np.where(abs(x) < radius, (angle - turn) * radius + width / 2, -9)
    down = np.arange(height)[:, None] + random.normal(0, 0.15) * radius * (1 - np.cos(angle))
    wrapped = cv2.remap(
        flat, np.float32(np.broadcast_to(across, down.shape)), np.float32(down), cv2.INTER_LINEAR
    )
    wrapped[..., :3] *= (1 - random.uniform(0, 0.6) * (1 - np.cos(angle)))[:, None]
    return wrapped


def _add_sticker(thing: Image.Image, random: Random) -> None:
    """Put a price tag or a library's label near a corner."""
    size = (random.uniform(0.12, 0.24, 2) * np.sqrt(thing.width * thing.height)).astype(int)
    sticker = Image.new("RGBA", tuple(size.tolist()), tuple(random.integers(200, 256, 3).tolist()))
    lines = "\n".join(map(str, random.integers(10, 9999, 4)))
    ImageDraw.Draw(sticker).text((3, 2), lines, "black", font_size=max(size[1] / 5, 6))
    place = abs(random.integers(2, size=2) - random.uniform(0, 0.06, 2)) * (thing.size - size)
    thing.paste(sticker, tuple(place.astype(int).tolist()))


def _cover_with_thumb(thing: Image.Image, random: Random) -> None:
    length = random.uniform(0.15, 0.35) * np.sqrt(thing.width * thing.height)
    base = np.array([random.integers(2), random.uniform(0.3, 1)]) * thing.size
    tip = base + length * np.array([1 if base[0] == 0 else -1, random.uniform(-0.8, 0.2)])
    mask = Image.new("L", thing.size)
    for share in np.linspace(0, 1, 12):
        ImageDraw.Draw(mask).circle(
            (base + share * (tip - base)).tolist(), length * (0.33 - 0.08 * share), 255
        )
    skin = np.array([225, 165, 135]) * random.uniform(0.45, 1)
    thing.paste((*skin.astype(int).tolist(), 255), mask=mask.filter(ImageFilter.GaussianBlur(2)))


def _laid(thing: np.ndarray, size: tuple[int, int], random: Random, *, care: float = 0) -> np.ndarray:
    """Return RGBA pixels of `size` in which the thing is turned, tilted and bent, the less for `care`."""
    height, width = thing.shape[:2]
    corners = np.array([[0, 0], [width, 0], [width, height], [0, height]], np.float32)
    flat = (corners - (width / 2, height / 2)) * random.uniform(0.82, 1, 2) ** (1 - care)
    flat /= 1 + flat @ random.normal(0, 0.15 * (1 - care), (2, 1)) / max(width, height)
    angle = random.normal(0, 0.2)
    turned = flat @ [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
    placed = turned + np.multiply(size, random.normal(0.5, 0.04, 2))
    backward = cv2.getPerspectiveTransform(placed.astype(np.float32), corners)
    grid = np.dstack(np.meshgrid(*(np.arange(length, dtype=np.float32) for length in size)))
    bend = _smooth_noise(size, 2, random) * random.choice([0, 0.003, 0.008]) * (1 - care) * max(width, height)
    return cv2.remap(
        thing, cv2.perspectiveTransform(grid, backward) + bend.astype(np.float32), None, cv2.INTER_LINEAR
    )


def _smooth_noise(size: Any, channels: int, random: Random) -> np.ndarray:
    coarse = random.normal(0, 1, (4, 4, channels)).astype(np.float32)
    return np.atleast_3d(cv2.resize(coarse, tuple(size), interpolation=cv2.INTER_CUBIC))


def _exposed(pixels: np.ndarray, random: Random, *, glare: bool) -> Image.Image:
    size = pixels.shape[1::-1]
    light = np.exp(_smooth_noise(size, 1, random) * random.uniform(0, 0.2)) * random.uniform(0.5, 1.05)
    grey = pixels.mean(axis=2, keepdims=True)
    pixels = grey + (pixels - grey) * np.exp(
        random.normal(-0.1, 0.3)
    )  # Cameras and printings differ in saturation.
    pixels = pixels * light * np.exp(random.normal(0, 0.07, 3)) + random.uniform(0, 25)
    if glare:
        x, y = np.meshgrid(*(np.linspace(0, 1, length) - random.uniform(0.3, 0.7) for length in size))
        spot = np.exp(-((x / random.uniform(0.04, 0.15)) ** 2) - (y / random.uniform(0.04, 0.15)) ** 2)
        pixels += (255 - pixels) * (random.uniform(0.6, 1.6) * spot).clip(max=1)[..., None]
    sigmas = random.uniform(0.3, 1, 2) * random.choice([1, 1, 2.2])  # Unequal ones stand for a moving hand.
    pixels = cv2.GaussianBlur(pixels.astype(np.float32), (0, 0), sigmas[0], sigmaY=sigmas[1])
    pixels = 255 * (pixels.clip(0, 255) / 255) ** np.exp(random.normal(0, 0.15))
    pixels += random.normal(0, random.uniform(1, 5), (*pixels.shape[:2], 1))
    return recompressed(Image.fromarray(pixels.clip(0, 255).astype(np.uint8)), random)
