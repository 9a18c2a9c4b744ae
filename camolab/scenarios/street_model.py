"""The geometry of the built-in street. It runs along x, and y = 0 is the middle of a lane."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from camolab.renderer.mesh import unit

_KERBS = -5.3, 8.8
_REACH = 110
_WALLS = (
    (0.38, 0.17, 0.11),
    (0.55, 0.47, 0.35),
    (0.42, 0.42, 0.42),
    (0.62, 0.58, 0.5),
    (0.24, 0.2, 0.18),
    (0.5, 0.34, 0.2),
    (0.3, 0.36, 0.42),
)
_MARKING = 0.7, 0.7, 0.66


@dataclass(frozen=True, eq=False)
class StreetModel:
    """Flat-coloured triangles.

    Attributes:
        normals, colours: ``(F, 3)``.
        windows: ``(F,)`` a number in (0, 1) that decides when a window is lit; 1 for the rest.
        setbacks: ``(F,)`` y of the road-side edge of the object that a face belongs to; 0 for
            the ground.
    """

    vertices: np.ndarray
    faces: np.ndarray
    normals: np.ndarray
    colours: np.ndarray
    windows: np.ndarray
    setbacks: np.ndarray


class _Builder:
    def __init__(self, random: np.random.Generator) -> None:
        self.random, self.setback = random, 0.0
        self.quads: list[ArrayLike] = []
        self.looks: list[list[float]] = []

    def quad(self, corners: ArrayLike, colour: ArrayLike, window: float = 1) -> None:
        self.quads.append(corners)
        self.looks.append([*np.broadcast_to(colour, 3), window, self.setback])

    def level(
        self, x0: float, x1: float, y0: float, y1: float, z: float, colour: ArrayLike
    ) -> None:
        self.quad([(x0, y0, z), (x1, y0, z), (x1, y1, z), (x0, y1, z)], colour)

    def wall(
        self,
        x0: float,
        x1: float,
        y: float,
        z0: float,
        z1: float,
        colour: ArrayLike,
        window: float = 1,
    ) -> None:
        self.quad([(x0, y, z0), (x1, y, z0), (x1, y, z1), (x0, y, z1)], colour, window)

    def box(self, low: tuple, high: tuple, colour: ArrayLike) -> None:
        (x0, y0, z0), (x1, y1, z1) = low, high
        self.level(x0, x1, y0, y1, z1, colour)
        for x, y in ((x0, y0), (x1, y1)):
            self.wall(x0, x1, y, z0, z1, colour)
            self.quad([(x, y0, z0), (x, y1, z0), (x, y1, z1), (x, y0, z1)], colour)

    def road(self) -> None:
        near, far = _KERBS
        paving = self.random.uniform(0.26, 0.36) * np.array([1, 0.96, 0.9])
        verge = (0.08, 0.13, 0.04) if self.random.random() < 0.5 else paving * 0.8
        self.level(-2000, 2000, -2000, 2000, -0.05, verge)
        self.level(-2000, 2000, near, far, -0.02, self.random.uniform(0.07, 0.15))
        for kerb, side in ((near, -1), (far, 1)):
            self.box((-400, kerb, -0.05), (400, kerb + side * 0.2, 0.12), 0.42)
            self.level(-400, 400, kerb, kerb + side * 4.2, 0.09, paving)
            self.level(-400, 400, kerb - side * 0.3, kerb - side * 0.42, 0, _MARKING)
            for x in np.arange(-45, 45, 1.5):
                self.level(x, x + 0.04, kerb, kerb + side * 4.2, 0.1, paving * 0.6)
        centre = (0.7, 0.5, 0.06) if self.random.random() < 0.5 else _MARKING
        crossing = self.random.uniform(-25, 25)
        for y in (1.6, 1.85):
            self.level(-400, crossing - 1, y, y + 0.11, 0, centre)
            self.level(crossing + 4, 400, y, y + 0.11, 0, centre)
        for y in np.arange(near + 0.7, far - 0.7, 1.0):
            self.level(crossing, crossing + 3, y, y + 0.5, 0, _MARKING)
        for x in np.arange(crossing + 5 - 126, _REACH, 7.0):
            for y in (-1.8, 5.2):
                self.level(x, x + 2.5, y, y + 0.12, 0, _MARKING)

    def building(self, x0: float, x1: float, y: float) -> None:
        self.setback, side = y, np.sign(y)
        floors, bays = self.random.integers(2, 6), max(round((x1 - x0) / 2.8), 1)
        colour = np.array(_WALLS[self.random.integers(len(_WALLS))]) * self.random.uniform(0.8, 1.1)
        top, bay = floors * 3.1 + 0.8, (x1 - x0) / bays
        self.box((x0, y, 0), (x1, y + side * 12, top), colour)
        for z, shade in ((3.2, 0.6), (top - 0.3, 1.2)):
            self.box((x0, y - side * 0.2, z), (x1, y, z + 0.3), colour * shade)
        for floor in range(floors):
            margin, sill = (0.25, 0.5) if floor == 0 else (0.7, floor * 3.1 + 1.1)
            for left in x0 + bay * np.arange(bays):
                a, b, lintel = left + margin, left + bay - margin, floor * 3.1 + 2.8
                self.wall(a - 0.1, b + 0.1, y - side * 0.03, sill - 0.1, lintel + 0.1, colour * 1.4)
                glass = np.array([0.04, 0.055, 0.075]) * self.random.uniform(0.5, 2.2)
                self.wall(a, b, y - side * 0.06, sill, lintel, glass, self.random.random())

    def tree(self, x: float, y: float) -> None:
        self.setback = y - np.sign(y) * 2
        self.box((x - 0.12, y - 0.12, 0), (x + 0.12, y + 0.12, 4), (0.1, 0.07, 0.04))
        count = 160 if abs(x) < 45 else 40
        spots = unit(self.random.normal(size=(count, 3))) * self.random.uniform(
            0.9, 1.7, (count, 1)
        )
        leaves = self.random.normal(0, 3.6 / count**0.5, (count, 4, 3))
        for leaf in leaves + spots[:, None] + (x, y, 4.4):
            self.quad(leaf, np.array([0.07, 0.14, 0.035]) * self.random.uniform(0.5, 1.5))

    def lamp(self, x: float, y: float) -> None:
        self.setback = y - np.sign(y) * 1.2
        self.box((x - 0.05, y - 0.05, 0), (x + 0.05, y + 0.05, 6), 0.08)
        self.box((x - 0.1, y, 5.9), (x + 0.1, self.setback, 6.02), 0.08)


def build_street(random: np.random.Generator) -> StreetModel:
    builder = _Builder(random)
    builder.road()
    for kerb in _KERBS:
        side, x = np.sign(kerb), -float(_REACH)
        while x < _REACH:
            width = random.uniform(9, 20)
            builder.building(x, x + width, kerb + side * random.uniform(4.2, 6.5))
            x += width + (random.uniform(3, 9) if random.random() < 0.25 else 0)
        for x in np.arange(-80, 80, 11) + random.uniform(0, 11):
            (builder.tree if random.random() < 0.55 else builder.lamp)(x, kerb + side * 1.1)
    quads, looks = np.array(builder.quads), np.repeat(builder.looks, 2, axis=0)
    faces = (4 * np.arange(len(quads))[:, None] + (0, 1, 2, 0, 2, 3)).reshape(-1, 3)
    a, b, c = quads.reshape(-1, 3)[faces.T]
    normals = unit(np.cross(b - a, c - a))
    return StreetModel(quads.reshape(-1, 3), faces, normals, looks[:, :3], looks[:, 3], looks[:, 4])
