"""Splitting polygons into triangles."""

import numpy as np

_MOST_CONCAVE_CORNERS = 1000


def triangulate(points: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fans, except for the concave polygons that a fan would spill out of.

    Args:
        points: ``(N, 3)`` the corners of all polygons, one polygon after another.
        sizes: each polygon's number of corners.

    Returns:
        ``(F, 3)`` indices into ``points``, and ``(F,)`` polygon numbers.
    """
    counts = (sizes - 2).clip(0)
    starts, first_triangles = np.cumsum(sizes) - sizes, np.cumsum(counts) - counts
    numbers = np.repeat(np.arange(len(sizes)), counts)
    first, step = starts[numbers], np.arange(len(numbers)) - first_triangles[numbers]
    triangles = np.stack([first, first + step + 1, first + step + 2], 1)
    split = np.flatnonzero((sizes[numbers] > 3) & (sizes[numbers] <= _MOST_CONCAVE_CORNERS))
    a, b, c = points[triangles[split].T]
    areas, normals = np.cross(b - a, c - a), np.zeros((len(sizes), 3))
    np.add.at(normals, numbers[split], areas)
    own = normals[numbers[split]]
    for number in np.unique(numbers[split][(areas * own).sum(1) < -1e-6 * (own**2).sum(1)]):
        ears = _clip_ears(points[starts[number] :][: sizes[number]], normals[number])
        triangles[first_triangles[number] :][: counts[number]] = starts[number] + ears
    return triangles, numbers


def _clip_ears(points: np.ndarray, normal: np.ndarray) -> np.ndarray:
    axis = np.abs(normal).argmax()
    flat = points[:, (axis + 1) % 3] + 1j * np.sign(normal[axis]) * points[:, (axis + 2) % 3]
    ring, ears, misses = list(range(len(flat))), [], 0
    while len(ring) > 2:
        corners, others = flat[ring[:3]], flat[ring[3:]]
        edges = np.roll(corners, -1) - corners
        inside = ((edges.conj()[:, None] * (others - corners[:, None])).imag >= 0).all(0)
        is_ear = (edges[0].conj() * edges[1]).imag > 0 and not (
            inside & ~np.isin(others, corners)
        ).any()
        if is_ear or misses >= len(ring):  # An outline that crosses itself may have no ear.
            ears.append(ring[:3])
            del ring[1]
            misses *= not is_ear
        else:
            ring.append(ring.pop(0))
            misses += 1
    return np.array(ears)
