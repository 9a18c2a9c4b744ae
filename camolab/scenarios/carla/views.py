"""Views whose cameras and backdrops are stored frames."""

import copy
import math
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from camolab.errors import InputError
from camolab.images import save_image
from camolab.renderer import Camera, Vehicle, View
from camolab.renderer.compositing import occlude
from camolab.renderer.deformation import capture_deformed
from camolab.renderer.view import capture_with_points
from camolab.scenarios.carla import lighting
from camolab.scenarios.carla.frames import FrameScene, Pixels
from camolab.scenarios.scene import Scene, Split
from camolab.scenarios.street import Street
from camolab.scenarios.views import Shot, ViewSet

LEAST_OVERLAP = 0.92
_CHECKED = 12
_CLEARANCE = 0.25


class FrameViews(ViewSet):
    """At most ``count`` of a split's frames, with our render composited through their masks.

    Args:
        stage: the scene of :meth:`on_stage`; by default the street.
        options: those of :class:`ViewSet`. The frames decide the viewpoints.
    """

    rendering = "composited"
    _is_staged = False

    def __init__(
        self,
        vehicle: Vehicle,
        scene: FrameScene,
        *,
        count: int,
        stage: Scene | None = None,
        **options: Any,
    ) -> None:
        super().__init__(vehicle, stage or Street(), count=count, **options)
        frames = scene.frames(self.split)
        if not frames:
            purpose = "test on that training never saw" if self.split is Split.TEST else "train on"
            raise InputError(f"--scene has no frame to {purpose}; give it more frames.")
        chosen = np.random.default_rng(self.seed).permutation(len(frames))[:count]
        self.frames = [frames[index] for index in sorted(chosen)]
        self._camera = cache(lambda index: self.frames[index].camera(vehicle.mesh, self.size))

    def __len__(self) -> int:
        return len(self.frames)

    def name(self, index: int) -> str:
        return self.frames[index].name

    def pose(self, index: int) -> tuple[float, float, float]:
        x, y, z = (self._camera(index).position - self.vehicle.centre).tolist()
        pitch, yaw = math.atan2(z, math.hypot(x, y)), math.atan2(y, x)
        return math.hypot(x, y, z), math.degrees(pitch), math.degrees(yaw) % 360

    def _capture(self, index: int, displacement: torch.Tensor | None) -> Shot:
        if self._is_staged:
            return super()._capture(index, displacement)
        pixels = self.frames[index].pixels().square(self.size)
        if "light" not in pixels.pictures:
            raise InputError(f"{self.frames[index].path} is already painted; capture a new scene.")
        view, _ = composite(self.vehicle, self._camera(index), pixels, displacement)
        return Shot(view, *self.pose(index), self.name(index))

    def on_stage(self) -> "FrameViews":
        """The same cameras, with our own scene and light in place of the frames'."""
        staged = copy.copy(self)
        staged._is_staged, staged._cache, staged._coming = True, {}, {}
        return staged

    def overlaps(self, overlay: Path, *, count: int = _CHECKED) -> dict[str, float]:
        """IoU of our silhouette with some frames' masks. A poor one is drawn in ``overlay``."""
        found, worst = {}, None
        for index in range(0, len(self), math.ceil(len(self) / count)):
            pixels = self.frames[index].pixels()
            pixels = pixels.square(min(pixels.mask.shape))
            camera = self.frames[index].camera(self.vehicle.mesh, len(pixels.mask))
            _, ours = composite(self.vehicle, camera, pixels)
            found[self.name(index)] = value = overlap(ours, pixels.mask)
            if value < LEAST_OVERLAP and value == min(found.values()):
                worst = draw_overlay(next(iter(pixels.pictures.values())), ours, pixels.mask)
        if worst is not None:
            save_image(overlay, worst)
        return found

    def check(self, folder: Path) -> None:
        overlay = folder / "alignment.png"
        name, value = min(self.overlaps(overlay).items(), key=lambda item: item[1])
        if value < LEAST_OVERLAP:
            raise InputError(
                f"The vehicle does not line up with the mask of {name} (IoU {value:.2f}); see "
                f"{overlay}, where red is ours alone and blue the mask's. Give the --vehicle that "
                "the frames show, and check --units and --forward."
            )

    def _aim(self, index: int, miss: np.ndarray) -> Camera:
        return self._camera(index)


def composite(
    vehicle: Vehicle,
    camera: Camera,
    pixels: Pixels,
    displacement: torch.Tensor | None = None,
) -> tuple[View, np.ndarray]:
    """The view, and our ``(H, W)`` silhouette less what the frame's depth shows in front of it."""
    picture, mask = pixels.pictures["light"], pixels.mask
    backdrop = lighting.erase(picture, mask)
    light = lighting.estimate_light(backdrop)
    view, fragments, points = capture_with_points(
        vehicle, camera, light, backdrop, ground_shadow=False
    )
    silhouette, covered = view.mask.numpy(), np.zeros(mask.shape, bool)
    if pixels.depth is not None:
        depths = np.zeros(mask.size, np.float32)
        depths[fragments.pixels] = camera.rotation[2] @ (points.numpy() - camera.position[:, None])
        covered = (mask < 0.5) & (pixels.depth < depths.reshape(mask.shape) - _CLEARANCE)
    if displacement is not None:
        view = capture_deformed(vehicle, displacement, camera, light, backdrop, ground_shadow=False)
    if "dark" in pixels.pictures and displacement is None:
        view = lighting.measured_light(view, pixels.pictures["dark"], picture, mask)
    else:
        view = lighting.match_shading(view, picture, mask)
    hidden = torch.from_numpy(covered | ((silhouette > 0) & ~lighting.widen(mask)))
    planes = lighting.as_planes(picture)
    if displacement is None:
        # The frame's own glass, lights and wheels are truer than ours.
        materials = vehicle.mesh.material_ids
        is_body = np.isin(materials[fragments.faces], materials[vehicle.painted])
        trim = (silhouette == 1) & ~lighting.shows_paint(picture, view.paint_mask.numpy() > 0)
        trim.flat[fragments.pixels[is_body]] = False
        view = replace(occlude(view, torch.from_numpy(trim), planes), box=view.box)
    return occlude(view, hidden, planes), silhouette * ~covered


def overlap(ours: np.ndarray, mask: np.ndarray) -> float:
    first, second = ours >= 0.5, mask >= 0.5
    return float((first & second).sum() / max((first | second).sum(), 1))


def draw_overlay(picture: np.ndarray, ours: np.ndarray, mask: np.ndarray) -> np.ndarray:
    marked = picture.copy()
    marked[(ours >= 0.5) & (mask < 0.5)] = 255, 40, 40
    marked[(ours < 0.5) & (mask >= 0.5)] = 0, 200, 255
    return marked
