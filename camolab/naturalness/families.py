"""Imitations of the seven kinds of paint in the PAN study, and their published ratings."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from camolab.renderer import Canvas
from camolab.scenarios.artwork import cartoon, smiley
from camolab.scenarios.sky import noise

Painter = Callable[[Canvas, np.ndarray, np.random.Generator], np.ndarray]


@dataclass(frozen=True)
class Family:
    """Attributes:
    rating: PAN's mean opinion score for this kind of paint.
    paint: from a canvas, a base colour and a generator to an ``(H, W, 3)`` sRGB texture.
    """

    rating: float
    paint: Painter


def _cells(canvas: Canvas, metres: float) -> tuple[int, int]:
    height, width = (max(round(side * canvas.texel_size / metres), 1) for side in canvas.shape)
    return height, width


def _static(canvas: Canvas, random: np.random.Generator, coarsest: float) -> np.ndarray:
    """Coloured noise with a deviation near 1, and grains from 2 cm up to ``coarsest`` metres."""
    cells = _cells(canvas, np.exp(random.uniform(np.log(0.02), np.log(coarsest))))
    grains = random.standard_normal((*cells, 3), np.float32)
    return cv2.resize(grains, canvas.shape[::-1], interpolation=cv2.INTER_CUBIC)


def _picture(
    canvas: Canvas, random: np.random.Generator, art: np.ndarray | None = None
) -> np.ndarray:
    art = cartoon(random) if art is None else art
    return canvas.decal(art, size=random.uniform(0.7, 1.6), shift=random.random())


def _clean(canvas: Canvas, base: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return np.broadcast_to(base, (*canvas.shape, 3))


def _painting(canvas: Canvas, base: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return _picture(canvas, random)


def _speckle(canvas: Canvas, base: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return base + random.uniform(0.09, 0.16) * _static(canvas, random, 0.08)


def _distorted(canvas: Canvas, base: np.ndarray, random: np.random.Generator) -> np.ndarray:
    grid = np.indices(canvas.shape, np.float32)[::-1]
    reach = random.uniform(0.03, 0.09) / canvas.texel_size
    columns, rows = (
        axis + reach * noise(random, canvas.shape, _cells(canvas, 0.4)) for axis in grid
    )
    warped = cv2.remap(
        _picture(canvas, random), columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT
    )
    return warped + random.uniform(0.08, 0.16) * _static(canvas, random, 0.15)


def _washed_out(canvas: Canvas, base: np.ndarray, random: np.random.Generator) -> np.ndarray:
    faded = _picture(canvas, random) * 0.5 + random.uniform(0.2, 0.42)
    stains = noise(random, canvas.shape, _cells(canvas, 0.3))[..., None]
    return faded + 0.11 * stains + 0.08 * _static(canvas, random, 0.15)


def _noisy_smiley(canvas: Canvas, base: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return _picture(canvas, random, smiley()) + random.uniform(0.2, 0.4) * _static(
        canvas, random, 0.1
    )


def _mosaic(canvas: Canvas, base: np.ndarray, random: np.random.Generator) -> np.ndarray:
    rows, columns = _cells(canvas, np.exp(random.uniform(np.log(0.025), np.log(0.25))))
    tile = (random.random((16, 16, 3), np.float32) - 0.5) * random.uniform(1, 3) + 0.5
    cells = tile[np.arange(rows)[:, None] % 16, np.arange(columns) % 16]
    return cv2.resize(cells, canvas.shape[::-1], interpolation=cv2.INTER_NEAREST)


FAMILIES = {
    "clean": Family(3.93, _clean),
    "painting": Family(2.85, _painting),
    "meshadv": Family(2.77, _speckle),
    "upc": Family(2.48, _distorted),
    "advcam": Family(2.44, _washed_out),
    "das": Family(2.30, _noisy_smiley),
    "camou": Family(2.13, _mosaic),
}
