"""Small tools for modelling with triangles.

Triangles are ``(F, 3, 6)`` arrays: a position and a normal for each corner. A field is a
function of x, y and z that is negative inside the region it describes.
"""

from collections.abc import Callable, Sequence

import numpy as np

from camolab.renderer.mesh import unit

Field = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def grid_triangles(grid: np.ndarray) -> np.ndarray:
    """Two triangles for each cell of a ``(rows, columns, 6)`` grid."""
    a, b, c, d = grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]
    return np.concatenate([np.stack([a, b, c], 2), np.stack([a, c, d], 2)]).reshape(-1, 3, 6)


def smooth_max(a: np.ndarray, b: np.ndarray, radius: float) -> np.ndarray:
    """The intersection of two fields, its edge rounded."""
    return np.maximum(a, b) + (radius - np.abs(a - b)).clip(0) ** 2 / (4 * radius)


def shrink_wrap(field: Field, inside: np.ndarray, outside: np.ndarray) -> np.ndarray:
    """``(..., 6)`` points and normals where lines from ``inside`` to ``outside`` leave a field."""

    def value(points: np.ndarray) -> np.ndarray:
        return field(*np.moveaxis(points, -1, 0))

    for _ in range(14):
        middle = (inside + outside) / 2
        within = value(middle)[..., None] < 0
        inside, outside = np.where(within, middle, inside), np.where(within, outside, middle)
    slope = [value(inside + step) - value(inside - step) for step in np.eye(3) * 0.004]
    return np.concatenate([inside, unit(np.stack(slope, -1))], -1)


def carve(triangles: np.ndarray, fields: Sequence[Field]) -> tuple[np.ndarray, np.ndarray]:
    """Cut out the region that is inside every field. Returns it and the rest."""
    near = np.arange(len(triangles))
    for field in fields:
        near = near[(field(*triangles[near, :, :3].T) < 0).any(0)]
    region, rest = triangles[near], [np.delete(triangles, near, axis=0)]
    for field in fields:
        region, outside = _split(region, field(*region[..., :3].T).T)
        rest.append(outside)
    return region, np.concatenate(rest)


def _split(triangles: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    inside = (values < 0).sum(1)
    crossed = np.flatnonzero(inside % 3)
    tip_inside = inside[crossed] == 1
    tip = ((values[crossed] < 0) == tip_inside[:, None]).argmax(1)
    a, b, c = (triangles[crossed, (tip + turn) % 3] for turn in range(3))
    va, vb, vc = (values[crossed, (tip + turn) % 3, None] for turn in range(3))
    ab, ac = (a * vb - b * va) / (vb - va), (a * vc - c * va) / (vc - va)
    tips, bases = np.stack([a, ab, ac], 1), (np.stack([ab, b, c], 1), np.stack([ab, c, ac], 1))

    def side(whole: int, has_tip: np.ndarray) -> np.ndarray:
        pieces = [triangles[inside == whole], tips[has_tip], *(base[~has_tip] for base in bases)]
        return np.concatenate(pieces)

    return side(3, tip_inside), side(0, ~tip_inside)


def lathe(
    profile: Sequence[tuple[float, float]], degrees: tuple[float, float] = (0, 360), steps: int = 36
) -> np.ndarray:
    """A (radius, y) profile turned about the y axis."""
    points = np.array(profile, float)
    tangent = np.gradient(points, axis=0)
    outline = np.stack([points, unit(tangent[:, ::-1] * (-1, 1))], 1)
    angle = np.radians(np.linspace(*degrees, steps + 1))[:, None, None]
    radius, y = outline[..., 0], outline[..., 1]
    grid = np.stack(np.broadcast_arrays(radius * np.cos(angle), y, radius * np.sin(angle)), -1)
    return grid_triangles(grid.reshape(steps + 1, len(points), 6))


def rounded_box(half_size: Sequence[float]) -> np.ndarray:
    """A superellipsoid about the origin."""
    up, around = np.meshgrid(np.linspace(-np.pi / 2, np.pi / 2, 9), np.linspace(0, 2 * np.pi, 17))
    sphere = np.stack([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)], -1)
    points, normals = (np.sign(sphere) * np.abs(sphere) ** power for power in (0.6, 1.4))
    return grid_triangles(np.concatenate([points * half_size, unit(normals / half_size)], -1))


def moved(triangles: np.ndarray, x: float, y: float, z: float) -> np.ndarray:
    return triangles + np.array([x, y, z, 0, 0, 0])


def mirrored(triangles: np.ndarray) -> np.ndarray:
    """The triangles and their image across y = 0, all wound anticlockwise about their normals."""
    both = np.concatenate([triangles, triangles * (1, -1, 1, 1, -1, 1)])
    flat = np.cross(both[:, 1, :3] - both[:, 0, :3], both[:, 2, :3] - both[:, 0, :3])
    backward = (flat * both[..., 3:].sum(1)).sum(1) < 0
    both[backward] = both[backward, ::-1]
    return both[np.linalg.norm(flat, axis=1) > 1e-10]
