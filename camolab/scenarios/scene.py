"""What surrounds the vehicle."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Protocol

import numpy as np

from camolab.renderer import Camera, Light


class Split(IntEnum):
    """Optimisation sees TRAIN views only; every reported figure comes from TEST views."""

    TRAIN = 0
    TEST = 1


@dataclass(frozen=True, eq=False)
class Stage:
    """Attributes:
    backdrop: ``(H, W, 3)`` uint8 sRGB, the camera's picture without the vehicle.
    name: the time of day or the file, for reports.
    """

    light: Light
    backdrop: np.ndarray
    name: str


class Scene(Protocol):
    def stage(self, camera: Camera, random: np.random.Generator, split: Split) -> Stage:
        """The light and backdrop for one view, drawing every choice from ``random``."""


@dataclass(frozen=True)
class Mixture:
    """Each view takes one of several scenes; the two splits may have different ones."""

    train: Sequence[Scene]
    test: Sequence[Scene]

    def stage(self, camera: Camera, random: np.random.Generator, split: Split) -> Stage:
        scenes = self.test if split is Split.TEST else self.train
        return scenes[int(random.integers(len(scenes)))].stage(camera, random, split)
