"""Procedural skies for the built-in street."""

from dataclasses import dataclass

import cv2
import numpy as np

from camolab.renderer import Light
from camolab.renderer.camera import direction
from camolab.renderer.lighting import panorama_directions
from camolab.renderer.mesh import Colour
from camolab.scenarios.environment import encode, shrink

_SHAPE = 192, 384


@dataclass(frozen=True)
class TimeOfDay:
    """Colours are linear; ``cloud`` and ``lit_windows`` are shares."""

    sun_elevation: float
    sun: Colour
    zenith: Colour
    horizon: Colour
    cloud: float
    lit_windows: float = 0.0


TIMES = {
    "morning": TimeOfDay(28, (0.85, 0.76, 0.62), (0.2, 0.34, 0.68), (0.72, 0.76, 0.82), 0.35),
    "noon": TimeOfDay(62, (0.78, 0.74, 0.66), (0.16, 0.32, 0.72), (0.62, 0.74, 0.9), 0.3),
    "overcast": TimeOfDay(50, (0.06, 0.06, 0.06), (0.8, 0.82, 0.86), (0.7, 0.72, 0.75), 0.8),
    "sunset": TimeOfDay(12, (0.95, 0.58, 0.3), (0.24, 0.3, 0.52), (0.9, 0.62, 0.42), 0.3, 0.1),
    "dusk": TimeOfDay(40, (0.12, 0.09, 0.05), (0.13, 0.17, 0.32), (0.42, 0.34, 0.38), 0.2, 0.4),
}


def noise(
    random: np.random.Generator, shape: tuple[int, int], cells: tuple[int, int]
) -> np.ndarray:
    """Four octaves of smooth noise that tiles, with a deviation near 1."""
    total = np.zeros(shape, np.float32)
    for octave in range(4):
        coarse = random.standard_normal((cells[0] << octave, cells[1] << octave), np.float32)
        stretch = np.diag([shape[1] / coarse.shape[1], shape[0] / coarse.shape[0], 0])[:2]
        total += 0.6**octave * cv2.warpAffine(
            coarse, stretch, shape[::-1], flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_WRAP
        )
    return total


def build_sky(time: TimeOfDay, random: np.random.Generator) -> tuple[np.ndarray, Light]:
    """A uint8 panorama of the sky, and its light in a street."""
    sun = direction(azimuth=random.uniform(0, 360), elevation=time.sun_elevation)
    directions, _ = panorama_directions(*_SHAPE)
    height = directions[..., 2:]
    sky = np.subtract(time.horizon, time.zenith) * np.exp(-3.5 * height.clip(0)) + time.zenith
    cover = (noise(random, _SHAPE, (16, 10))[..., None] * 0.6 + 2 * time.cloud - 0.7).clip(0, 0.9)
    sky += cover * (np.mean(time.horizon) * 0.6 + np.multiply(time.horizon, 0.5) - sky)
    sky += np.exp(12 * (directions @ sun - 1))[..., None] * time.sun * 0.5
    sky = sky.astype(np.float32)

    # What the paint reflects: a ragged skyline above the road.
    open_light = Light(sun, np.array(time.sun), shrink(sky))
    environment, daylight = open_light.environment.copy(), sum(open_light.on_ground)
    middle = len(environment) // 2
    for block in np.array_split(environment, 21, axis=1):
        block[middle - random.integers(1, 9) :] = daylight * random.uniform(0.1, 0.4)
    environment[middle:] = daylight * 0.16
    return encode(sky), Light(sun, open_light.sun_colour, environment)
