"""One place on the map, where copies of a vehicle in different paints take turns to stand."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from camolab.renderer import Camera
from camolab.scenarios.carla.coordinates import axes, from_camera
from camolab.scenarios.carla.frames import Pixels
from camolab.scenarios.carla.rig import Exposure, Rig
from camolab.scenarios.carla.session import Session, as_transform

_BURIED = np.array([[0, 0, -60.0], [0, 0, 0]])
_PROBE_HEIGHT = 2.0


@dataclass(frozen=True, eq=False)
class Stand:
    """Attributes:
    actors: the copies, by the name of their paint.
    objects: for each, the names of the engine's objects that appeared with it.
    origin: the pose of our frame's origin: on the ground, under the middle of the vehicle.
    size: the vehicle's length, width and height.
    """

    session: Session
    rig: Rig
    actors: dict[str, Any]
    objects: dict[str, list[str]]
    pose: np.ndarray
    origin: np.ndarray
    size: np.ndarray

    @classmethod
    def build(
        cls, session: Session, rig: Rig, place: np.ndarray, copies: Mapping[str, tuple[str, dict]]
    ) -> "Stand | None":
        """From each copy's blueprint and attributes. None if the place is blocked."""
        actors: dict[str, Any] = {}
        objects, world = {}, session.world
        for index, (name, (blueprint, attributes)) in enumerate(copies.items(), 1):
            before = set(world.get_names_of_all_objects())
            actor = session.spawn(blueprint, place, **attributes)
            if actor is None:
                session.remove(list(actors.values()))
                return None
            actor.set_simulate_physics(False)
            actor.set_transform(as_transform(place + index * _BURIED))
            world.tick()
            actors[name], objects[name] = (
                actor,
                sorted(set(world.get_names_of_all_objects()) - before),
            )
        # Spawn points hang above the road, so the depth camera measures how far down it is.
        above = np.array([place[0] + (0, 0, _PROBE_HEIGHT), [-90, 0, 0]])
        origin = place.copy()
        origin[0, 2] = above[0, 2] - rig.shoot(above).depth[rig.size // 2, rig.size // 2]
        box = next(iter(actors.values())).bounding_box
        centre, half = (np.array([v.x, v.y, v.z]) for v in (box.location, box.extent))
        pose = origin.copy()
        pose[0] -= axes(origin) @ (centre - (0, 0, half[2]))
        return cls(session, rig, actors, objects, pose, origin, 2 * half)

    def camera(self, distance: float, pitch: float, yaw: float) -> Camera:
        target = 0.0, 0.0, float(self.size[2]) / 2
        return Camera.orbit(
            distance=distance,
            pitch=pitch,
            yaw=yaw,
            target=target,
            fov=self.rig.fov,
            width=self.rig.size,
        )

    def expose(self, camera: Camera, name: str) -> Exposure:
        for index, (other, actor) in enumerate(self.actors.items(), 1):
            actor.set_transform(as_transform(self.pose + index * _BURIED * (other != name)))
        return self.rig.shoot(from_camera(camera, self.origin))

    def photograph(self, camera: Camera) -> Pixels:
        """Every copy from one pose."""
        exposures = {name: self.expose(camera, name) for name in self.actors}
        last = list(exposures.values())[-1]
        return Pixels(
            {k: one.rgb for k, one in exposures.items()}, self.mask(camera, last), last.depth
        )

    def mask(self, camera: Camera, exposure: Exposure) -> np.ndarray:
        """The object that fills most of the vehicle's box, since its number need not be its id."""
        rays = camera.rays()
        reach = exposure.depth / np.einsum("c,chw->hw", camera.rotation[2], rays)
        x, y, z = camera.position[:, None, None] + rays * reach
        inside = (
            (abs(x) < self.size[0] / 2)
            & (abs(y) < self.size[1] / 2)
            & (z > 0.2)
            & (z < self.size[2])
        )
        numbers, counts = np.unique(exposure.objects[inside], return_counts=True)
        if not len(numbers):
            return np.zeros(inside.shape, np.float32)
        return (exposure.objects == numbers[counts.argmax()]).astype(np.float32)

    def clear(self) -> None:
        self.session.remove(list(self.actors.values()))
        self.session.world.tick()
