"""Seeded sets of views of a vehicle in a scene."""

import math
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from camolab.errors import InputError, check_range
from camolab.renderer import Camera, Vehicle, View, capture
from camolab.renderer.deformation import capture_deformed
from camolab.scenarios.scene import Scene, Split, Stage

MAX_IMAGE_SIZE = 4096
_YAW_SLOTS = 360
_WORKERS = 8


@dataclass(frozen=True, kw_only=True)
class Viewpoints:
    """Where cameras stand: metres from the vehicle's centre, and degrees above it."""

    distance: tuple[float, float] = (5.0, 15.0)
    pitch: tuple[float, float] = (0.0, 45.0)
    fov: float = 60.0

    def __post_init__(self) -> None:
        for name, (low, high), limits in (
            ("--distance", self.distance, (0.5, 200)),
            ("--pitch", self.pitch, (0, 90)),
        ):
            check_range(name, low, *limits)
            check_range(f"The upper end of {name}", high, low, limits[1])
        check_range("--fov", self.fov, 5, 120)


def check_clear_of(vehicle: Vehicle, viewpoints: Viewpoints) -> None:
    reach = float(np.linalg.norm(vehicle.mesh.bounds[1] - vehicle.centre))
    if viewpoints.distance[0] <= reach:
        raise InputError(
            f"The camera could be inside the vehicle; start --distance above {reach:.1f} m."
        )


@dataclass(frozen=True, eq=False)
class Shot:
    """A view, and the conditions that it was taken in."""

    view: View
    distance: float
    pitch: float
    yaw: float
    scene: str

    def describe(self) -> dict[str, object]:
        conditions = {name: getattr(self, name) for name in ("distance", "pitch", "yaw", "scene")}
        return conditions | {"box": self.view.box.tolist()}


class ViewSet:
    """``count`` views, rendered on demand. Shot ``i`` depends on the seed and split alone.

    Poses follow a Sobol sequence, so even a few cover the ranges evenly. Each degree of yaw is
    halved between the splits: no training view is a test view, whatever the two seeds.

    Args:
        size: width and height of the pictures.
        cache_bytes: how much memory may hold finished views for reuse.
    """

    rendering = "camolab"

    def __init__(
        self,
        vehicle: Vehicle,
        scene: Scene,
        *,
        count: int,
        split: Split = Split.TEST,
        seed: int = 0,
        size: int = 480,
        viewpoints: Viewpoints | None = None,
        cache_bytes: int = 0,
        device: torch.device | str = "cpu",
    ) -> None:
        check_range("--views", count, 1, 1_000_000)
        check_range("--size", size, 32, MAX_IMAGE_SIZE)
        check_range("--seed", seed, 0, 2**32 - 1)
        self.vehicle, self.scene, self.split, self.seed = vehicle, scene, split, seed
        self.size, self.viewpoints, self.device = size, viewpoints or Viewpoints(), device
        check_clear_of(vehicle, self.viewpoints)
        sobol = torch.quasirandom.SobolEngine(3, scramble=True, seed=2 * seed + split)
        self._poses = sobol.draw(count, dtype=torch.float64).numpy()
        self._cache: dict[int, Shot] = {}
        self._coming: dict[int, Future[Shot]] = {}
        self._free_bytes = cache_bytes

    def __len__(self) -> int:
        return len(self._poses)

    def __iter__(self) -> Iterator[Shot]:
        return self.stream(range(len(self)))

    def __getitem__(self, index: int) -> Shot:
        if index in self._cache:
            return self._cache[index]
        coming = self._coming.pop(index, None)
        shot = self.shoot(index) if coming is None else self._deliver(coming.result())
        # Views are visited in cycles, where evicting old ones would leave nothing to reuse.
        if shot.view.nbytes <= self._free_bytes:
            self._free_bytes -= shot.view.nbytes
            self._cache[index] = shot
        return shot

    def expect(self, indices: Iterable[int]) -> None:
        """Have spare cores capture these shots while a GPU is busy. A CPU has none to spare."""
        if torch.device(self.device).type != "cpu":
            for index in indices:
                if index not in self._cache and index not in self._coming:
                    self._coming[index] = self._workers.submit(self._capture, index, None)

    def stream(self, indices: Sequence[int]) -> Iterator[Shot]:
        for place, index in enumerate(indices):
            self.expect(indices[place : place + 2 * _WORKERS])
            yield self[index]

    def warm_up(self) -> None:
        """Fill the cache on all cores: a GPU would wait for views that come a batch at a time."""
        if torch.device(self.device).type != "cpu":
            for index, _ in enumerate(self):
                if index not in self._cache:
                    break

    @cached_property
    def _workers(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(_WORKERS)

    def pose(self, index: int) -> tuple[float, float, float]:
        """A shot's distance, pitch and yaw, without rendering it."""
        around, up, away = self._poses[index].tolist()
        slot, within = divmod(around * _YAW_SLOTS, 1)
        return (
            float(np.interp(away, (0, 1), self.viewpoints.distance)),
            float(np.interp(up, (0, 1), self.viewpoints.pitch)),
            (slot + (self.split + within) / 2) * 360 / _YAW_SLOTS,
        )

    def apparent_size(self, index: int) -> np.ndarray:
        """Roughly the vehicle's width and height in a shot, in pixels, without rendering it."""
        camera, vertices = self._aim(index, np.zeros(2)), self.vehicle.mesh.vertices
        return np.ptp(camera.project(vertices[:: 1 + len(vertices) // 500]), axis=0)

    def name(self, index: int) -> str:
        """A shot's name as a file."""
        return f"{index:0{max(4, len(str(len(self))))}}"

    def check(self, folder: Path) -> None:
        """Refuse views that do not fit the vehicle, leaving any evidence in ``folder``."""

    def set_up(self, index: int) -> tuple[Camera, Stage]:
        """A shot's camera, light and backdrop."""
        random = np.random.default_rng([self.seed, self.split, index])
        camera = self._aim(index, random.uniform(-1, 1, 2))
        return camera, self.scene.stage(camera, random, self.split)

    def shoot(self, index: int, displacement: torch.Tensor | None = None) -> Shot:
        """Render a shot afresh, with the vertices moved by ``(V, 3)`` metres if that is given."""
        return self._deliver(self._capture(index, displacement))

    def _deliver(self, shot: Shot) -> Shot:
        return replace(shot, view=shot.view.to(self.device))

    def _capture(self, index: int, displacement: torch.Tensor | None) -> Shot:
        camera, stage = self.set_up(index)
        if displacement is None:
            view = capture(self.vehicle, camera, stage.light, stage.backdrop)
        else:
            view = capture_deformed(self.vehicle, displacement, camera, stage.light, stage.backdrop)
        return Shot(view, *self.pose(index), stage.name)

    def _aim(self, index: int, miss: np.ndarray) -> Camera:
        distance, pitch, yaw = self.pose(index)
        # Far vehicles stand off centre; near ones need the whole frame.
        half_frame = distance * math.tan(math.radians(self.viewpoints.fov) / 2)
        x, y = miss * 0.25 * max(half_frame - 1.3 * float(self.vehicle.mesh.bounds[1, 0]), 0)
        return Camera.orbit(
            distance=distance,
            pitch=pitch,
            yaw=yaw,
            target=(x, y, self.vehicle.centre[2]),
            fov=self.viewpoints.fov,
            width=self.size,
        )
