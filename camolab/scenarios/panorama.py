"""A user's panorama as a place: its lower half is projected on to the ground."""

import re
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from camolab.errors import InputError
from camolab.images import check_pixels, read_image, stored_size
from camolab.renderer import Camera, Light
from camolab.scenarios.environment import (
    LIGHT_SHAPE,
    LUMA,
    decode,
    encode,
    find_light,
    look_up,
    shrink,
    turn,
)
from camolab.scenarios.scene import Split, Stage

HDR_SUFFIX = ".hdr"
_TRIPOD_HEIGHT = 3.0
_DOME_RADIUS = 30.0
_WIDEST = 4096
_KEPT = 32


class Panorama:
    """An equirectangular picture, Radiance HDR or 8-bit, turned at random for each view."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def stage(self, camera: Camera, random: np.random.Generator, split: Split) -> Stage:
        picture, light = _develop(self)
        light, camera = turn(light, camera, int(random.integers(LIGHT_SHAPE[1])))
        rays, eye = camera.rays(), camera.position.astype(np.float32)[:, None, None]
        radius = max(_DOME_RADIUS, 2 * float(np.linalg.norm(eye)))
        along = (rays * eye).sum(0)
        to_dome = np.sqrt(along * along + (radius**2 - float((eye**2).sum()))) - along
        reach = np.minimum(to_dome, eye[2] / np.maximum(-rays[2], 1e-6))
        eye[2] -= _TRIPOD_HEIGHT
        return Stage(light, look_up(picture, eye + rays * reach), self.path.name)


@lru_cache(_KEPT)
def _develop(panorama: Panorama) -> tuple[np.ndarray, Light]:
    path = panorama.path
    if path.suffix.lower() != HDR_SUFFIX:
        picture = _limit_size(read_image(path))
        return picture, find_light(1.5 * decode(picture))  # 8 bits clip the sky's light.
    with path.open("rb") as file:
        sides = re.search(rb"\n-Y (\d+) \+X (\d+)", file.read(65536))
    blue_first = None
    if sides:
        check_pixels(path, *map(int, sides.groups()))
        blue_first = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if blue_first is None or blue_first.shape != (len(blue_first), 2 * len(blue_first), 3):
        raise InputError(f"{path} is not a 2:1 Radiance panorama; export it as one.")
    radiance = np.nan_to_num(_limit_size(blue_first)[..., ::-1]).clip(0)
    radiance *= _exposure(radiance)
    return encode(radiance), find_light(radiance)


def is_panorama(path: Path) -> bool:
    """Twice as wide as high, with edges that meet. A phone's 18:9 photograph fails the second."""
    short, long = sorted(stored_size(path))
    if abs(long - 2 * short) > 1:
        return False
    picture = read_image(path)
    height, width = picture.shape[:2]
    if abs(width - 2 * height) > 1 or width < 16:
        return False
    first, last, apart = picture[:, [0, -1, width // 2]].astype(float).transpose(1, 0, 2)
    return bool(np.abs(first - last).mean() <= 0.4 * np.abs(first - apart).mean() + 1)


def _limit_size(picture: np.ndarray) -> np.ndarray:
    if picture.shape[1] <= _WIDEST:
        return picture
    return cv2.resize(picture, (_WIDEST, _WIDEST // 2), interpolation=cv2.INTER_AREA)


def _exposure(radiance: np.ndarray) -> float:
    """Meter as a camera would, without letting white paint burn out."""
    small = shrink(radiance)
    typical = np.exp(np.log(small[LIGHT_SHAPE[0] // 4 :] @ LUMA + 1e-6).mean())
    light = find_light(small * np.float32(0.16 / typical))
    brightest = float((light.ambient @ LUMA).max() + 0.8 * light.sun_colour @ LUMA)
    return float(0.16 / typical * min(1.0, 1.35 / max(brightest, 1e-6)))
