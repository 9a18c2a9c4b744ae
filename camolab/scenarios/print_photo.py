"""A simulation of printing a picture and photographing it. No real printer was measured.

Each call draws one printer, one pose and one camera. Every stage passes gradients.
"""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from camolab.devices import constant
from camolab.renderer.colour import to_linear, to_srgb
from camolab.scenarios.environment import LUMA
from camolab.scenarios.optics import blur, grain, jpeg, warp

_PHOTO_SCALE = 1.5
_CHROMA_LIMIT = 0.6


@dataclass(frozen=True, kw_only=True)
class PrintPhoto:
    """Attributes:
    strength: scales every fault. 1 is the fitted chain.
    softness: deviation of the lens's blur, in pixels of a photograph that has 1.5 to each of the
        picture's. This one number is fitted, by ``benchmarks/print_photo.py``.
    noise: deviation of the sensor's noise, in [0, 1] units.
    """

    strength: float = 1.0
    softness: float = 2.0
    noise: float = 0.015

    def __call__(self, images: Tensor, random: np.random.Generator) -> Tensor:
        """``(B, 3, H, W)`` pictures, printed, photographed at a slant and rectified."""
        height, width = images.shape[2:]
        corners = np.array([[0, 0], [width, 0], [width, height], [0, height]], np.float32)
        slant = 0.04 * self.strength * max(height, width)
        seen = (corners + random.uniform(-slant, slant, (4, 2))) * _PHOTO_SCALE
        seen += 4 - seen.min(0)
        # The markers are found a little off, so the way back is not quite the way there.
        found = seen + random.normal(0, 0.5 * self.strength, (4, 2))
        columns, rows = np.ceil(seen.max(0) + 4).astype(int).tolist()
        photograph = warp(self.print(images, random), corners, seen, (rows, columns))
        return warp(
            self.photograph(photograph, random, _PHOTO_SCALE), found, corners, (height, width)
        )

    def print(self, images: Tensor, random: np.random.Generator) -> Tensor:
        """The printer and the paper: gamut, dot gain, ink's black, paper's white and grain."""
        grey = (images * constant(LUMA, images)[:, None, None]).sum(1, keepdim=True)
        chroma = images - grey
        length = chroma.square().sum(1, keepdim=True) * (self.strength / _CHROMA_LIMIT) ** 2
        ink = 1 - (grey + chroma * (1 + length).rsqrt())
        gain = _channels(images, random.uniform(0.15, 0.35) + random.normal(0, 0.03, 3))
        ink = ink + self.strength * gain * ink * (1 - ink)
        black = self.strength * random.uniform(0.06, 0.12)
        white = 1 - self.strength * _channels(images, random.uniform(0.02, 0.06, 3))
        fibres = 1 + 0.008 * self.strength * grain(grey, random)
        return ((white + ink * (black - white)) * fibres).clamp(0, 1)

    def photograph(self, images: Tensor, random: np.random.Generator, scale: float = 1) -> Tensor:
        """The room and the camera: uneven light, lens blur, sensor noise, tone curve and JPEG.

        Args:
            scale: pixels of ``images`` to each that the victim will see.
        """
        down, across = (constant(np.linspace(-1, 1, side), images) for side in images.shape[2:])
        tilt = random.uniform(-0.2, 0.2, 2)
        stops = _channels(images, random.uniform(-0.3, 0.3) + random.normal(0, 0.06, 3))
        light = (self.strength * (stops + tilt[0] * down[:, None] + tilt[1] * across)).exp2()
        deviation = self.strength * self.softness * random.uniform(0.6, 1.4) * scale / _PHOTO_SCALE
        signal = to_srgb(blur(to_linear(images) * light, deviation))
        signal = signal + self.strength * self.noise * random.uniform(0.5, 1.5) * grain(
            signal, random
        )
        signal = signal.clamp(0, 1)
        contrast = self.strength * random.uniform(0.1, 0.5)
        toned = signal + contrast * signal * (1 - signal) * (2 * signal - 1)
        return jpeg(toned, 100 - self.strength * random.uniform(5, 15))


def _channels(like: Tensor, values: np.ndarray) -> Tensor:
    return constant(values, like)[:, None, None]
