"""Sun and sky light, in linear colour."""

import math
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

_COAT_REFLECTANCE = 0.04
_HIGHLIGHT_SHARPNESS = 300


@dataclass(frozen=True, eq=False)
class Light:
    """The light around a vehicle, scaled so that 1 is the sensor's white.

    Attributes:
        sun_direction: ``(3,)`` unit vector toward the sun.
        sun_colour: ``(3,)`` brightness of a white matt surface that faces the sun alone.
        environment: ``(H, W, 3)`` float32 panorama of everything but the sun, laid out as
            :func:`panorama_directions` says.
    """

    sun_direction: np.ndarray
    sun_colour: np.ndarray
    environment: np.ndarray

    @cached_property
    def ambient(self) -> np.ndarray:
        """``(6, 3)`` brightness of white surfaces facing +x, +y, +z, -x, -y, -z, without sun."""
        return _cosine_lobes(*self.environment.shape[:2]) @ self.environment.reshape(-1, 3)

    @property
    def on_ground(self) -> tuple[np.ndarray, np.ndarray]:
        """The sky's and the sun's ``(3,)`` shares of the light on level ground."""
        return self.ambient[2], self.sun_colour * max(self.sun_direction[2], 0)

    def reflect(
        self, normals: Tensor, to_eye: Tensor, sunlit: Tensor, openness: Tensor, gloss: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Matt paint under a clear coat: the colour seen is gain × reflectance + offset.

        Args:
            normals, to_eye: ``(3, N)`` unit vectors, on the same side of the surface.
            sunlit, openness: ``(N,)`` shares of the sun and of the sky that reach each point.
            gloss: ``(N,)`` strength of the coat.

        Returns:
            Gain and offset, each ``(3, N)``, differentiable in the vectors.
        """
        sun, sun_colour = (
            normals.new_tensor(self.sun_direction),
            normals.new_tensor(self.sun_colour),
        )
        sun_cosine = sun @ normals
        direct = sun_cosine.clamp_min(0) * sunlit
        lobes = torch.cat([normals, -normals]).clamp_min(0).square()
        matt = normals.new_tensor(self.ambient.T) @ lobes * openness + sun_colour[:, None] * direct

        eye_cosine = (normals * to_eye).sum(0)
        grazing = (1 - eye_cosine).clamp(0, 1)
        coat = gloss * (_COAT_REFLECTANCE + 0.6 * grazing.square().square() * grazing)
        mirrored = self._look_up(2 * eye_cosine * normals - to_eye)
        half_cosine = (sun_cosine + eye_cosine) * (2.0001 + 2 * (sun @ to_eye)).rsqrt()
        lobe = (_HIGHLIGHT_SHARPNESS * (half_cosine - 1)).clamp_min(-30).exp()
        highlight = lobe * direct * gloss * (_COAT_REFLECTANCE * _HIGHLIGHT_SHARPNESS / 8)
        return matt * (1 - coat), mirrored * (coat * openness) + sun_colour[:, None] * highlight

    def _look_up(self, directions: Tensor) -> Tensor:
        x, y, z = directions
        grid = torch.stack([torch.atan2(y, x) / -math.pi, z.clamp(-0.999, 0.999).asin() / -1.5708])
        panorama = directions.new_tensor(self.environment).permute(2, 0, 1)
        return F.grid_sample(
            panorama[None], grid.T[None, None], padding_mode="border", align_corners=False
        ).view(3, -1)


@cache
def panorama_directions(height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's ``(H, W, 3)`` direction and ``(H, W)`` solid angle.

    The top row looks up, the middle column along +x, and columns run clockwise seen from above.
    """
    elevation, azimuth = np.meshgrid(
        np.pi * (0.5 - (np.arange(height) + 0.5) / height),
        2 * np.pi * (0.5 - (np.arange(width) + 0.5) / width),
        indexing="ij",
    )
    ring = np.cos(elevation)
    directions = np.stack([ring * np.cos(azimuth), ring * np.sin(azimuth), np.sin(elevation)], -1)
    return directions.astype(np.float32), (ring * 2 * np.pi**2 / ring.size).astype(np.float32)


@cache
def _cosine_lobes(height: int, width: int) -> np.ndarray:
    directions, solid_angle = panorama_directions(height, width)
    axes = directions.reshape(-1, 3).T
    return np.concatenate([axes, -axes]).clip(0) * solid_angle.ravel() / np.float32(np.pi)
