"""Stored frames: the data sets of DAS and FCA, and camolab's own captures."""

import hashlib
import json
import re
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from camolab.arrays import open_arrays
from camolab.errors import InputError
from camolab.files import atomic_writer, check_format
from camolab.images import read_image
from camolab.renderer import Camera, Mesh
from camolab.scenarios.carla.coordinates import to_camera
from camolab.scenarios.scene import Split

FORMAT = 1
DARK, LIGHT = 20, 225
_HOLD_OUT_EVERY = 3
# DAS scales its mesh to a length of 2, and its camera offsets by 0.41, from 0.2 m up.
_DAS_SCALE, _DAS_LIFT, _DAS_FOV = 0.41, 0.2, 90.0


@dataclass(frozen=True, eq=False)
class Pixels:
    """Attributes:
    pictures: ``(H, W, 3)`` uint8 RGB by name: ``light`` and perhaps ``dark``, for the vehicle's
        paint; or ``clean``, ``random`` and ``result``, if the engine drew those.
    mask: ``(H, W)`` share of each pixel that shows the vehicle.
    depth: ``(H, W)`` metres along the camera's axis, if they are known.
    """

    pictures: dict[str, np.ndarray]
    mask: np.ndarray
    depth: np.ndarray | None = None

    def square(self, size: int) -> "Pixels":
        """The central square at another size."""

        def fit(array: np.ndarray, how: int = cv2.INTER_AREA) -> np.ndarray:
            side = min(array.shape[:2])
            top, left = ((length - side) // 2 for length in array.shape[:2])
            return cv2.resize(
                array[top : top + side, left : left + side], (size, size), interpolation=how
            )

        depth = None if self.depth is None else fit(self.depth, cv2.INTER_NEAREST_EXACT)
        return Pixels({k: fit(v) for k, v in self.pictures.items()}, fit(self.mask), depth)


@dataclass(frozen=True)
class Frame:
    """One file. Nothing is read until it is asked for."""

    path: Path
    masks: Path | None = None

    @property
    def name(self) -> str:
        return self.path.stem

    def key(self) -> str:
        """The same wherever the file is kept."""
        with self._open() as arrays:
            names = ["about"] if "about" in arrays else ["cam_trans", "veh_trans"]
            return hashlib.sha256(b"".join(arrays[n].tobytes() for n in names)).hexdigest()[:16]

    def about(self) -> dict[str, Any]:
        """What a capture recorded; empty for DAS's frames."""
        with self._open() as arrays:
            if "about" not in arrays:
                return {}
            about = json.loads(str(arrays["about"]))
            check_format(self.path, about["format"], FORMAT)
            return about

    def camera(self, mesh: Mesh, size: int) -> Camera:
        """For the frame's central square, at ``size`` pixels."""
        about = self.about()
        with self._open() as arrays:
            if about:
                poses = np.array([about["camera"], about["vehicle"]], float)
                return to_camera(poses[0], poses[1], about["fov"], size, size)
            pose, vehicle = (
                arrays[k].astype(float).reshape(2, 3) for k in ("cam_trans", "veh_trans")
            )
            if not np.isfinite([pose, vehicle]).all():
                raise ValueError("its poses are not finite")
        length, _, height = mesh.bounds[1] - mesh.bounds[0]
        offset = (pose[0] - (0, 0, _DAS_LIFT)) * _DAS_SCALE * length / 2 + (0, 0, height / 2)
        level = np.array([[0, 0, 0], [0, vehicle[1, 1], 0]])
        return to_camera(np.stack([offset, pose[1] * (1, 1, 0)]), level, _DAS_FOV, size, size)

    def pixels(self) -> Pixels:
        with self._open() as arrays:
            if "about" in arrays:
                pictures = {
                    k.removeprefix("rgb_"): arrays[k] for k in arrays if k.startswith("rgb_")
                }
                return Pixels(pictures, arrays["mask"].astype(np.float32), arrays["depth"])
            picture = arrays["img"]
            if picture.dtype != np.uint8 or picture.shape != (len(picture), len(picture), 3):
                raise ValueError(
                    f"its img is {picture.dtype} {picture.shape}, not square 8-bit BGR"
                )
        mask = self.masks and self.masks / f"{self.name}.png"
        if not mask or not mask.exists():
            raise InputError(
                f"{self.path} has no mask; put {self.name}.png in a masks folder beside it."
            )
        shares = read_image(mask).max(2).astype(np.float32)
        return Pixels({"light": picture[..., ::-1].copy()}, shares / max(shares.max(), 1))

    def _open(self) -> AbstractContextManager[Any]:
        return open_arrays(self.path, "a CARLA frame")


def write_frame(path: Path, pixels: Pixels, about: dict[str, Any]) -> None:
    arrays: dict[str, Any] = {f"rgb_{name}": picture for name, picture in pixels.pictures.items()}
    arrays |= {"mask": pixels.mask > 0.5, "depth": pixels.depth}
    with atomic_writer(path) as file:
        np.savez_compressed(file, about=json.dumps({"format": FORMAT} | about), **arrays)


@dataclass(frozen=True)
class FrameScene:
    """Attributes:
    is_split: the folder itself says which frames are for testing.
    """

    train: Sequence[Frame]
    test: Sequence[Frame]
    is_split: bool

    def frames(self, split: Split) -> Sequence[Frame]:
        return self.test if split is Split.TEST else self.train

    def for_judging(self, trained_on: Collection[str]) -> "FrameScene":
        """For a finished paint. Of a set that it never met, every frame may test it."""
        frames = self.test if self.is_split else sorted([*self.train, *self.test], key=_order)
        met = {frame for frame in frames if trained_on and frame.key() in trained_on}
        if met:
            frames = [frame for frame in self.test if frame not in met]
        return replace(self, test=frames)


def find_frames(folder: Path) -> FrameScene | None:
    """None if there are none. Without train and test folders, every third frame is for testing."""
    roots = [folder, *(folder / name for name in ("phy_attack", "carla_dataset"))]
    found: dict[str, list[Frame]] = {"train": [], "test": [], "frames": [], ".": []}
    for root in filter(Path.is_dir, roots):
        masks = next(
            (p / "masks" for p in (root, folder, folder.parent) if (p / "masks").is_dir()), None
        )
        for name, frames in found.items():
            paths = (path for path in (root / name).glob("*.npz") if path.name[0] != ".")
            frames += sorted((Frame(path, masks) for path in paths), key=_order)
    if found["train"] and found["test"]:
        return FrameScene(found["train"], found["test"], True)
    frames = [frame for part in found.values() for frame in part]
    if not frames:
        return None
    # A fixed shuffle, since every third frame of a grid would share one distance.
    held = set(np.random.default_rng(0).permutation(len(frames))[::_HOLD_OUT_EVERY].tolist())
    train = [frame for index, frame in enumerate(frames) if index not in held]
    return FrameScene(train, [frames[index] for index in sorted(held)], False)


def _order(frame: Frame) -> list[Any]:
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", frame.name)]
