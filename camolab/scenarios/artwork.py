"""Pictures drawn by our own code, as ``(S, S, 3)`` float32 sRGB arrays in [0, 1]."""

import colorsys

import cv2
import numpy as np

from camolab.scenarios.sky import noise

_SIZE = 256


def _hue(random: np.random.Generator, saturation: float = 0.7) -> tuple[float, ...]:
    return colorsys.hsv_to_rgb(random.random(), saturation, random.uniform(0.6, 1))


def _ellipse(
    picture: np.ndarray,
    x: float,
    y: float,
    a: float,
    b: float,
    colour: tuple,
    outline: bool = False,
) -> None:
    centre, axes = (int(x * _SIZE), int(y * _SIZE)), (int(a * _SIZE), int(b * _SIZE))
    cv2.ellipse(picture, centre, axes, 0, 0, 360, colour, -1)
    if outline:
        cv2.ellipse(picture, centre, axes, 0, 0, 360, (0.08, 0.06, 0.05), 3)


def cartoon(random: np.random.Generator) -> np.ndarray:
    """An animal's face, flowers or a landscape, in flat colours."""
    picture = np.full((_SIZE, _SIZE, 3), _hue(random, random.uniform(0, 0.45)), np.float32)
    subject = random.integers(3)
    if subject == 0:
        fur, ear = _hue(random, 0.55), random.uniform(0.1, 0.22)
        for side in (-1, 1):
            _ellipse(picture, 0.5 + side * 0.25, 0.26, 0.11, ear, fur, outline=True)
        _ellipse(picture, 0.5, 0.56, 0.37, 0.33, fur, outline=True)
        _ellipse(picture, 0.5, 0.7, 0.18, 0.13, (0.97, 0.93, 0.86), outline=True)
        _ellipse(picture, 0.5, 0.65, 0.055, 0.04, (0.1, 0.07, 0.07))
        for side in (-1, 1):
            _ellipse(picture, 0.5 + side * 0.15, 0.48, 0.07, 0.08, (1, 1, 1), outline=True)
            _ellipse(picture, 0.5 + side * 0.14, 0.49, 0.035, 0.045, (0.05, 0.05, 0.05))
    elif subject == 1:
        for x, y in random.uniform(0.15, 0.85, (3, 2)):
            petal, reach = _hue(random), random.uniform(0.1, 0.17)
            for angle in np.arange(6) * np.pi / 3:
                centre = x + reach * np.cos(angle), y + reach * np.sin(angle)
                _ellipse(picture, *centre, reach * 0.6, reach * 0.6, petal, outline=True)
            _ellipse(picture, x, y, reach * 0.5, reach * 0.5, (1, 0.85, 0.2), outline=True)
    else:
        _ellipse(picture, random.uniform(0.2, 0.8), 0.25, 0.15, 0.15, (1, 0.8, 0.25))
        for level in (0.85, 1.0, 1.15):
            _ellipse(picture, random.random(), level, 0.7, 0.38, _hue(random, 0.55), outline=True)
    return cv2.blur(picture, (2, 2))


def smiley(colour: tuple[float, float, float] = (1.0, 0.85, 0.1)) -> np.ndarray:
    picture = np.ones((_SIZE, _SIZE, 3), np.float32)
    _ellipse(picture, 0.5, 0.5, 0.48, 0.48, colour, outline=True)
    for x in (0.34, 0.66):
        _ellipse(picture, x, 0.37, 0.055, 0.1, (0.05, 0.05, 0.05))
    cv2.ellipse(picture, (128, 138), (76, 66), 0, 15, 165, (0.05, 0.05, 0.05), 11)
    return cv2.blur(picture, (2, 2))


def rust(random: np.random.Generator) -> np.ndarray:
    """Pale paint that has worn through to rust."""
    wear = noise(random, (_SIZE, _SIZE), (4, 4)) + 0.35 * noise(random, (_SIZE, _SIZE), (24, 24))
    shades = (
        (0.8, 0.82, 0.8),
        (0.74, 0.7, 0.6),
        (0.66, 0.36, 0.14),
        (0.4, 0.2, 0.1),
        (0.16, 0.1, 0.08),
    )
    channels = [
        np.interp(wear, (-0.7, -0.1, 0.1, 0.9, 1.8), shade) for shade in np.transpose(shades)
    ]
    return np.stack(channels, -1).astype(np.float32)


def woodland(random: np.random.Generator) -> np.ndarray:
    """Ordinary four-colour military camouflage."""
    colours = (0.29, 0.35, 0.2), (0.6, 0.55, 0.4), (0.36, 0.26, 0.17), (0.1, 0.11, 0.1)
    strengths = [noise(random, (_SIZE, _SIZE), (6, 4)) + bias for bias in (0.4, 0, 0, -0.3)]
    return np.array(colours, np.float32)[np.argmax(strengths, 0)]
