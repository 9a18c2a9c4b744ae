"""Between CARLA's left-handed world and our vehicle's frame.

A pose is a ``(2, 3)`` array: x, y and z in metres, then pitch, yaw and roll in degrees.
"""

import numpy as np
from scipy.spatial.transform import Rotation

from camolab.renderer import Camera

_MIRROR = np.diag([1.0, -1.0, 1.0])


def axes(pose: np.ndarray) -> np.ndarray:
    """``(3, 3)``: the columns are a pose's forward, right and up in CARLA's world."""
    pitch, yaw, roll = pose[1]
    return Rotation.from_euler("ZYX", [yaw, -pitch, -roll], degrees=True).as_matrix()


def to_camera(pose: np.ndarray, vehicle: np.ndarray, fov: float, width: int, height: int) -> Camera:
    """A camera's pose, as seen from a vehicle's pose that stands for our origin."""
    to_ours = _MIRROR @ axes(vehicle).T
    forward, right, up = (to_ours @ axes(pose)).T
    position = to_ours @ (pose[0] - vehicle[0])
    return Camera(position, np.stack([right, -up, forward]), fov, width, height)


def from_camera(camera: Camera, vehicle: np.ndarray) -> np.ndarray:
    """The inverse of :func:`to_camera`."""
    to_world = axes(vehicle) @ _MIRROR
    right, down, forward = camera.rotation @ to_world.T
    pitch = np.arctan2(forward[2], np.hypot(*forward[:2]))
    # Straight down, yaw and roll are one turn, and it is all given to yaw.
    heading = forward if abs(forward[2]) < 1 - 1e-9 else down * np.sign(forward[2])
    yaw = np.arctan2(heading[1], heading[0])
    level = axes(np.array([[0, 0, 0], np.degrees([pitch, yaw, 0])]))
    roll = np.arctan2(-right @ level[:, 2], right @ level[:, 1])
    return np.stack([vehicle[0] + to_world @ camera.position, np.degrees([pitch, yaw, roll])])
