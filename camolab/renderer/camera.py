"""Pinhole cameras.

The world is the vehicle's frame: x forward, y left, z up, in metres, with the ground at z = 0.
A camera looks along its own +z, with x to the right and y down. The centre of the top left
pixel is (0.5, 0.5).
"""

import math
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Camera:
    """Attributes:
    position: ``(3,)`` in the world.
    rotation: ``(3, 3)``; its rows are the camera's right, down and forward directions.
    fov: horizontal field of view in degrees.
    """

    position: np.ndarray
    rotation: np.ndarray
    fov: float
    width: int
    height: int

    @classmethod
    def orbit(
        cls,
        *,
        distance: float,
        pitch: float,
        yaw: float,
        target: tuple[float, float, float] = (0.0, 0.0, 0.0),
        fov: float = 60.0,
        width: int = 480,
        height: int | None = None,
    ) -> "Camera":
        """A level camera aimed at ``target``.

        Yaw 0 faces the vehicle's front and 90 its left side; pitch 90 looks straight down.
        """
        forward = -direction(azimuth=yaw, elevation=pitch)
        right = direction(azimuth=yaw + 90, elevation=0)
        rotation = np.stack([right, np.cross(forward, right), forward])
        return cls(np.array(target) - distance * forward, rotation, fov, width, height or width)

    @property
    def matrix(self) -> np.ndarray:
        """``(3, 4)``: a world point to (column × depth, row × depth, depth)."""
        focal = self.width / 2 / math.tan(math.radians(self.fov) / 2)
        intrinsics = np.array([[focal, 0, self.width / 2], [0, focal, self.height / 2], [0, 0, 1]])
        return intrinsics @ np.column_stack([self.rotation, -self.rotation @ self.position])

    def project(self, points: np.ndarray) -> np.ndarray:
        """``(N, 3)`` world points in front of the camera to ``(N, 2)`` (column, row)."""
        matrix = self.matrix
        image = points @ matrix[:, :3].T + matrix[:, 3]
        return image[:, :2] / image[:, 2:]

    def rays(self, stride: int = 1) -> np.ndarray:
        """``(3, H / stride, W / stride)`` float32 unit directions through the pixel centres."""
        inverse = np.linalg.inv(self.matrix[:, :3]).astype(np.float32)[:, :, None, None]
        columns, rows = (
            (np.arange(size // stride, dtype=np.float32) + 0.5) * (size / (size // stride))
            for size in (self.width, self.height)
        )
        rays = inverse[:, 0] * columns + (inverse[:, 1] * rows[:, None] + inverse[:, 2])
        return rays / np.sqrt(np.einsum("chw,chw->hw", rays, rays))


def direction(*, azimuth: float, elevation: float) -> np.ndarray:
    """The unit vector ``azimuth`` degrees from +x toward +y, ``elevation`` degrees up."""
    across, up = math.radians(azimuth), math.radians(elevation)
    return np.array(
        [math.cos(up) * math.cos(across), math.cos(up) * math.sin(across), math.sin(up)]
    )
