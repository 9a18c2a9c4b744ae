"""The shadows that a vehicle casts on itself and on the ground."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch.nn.functional as F
from scipy.special import expit
from torch import Tensor

from camolab.renderer.camera import Camera
from camolab.renderer.lighting import Light
from camolab.renderer.mesh import Mesh
from camolab.renderer.raster import rasterise_parallel

_SIZE = 160
_MARGIN = 0.8
_LOWEST_SUN = 0.15


@dataclass(frozen=True, eq=False)
class Shadow:
    """The vehicle flattened on to the ground along the sun's rays.

    Attributes:
        heights: ``(S, S)`` height of the first surface that each ray meets, -1 where none.
        to_map: ``(2, 4)`` a world point to its ray's column and row.
        footprint: ``(2,)`` half the vehicle's length and width.
    """

    heights: np.ndarray
    to_map: np.ndarray
    footprint: np.ndarray

    @classmethod
    def cast(cls, mesh: Mesh, light: Light) -> "Shadow":
        slant = light.sun_direction[:2] / max(light.sun_direction[2], _LOWEST_SUN)
        reach = -slant * mesh.bounds[1, 2]
        low = mesh.bounds[0, :2] + np.minimum(reach, 0) - _MARGIN
        high = mesh.bounds[1, :2] + np.maximum(reach, 0) + _MARGIN
        to_map = np.column_stack([np.eye(2), -slant, -low]) * (_SIZE / (high - low))[:, None]
        matrix = np.vstack([to_map, [0, 0, 1, 0]])
        points = mesh.vertices @ matrix[:, :3].T + matrix[:, 3]
        _, heights = rasterise_parallel(points, mesh.faces, _SIZE, _SIZE)
        return cls(np.maximum(heights, -1), to_map, mesh.bounds[1, :2])

    def sunlit(self, positions: Tensor, normals: Tensor) -> Tensor:
        """``(N,)`` share of the sun that reaches ``(3, N)`` surface points."""
        lifted = positions + 0.06 * normals  # Clear of the surface's own entry in the coarse map.
        matrix = positions.new_tensor(self.to_map * 2 / _SIZE)
        grid = matrix[:, :3] @ lifted + (matrix[:, 3:] - 1)
        heights = positions.new_tensor(self.heights)[None, None]
        above = F.grid_sample(heights, grid.T[None, None], align_corners=False).flatten()
        return ((lifted[2] - above) / 0.15 + 1.2).clamp(0, 1)

    def darken(self, backdrop: np.ndarray, camera: Camera, light: Light) -> np.ndarray:
        """A ``(H, W, 3)`` uint8 backdrop with the shadow laid on its ground plane."""
        from_map = np.linalg.inv(np.vstack([self.to_map[:, [0, 1, 3]], [0, 0, 1]]))
        centres = np.arange(_SIZE) + 0.5
        along, across = (
            expit((half - np.abs(from_map[axis, axis] * centres + from_map[axis, 2])) / 0.12)
            for axis, half in enumerate(self.footprint)
        )
        in_sky = 1 - 0.93 * np.outer(across, along).astype(np.float32)
        in_sun = cv2.GaussianBlur((self.heights < 0).astype(np.float32), (0, 0), 1.0)
        sky, sun = light.on_ground
        shares = np.stack([sky, sun], 1) / np.maximum(sky + sun, 1e-6)[:, None]
        lit = cv2.transform(cv2.merge([in_sky, in_sun]), shares)
        factor = cv2.convertScaleAbs(cv2.pow(lit, 1 / 2.2), alpha=255)

        to_image = camera.matrix[:, [0, 1, 3]] @ from_map
        depth = to_image[2, 0] * centres + to_image[2, 1] * centres[:, None] + to_image[2, 2]
        factor[depth < 0.2] = 255  # Ground behind the camera would be mirrored into the sky.
        half_pixel = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])  # OpenCV's centres are whole.
        warped = cv2.warpPerspective(
            factor,
            np.linalg.inv(half_pixel) @ to_image @ half_pixel,
            (camera.width, camera.height),
            borderValue=(255, 255, 255),
        )
        return cv2.multiply(backdrop, warped, scale=1 / 255)
