"""The built-in scene: a procedural street at several times of day."""

from dataclasses import replace
from functools import cache, lru_cache

import cv2
import numpy as np

from camolab.errors import check_choice
from camolab.renderer import Camera, Light
from camolab.renderer.raster import visible_faces
from camolab.scenarios.environment import LIGHT_SHAPE, encode, look_up, turn
from camolab.scenarios.scene import Split, Stage
from camolab.scenarios.sky import TIMES, TimeOfDay, build_sky, noise
from camolab.scenarios.street_model import StreetModel, build_street

_STREETS_PER_SPLIT = 4
_SKIES_PER_TIME = 4
_GRAIN_SIZE = 512
_GRAIN_METRES = 14


class Street:
    """The training and test splits have different streets and skies.

    Args:
        time: ``morning``, ``noon``, ``overcast``, ``sunset`` or ``dusk``; None for all.
    """

    def __init__(self, time: str | None = None) -> None:
        if time is not None:
            check_choice("The street's time of day", time, TIMES)
        self.times = list(TIMES) if time is None else [time]

    def stage(self, camera: Camera, random: np.random.Generator, split: Split) -> Stage:
        name = self.times[random.integers(len(self.times))]
        sky, light = _sky(name, split, int(random.integers(_SKIES_PER_TIME)))
        model = _street(split, int(random.integers(_STREETS_PER_SPLIT)))
        heading = int(random.integers(-3, 4) + random.integers(2) * LIGHT_SHAPE[1] // 2)
        vehicle_light, camera = turn(light, camera, heading)
        shift = np.array([random.uniform(-30, 30), random.uniform(-0.4, 0.4), 0])
        camera = replace(camera, position=camera.position + shift)
        return Stage(vehicle_light, _draw(model, camera, sky, light, TIMES[name]), name)


@cache
def _street(split: Split, index: int) -> StreetModel:
    return build_street(np.random.default_rng([split, index]))


@lru_cache(64)
def _sky(name: str, split: Split, index: int) -> tuple[np.ndarray, Light]:
    return build_sky(TIMES[name], np.random.default_rng([list(TIMES).index(name), split, index]))


@cache
def _grain() -> np.ndarray:
    """A tile that multiplies the ground; 128 leaves it as it is."""
    random, shape = np.random.default_rng(0), (_GRAIN_SIZE, _GRAIN_SIZE)
    levels = 128 + 4 * noise(random, shape, (8, 2)) + 2.5 * noise(random, shape, (64, 64))
    return levels.astype(np.uint8)


def _face_colours(model: StreetModel, eye: np.ndarray, light: Light, time: TimeOfDay) -> np.ndarray:
    """``(F, 3)`` uint8."""
    to_eye = eye - model.vertices[model.faces[:, 0]]
    normals = model.normals * np.sign((model.normals * to_eye).sum(1, keepdims=True))
    sunlight = (normals @ light.sun_direction).clip(0)[:, None] * light.sun_colour
    colours = model.colours * (
        np.hstack([normals, -normals]).clip(0) ** 2 @ light.ambient + sunlight
    )
    colours[model.windows < time.lit_windows] = 0.75, 0.5, 0.2
    haze = (np.abs(to_eye[:, :1]) / 700) * (model.setbacks != 0)[:, None]
    return encode((colours + haze * (time.horizon - colours))[None])[0]


def _draw(
    model: StreetModel, camera: Camera, sky: np.ndarray, light: Light, time: TimeOfDay
) -> np.ndarray:
    # The vehicle is drawn over the backdrop, so whatever could stand in front of it is left out.
    sides = np.sign(model.setbacks)
    kept = (sides == 0) | (sides * (model.setbacks - camera.position[1]) > 0.5)
    seen = visible_faces(model.vertices, model.faces[kept], camera)
    # Four bytes for each face: its colour, and whether it is ground. The last row is the sky.
    table = np.zeros((kept.sum() + 1, 4), np.uint8)
    table[:-1, :3] = _face_colours(model, camera.position, light, time)[kept]
    table[:-1, 3] = np.where(sides[kept] == 0, 255, 0)
    size = camera.width, camera.height
    samples = table.view(np.uint32).take(seen, mode="wrap").view(np.uint8).reshape(*seen.shape, 4)
    picture = cv2.resize(samples, size, interpolation=cv2.INTER_AREA)

    to_image = camera.matrix[:, [0, 1, 3]] * (*[_GRAIN_METRES / _GRAIN_SIZE] * 2, 1)
    grain = cv2.warpPerspective(_grain(), to_image, size, borderMode=cv2.BORDER_WRAP)
    grain[picture[..., 3] < 128] = 128
    street = cv2.multiply(
        cv2.cvtColor(picture, cv2.COLOR_RGBA2RGB), cv2.merge([grain] * 3), scale=1 / 128
    )
    open_sky = cv2.resize(
        (seen < 0).view(np.uint8) * np.uint8(255), size, interpolation=cv2.INTER_AREA
    )
    heavens = cv2.resize(look_up(sky, camera.rays(stride=4)), size)
    return cv2.add(street, cv2.multiply(heavens, cv2.merge([open_sky] * 3), scale=1 / 255))
