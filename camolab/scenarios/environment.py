"""Equirectangular panoramas: their light, and what a ray sees in them."""

from dataclasses import replace

import cv2
import numpy as np
import torch

from camolab.images import to_picture, to_tensor
from camolab.renderer import Camera, Light
from camolab.renderer.colour import to_linear, to_srgb
from camolab.renderer.lighting import panorama_directions
from camolab.renderer.mesh import unit

LIGHT_SHAPE = 64, 128
LUMA = np.array([0.2126, 0.7152, 0.0722], np.float32)
_BRIGHTEST_SKY = 6.0


def encode(linear: np.ndarray) -> np.ndarray:
    """``(H, W, 3)`` linear radiance to uint8 sRGB."""
    return to_picture(to_srgb(torch.from_numpy(linear).float().permute(2, 0, 1)))


def decode(picture: np.ndarray) -> np.ndarray:
    """``(H, W, 3)`` uint8 sRGB to linear radiance."""
    return to_linear(to_tensor(picture)).permute(1, 2, 0).contiguous().numpy()


def shrink(panorama: np.ndarray) -> np.ndarray:
    return cv2.resize(panorama, LIGHT_SHAPE[::-1], interpolation=cv2.INTER_AREA)


def find_light(radiance: np.ndarray) -> Light:
    """Split an exposed panorama into a sun (all that is far above white) and the rest."""
    small = shrink(radiance)
    environment = small * (_BRIGHTEST_SKY / np.maximum(small @ LUMA, _BRIGHTEST_SKY))[..., None]
    directions, solid_angle = panorama_directions(*LIGHT_SHAPE)
    excess = (small - environment) * solid_angle[..., None] / np.pi
    toward = np.einsum("hw,hwd->d", excess @ LUMA, directions) + np.array([0, 0, 1e-9])
    sun = unit(toward)
    colour = np.einsum("hw,hwc->c", (directions @ sun).clip(0), excess)
    return Light(sun, colour, environment.astype(np.float32))


def turn(light: Light, camera: Camera, columns: int) -> tuple[Light, Camera]:
    """Turn a scene about the vehicle by whole columns of the light's panorama.

    Returns the light as the vehicle now meets it, and the camera in the scene's own frame.
    """
    angle = 2 * np.pi * columns / light.environment.shape[1]
    cosine, sine = np.cos(angle), np.sin(angle)
    to_scene = np.array([[cosine, -sine, 0], [sine, cosine, 0], [0, 0, 1]])
    return (
        Light(
            light.sun_direction @ to_scene, light.sun_colour, np.roll(light.environment, columns, 1)
        ),
        replace(camera, position=to_scene @ camera.position, rotation=camera.rotation @ to_scene.T),
    )


def look_up(panorama: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """The ``(h, w, 3)`` colours of a panorama along ``(3, h, w)`` float32 directions."""
    height, width = panorama.shape[:2]
    x, y, z = directions
    columns = np.arctan2(y, x) * np.float32(-width / 2 / np.pi) + np.float32(width / 2 - 0.5)
    rows = np.arctan2(np.sqrt(x * x + y * y), z) * np.float32(height / np.pi) - np.float32(0.5)
    return cv2.remap(
        panorama, columns, rows.clip(0, height - 1), cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP
    )
