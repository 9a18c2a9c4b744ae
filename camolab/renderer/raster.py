"""Visibility: which triangle each sample sees. It runs on the CPU and has no gradient.

Triangles are tested in homogeneous coordinates, so interpolation is perspective-correct and a
triangle that crosses the near plane needs no splitting. Both sides of a triangle are drawn.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit

from camolab.renderer.camera import Camera

NEAR = 0.05
SAMPLES_PER_SIDE = 2


@dataclass(frozen=True, eq=False)
class Fragments:
    """The visible pieces of a mesh: one for each pair of a pixel and a face seen in it.

    Attributes:
        pixels: ``(N,)`` row × width + column, ascending. Empty pixels do not appear.
        faces: ``(N,)`` face indices.
        coverage: ``(N,)`` share of the pixel that the face covers.
        barycentric: ``(N, 3)`` perspective-correct weights at the middle of that share.
        slopes: ``(2, N, 3)`` change of the weights over one pixel to the right, and one down.
    """

    pixels: np.ndarray
    faces: np.ndarray
    coverage: np.ndarray
    barycentric: np.ndarray
    slopes: np.ndarray


def rasterise(
    vertices: np.ndarray, faces: np.ndarray, camera: Camera, *, samples: int = SAMPLES_PER_SIDE
) -> Fragments:
    """Antialiased fragments, from ``samples`` × ``samples`` points in each pixel."""
    points = _clip_points(vertices, camera, samples)
    left, top, right, bottom = _pixel_window(points, camera, samples)
    points[:, :2] -= points[:, 2:3] * (left * samples, top * samples)
    seen, _ = _z_buffer(points, faces, (right - left) * samples, (bottom - top) * samples)
    return Fragments(*_resolve(seen, points, faces, samples, left, top, camera.width))


def visible_faces(
    vertices: np.ndarray, faces: np.ndarray, camera: Camera, *, samples: int = SAMPLES_PER_SIDE
) -> np.ndarray:
    """``(H × samples, W × samples)`` face indices, -1 where there is none."""
    points = _clip_points(vertices, camera, samples)
    return _z_buffer(points, faces, camera.width * samples, camera.height * samples)[0]


def rasterise_parallel(
    points: np.ndarray, faces: np.ndarray, width: int, height: int
) -> tuple[np.ndarray, np.ndarray]:
    """A parallel projection of ``(V, 3)`` points given as (column, row, nearness).

    Returns ``(H, W)`` face indices (-1 where empty) and nearness (-inf where empty).
    """
    return _z_buffer(np.insert(points.astype(np.float64), 2, 1.0, axis=1), faces, width, height)


def _clip_points(vertices: np.ndarray, camera: Camera, samples: int) -> np.ndarray:
    """``(V, 4)``: (x·w, y·w, w, nearness·w), in samples. Nearness is 1 / w."""
    matrix = np.vstack([camera.matrix * [[samples], [samples], [1]], [0, 0, 0, 1]])
    return vertices @ matrix[:, :3].T + matrix[:, 3]


def _pixel_window(points: np.ndarray, camera: Camera, samples: int) -> tuple[int, int, int, int]:
    """The part of the image that the mesh can touch."""
    if points[:, 2].min() < NEAR:
        return 0, 0, camera.width, camera.height
    columns = (points[:, 0] / points[:, 2] / samples).clip(0, camera.width - 1)
    rows = (points[:, 1] / points[:, 2] / samples).clip(0, camera.height - 1)
    return int(columns.min()), int(rows.min()), int(columns.max()) + 1, int(rows.max()) + 1


@njit(cache=True, nogil=True, inline="always")
def _edge(points: np.ndarray, a: int, b: int) -> tuple[float, float, float]:
    """The line through two vertices. Swapping them negates it exactly, so meshes never crack."""
    return (
        points[a, 1] * points[b, 2] - points[a, 2] * points[b, 1],
        points[a, 2] * points[b, 0] - points[a, 0] * points[b, 2],
        points[a, 0] * points[b, 1] - points[a, 1] * points[b, 0],
    )


@njit(cache=True, nogil=True, error_model="numpy")
def _z_buffer(
    points: np.ndarray, faces: np.ndarray, width: int, height: int
) -> tuple[np.ndarray, np.ndarray]:
    seen = np.full((height, width), -1, np.int32)
    nearest = np.full((height, width), -np.inf, np.float32)
    for face in range(len(faces)):
        i, j, k = faces[face, 0], faces[face, 1], faces[face, 2]
        wi, wj, wk = points[i, 2], points[j, 2], points[k, 2]
        if max(wi, wj, wk) < NEAR:
            continue
        left, right, top, bottom = 0.0, width - 1.0, 0.0, height - 1.0
        if min(wi, wj, wk) >= NEAR:
            xi, xj, xk = points[i, 0] / wi, points[j, 0] / wj, points[k, 0] / wk
            yi, yj, yk = points[i, 1] / wi, points[j, 1] / wj, points[k, 1] / wk
            left = max(left, np.ceil(min(xi, xj, xk) - 0.500001))
            right = min(right, np.floor(max(xi, xj, xk) - 0.499999))
            top = max(top, np.ceil(min(yi, yj, yk) - 0.500001))
            bottom = min(bottom, np.floor(max(yi, yj, yk) - 0.499999))
            if left > right or top > bottom:
                continue
        edges = _edge(points, j, k), _edge(points, k, i), _edge(points, i, j)
        volume = edges[0][0] * points[i, 0] + edges[0][1] * points[i, 1] + edges[0][2] * wi
        if volume == 0:
            continue
        scale = 1 / volume
        for row in range(int(top), int(bottom) + 1):
            y, start, stop = row + 0.5, left, right
            if right - left > 8:  # Wide triangles: find the row's span instead of scanning it.
                for edge in edges:
                    crossing = -(edge[1] * y + edge[2]) / edge[0]
                    if edge[0] * scale > 0:
                        start = max(start, crossing - 1)
                    elif edge[0] * scale < 0:
                        stop = min(stop, crossing)
                if start > stop:
                    continue
            for column in range(int(start), int(stop) + 1):
                x = column + 0.5
                a = (edges[0][0] * x + (edges[0][1] * y + edges[0][2])) * scale
                b = (edges[1][0] * x + (edges[1][1] * y + edges[1][2])) * scale
                c = (edges[2][0] * x + (edges[2][1] * y + edges[2][2])) * scale
                if (a >= 0) & (b >= 0) & (c >= 0) & (a + b + c <= 1 / NEAR):
                    nearness = np.float32(a * points[i, 3] + b * points[j, 3] + c * points[k, 3])
                    if nearness > nearest[row, column]:
                        nearest[row, column] = nearness
                        seen[row, column] = face
    return seen, nearest


@njit(cache=True, nogil=True, error_model="numpy")
def _resolve(
    seen: np.ndarray,
    points: np.ndarray,
    faces: np.ndarray,
    samples: int,
    left: int,
    top: int,
    width: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Merge the samples of a pixel that see the same face. Overwrites ``seen``."""
    pixels, owners = np.empty(seen.size, np.int64), np.empty(seen.size, np.int64)
    coverage, weights = np.empty(seen.size, np.float32), np.empty((seen.size, 3), np.float32)
    slopes = np.empty((2, seen.size, 3), np.float32)
    count = 0
    for row in range(0, seen.shape[0], samples):
        for column in range(0, seen.shape[1], samples):
            for first_row in range(row, row + samples):
                for first_column in range(column, column + samples):
                    face = seen[first_row, first_column]
                    if face < 0:
                        continue
                    hits, x, y = 0, 0.0, 0.0
                    for v in range(first_row, row + samples):
                        for u in range(column, column + samples):
                            if seen[v, u] == face:
                                seen[v, u] = -1
                                hits, x, y = hits + 1, x + u + 0.5, y + v + 0.5
                    x, y = x / hits, y / hits
                    i, j, k = faces[face, 0], faces[face, 1], faces[face, 2]
                    edges = _edge(points, j, k), _edge(points, k, i), _edge(points, i, j)
                    across = edges[0][0] + edges[1][0] + edges[2][0]
                    down = edges[0][1] + edges[1][1] + edges[2][1]
                    scale = 1 / (across * x + down * y + edges[0][2] + edges[1][2] + edges[2][2])
                    for corner in range(3):
                        edge = edges[corner]
                        weight = (edge[0] * x + edge[1] * y + edge[2]) * scale
                        weights[count, corner] = weight
                        slopes[0, count, corner] = (edge[0] - weight * across) * scale * samples
                        slopes[1, count, corner] = (edge[1] - weight * down) * scale * samples
                    pixels[count] = (row // samples + top) * width + column // samples + left
                    owners[count], coverage[count] = face, hits / samples**2
                    count += 1
    return pixels[:count], owners[:count], coverage[:count], weights[:count], slopes[:, :count]
