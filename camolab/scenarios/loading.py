"""Turning ``--scene`` into a scene."""

from pathlib import Path

from camolab.errors import InputError
from camolab.files import PathLike
from camolab.images import IMAGE_SUFFIXES, find_images
from camolab.scenarios.carla.frames import FrameScene, find_frames
from camolab.scenarios.panorama import HDR_SUFFIX, Panorama, is_panorama
from camolab.scenarios.photograph import Photograph
from camolab.scenarios.scene import Mixture, Scene
from camolab.scenarios.street import Street

_HOLD_OUT_EVERY = 4


def is_built_in(source: PathLike) -> bool:
    return str(source).partition(":")[0] == "street"


def load_scene(source: PathLike = "street") -> Scene | FrameScene:
    """``street``, ``street:TIME``, a picture, or a folder of pictures or of CARLA's frames.

    Of four or more pictures, every fourth is kept for the test views alone.
    """
    if is_built_in(source):
        return Street(str(source).partition(":")[2] or None)
    if not Path(source).exists():
        raise InputError(
            f"The scene {source} does not exist; give street, a picture or a folder of pictures."
        )
    if frames := find_frames(Path(source)):
        return frames
    scenes = [_open(path) for path in find_images([source], IMAGE_SUFFIXES | {HDR_SUFFIX}).values()]
    if len(scenes) < _HOLD_OUT_EVERY:
        return Mixture(scenes, scenes)
    test = scenes[_HOLD_OUT_EVERY - 1 :: _HOLD_OUT_EVERY]
    del scenes[_HOLD_OUT_EVERY - 1 :: _HOLD_OUT_EVERY]
    return Mixture(scenes, test)


def _open(path: Path) -> Scene:
    if path.suffix.lower() == HDR_SUFFIX or is_panorama(path):
        return Panorama(path)
    return Photograph(path)
