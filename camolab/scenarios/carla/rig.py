"""Three cameras that move as one, and deliver pictures of the same tick."""

import queue
import time
from dataclasses import dataclass

import numpy as np

from camolab.errors import InputError
from camolab.scenarios.carla.coordinates import axes
from camolab.scenarios.carla.session import Session, as_pose, as_transform

_SENSORS = "rgb", "depth", "instance_segmentation"
_ATTEMPTS = 6
_FIRST_WAIT = 0.5


@dataclass(frozen=True, eq=False)
class Exposure:
    """Attributes:
    rgb: ``(H, W, 3)`` uint8.
    depth: ``(H, W)`` float32 metres.
    objects: ``(H, W)`` a number for each object.
    """

    rgb: np.ndarray
    depth: np.ndarray
    objects: np.ndarray


class Rig:
    """Args:
    settle: ticks to let pass after each move, while ghosting and exposure die down.
    """

    def __init__(
        self, session: Session, *, size: int, fov: float, settle: int, timeout: float
    ) -> None:
        self.size, self.fov, self.retakes = size, fov, 0
        self._session, self._settle, self._timeout = session, settle, timeout
        self._sensors, self._queues = [], []
        aloft = np.array([[0, 0, 500.0], [0, 0, 0]])
        looks = {"image_size_x": size, "image_size_y": size, "fov": fov, "motion_blur_intensity": 0}
        for kind in _SENSORS:
            sensor = session.spawn(f"sensor.camera.{kind}", aloft, **looks)
            if sensor is None:
                raise InputError("The server would not place a camera; restart it.")
            inbox: queue.Queue = queue.Queue()
            sensor.listen(
                lambda image, inbox=inbox: inbox.put(
                    (image.frame, as_pose(image.transform), bytes(image.raw_data))
                )
            )
            self._sensors.append(sensor)
            self._queues.append(inbox)
        # listen() returns before its stream is open, so the first ticks may deliver nothing.
        self.shoot(aloft)
        self.retakes = 0

    def shoot(self, pose: np.ndarray) -> Exposure:
        """A late picture is waited for; one that is lost, or from another pose, is taken again."""
        world = self._session.world
        for sensor in self._sensors:
            sensor.set_transform(as_transform(pose))
        for _ in range(self._settle):
            world.tick()
        for attempt in range(_ATTEMPTS):
            frame = world.tick()
            deadline = time.monotonic() + min(_FIRST_WAIT * 3**attempt, self._timeout)
            images = [self._receive(inbox, frame, pose, deadline) for inbox in self._queues]
            if all(images):
                return self._decode(*filter(None, images))
            self.retakes += 1
        raise InputError(
            f"The server's cameras missed {_ATTEMPTS} ticks in a row; check that it is rendering, "
            "or raise --timeout. --resume keeps the finished frames."
        )

    @staticmethod
    def _receive(inbox: queue.Queue, frame: int, pose: np.ndarray, deadline: float) -> bytes | None:
        while True:
            try:
                number, taken, data = inbox.get(timeout=max(deadline - time.monotonic(), 0))
            except queue.Empty:
                return None
            if number >= frame:
                gaps = np.abs(taken[0] - pose[0]).max(), np.abs(axes(taken) - axes(pose)).max()
                return data if number == frame and max(gaps) < 0.01 else None

    def _decode(self, *images: bytes) -> Exposure:
        colour, depth, objects = (
            np.frombuffer(data, np.uint8).reshape(self.size, self.size, 4)[..., 2::-1]
            for data in images
        )
        weights = np.array([1, 1 << 8, 1 << 16])
        metres = (depth @ weights * (1000 / (2**24 - 1))).astype(np.float32)
        return Exposure(colour.copy(), metres, objects @ weights)
