"""Drawn pictures whose objects lie in known boxes."""

import cv2
import numpy as np

RED, GREEN, BLUE, YELLOW = (210, 30, 30), (30, 170, 50), (30, 60, 210), (235, 210, 30)


def backdrop(seed, size=(320, 240)):
    """A dull, gently mottled background of its own tint."""
    random = np.random.default_rng(seed)
    mottle = cv2.resize(random.normal(0, 7, (9, 12, 1)), size, interpolation=cv2.INTER_CUBIC)[..., None]
    return (random.uniform(95, 150) + random.uniform(-12, 12, 3) + mottle).astype(np.uint8)


def staged(seed, *objects, size=(320, 240)):
    """A backdrop with a striped disc for each (colour, box)."""
    picture = backdrop(seed, size)
    for colour, (x0, y0, x1, y1) in objects:
        centre, axes = ((x0 + x1) // 2, (y0 + y1) // 2), ((x1 - x0) // 2, (y1 - y0) // 2)
        cv2.ellipse(picture, centre, axes, 0, 0, 360, colour, cv2.FILLED)
        cv2.line(picture, (x0 + axes[0] // 2, centre[1]), (x1 - axes[0] // 2, centre[1]), (250, 250, 250), 3)
    return picture


def somewhere(seed):
    random = np.random.default_rng(seed)
    x, y, side = random.integers((20, 20, 50), (200, 120, 100)).tolist()
    return x, y, x + side, y + side


def plain_thing(seed, colour, box=None):
    """A furry ball with no print, whose fur, place and backdrop are new for each seed."""
    random, (x0, y0, x1, y1) = np.random.default_rng([seed, *colour]), box or somewhere(seed)
    ball = cv2.circle(
        np.zeros((240, 320), np.uint8), ((x0 + x1) // 2, (y0 + y1) // 2), (x1 - x0) // 2, 1, cv2.FILLED
    )
    fur = cv2.resize(random.normal(1, 0.25, (48, 64)), (320, 240), interpolation=cv2.INTER_CUBIC)
    fur = np.roll(fur, (y0, x0), (0, 1))[..., None]
    return np.where(ball[..., None], (fur * colour).clip(0, 255), backdrop(seed)).astype(np.uint8)


def iou(a, b):
    both = max(min(a[2], b[2]) - max(a[0], b[0]), 0) * max(min(a[3], b[3]) - max(a[1], b[1]), 0)
    return both / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - both)
