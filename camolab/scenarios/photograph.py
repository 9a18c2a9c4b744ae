"""A user's photograph as a flat backdrop."""

from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from camolab.images import read_image
from camolab.renderer import Camera, Light
from camolab.renderer.camera import direction
from camolab.scenarios.environment import LUMA, decode, shrink
from camolab.scenarios.scene import Split, Stage


class Photograph:
    """A random crop stands behind the vehicle, and lends its colours to the light.

    A photograph says nothing of its camera, so its perspective does not follow the view.
    """

    def __init__(self, path: Path) -> None:
        self.path = path

    def stage(self, camera: Camera, random: np.random.Generator, split: Split) -> Stage:
        picture = _decoded(self)
        height, width = picture.shape[:2]
        scale = min(height / camera.height, width / camera.width) * random.uniform(0.7, 1)
        rows, columns = max(int(camera.height * scale), 1), max(int(camera.width * scale), 1)
        top, left = random.integers(height - rows + 1), random.integers(width - columns + 1)
        backdrop = cv2.resize(
            picture[top : top + rows, left : left + columns],
            (camera.width, camera.height),
            interpolation=cv2.INTER_AREA if scale > 1 else cv2.INTER_CUBIC,
        )
        surroundings = decode(shrink(np.hstack([backdrop, backdrop[:, ::-1]])))
        level = float(np.clip(4 * (surroundings @ LUMA).mean(), 0.3, 1))
        environment = 0.5 * surroundings
        environment[: len(environment) // 2] += 0.45 * level
        sun = direction(azimuth=random.uniform(0, 360), elevation=random.uniform(25, 70))
        light = Light(sun, np.full(3, level * random.uniform(0.1, 0.7)), environment)
        return Stage(light, backdrop, self.path.name)


@lru_cache(8)
def _decoded(photograph: Photograph) -> np.ndarray:
    return read_image(photograph.path)
