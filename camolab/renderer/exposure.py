"""How much of each face can be seen from outside the vehicle."""

import numpy as np

from camolab.renderer.camera import Camera
from camolab.renderer.mesh import Mesh, unit
from camolab.renderer.raster import rasterise_parallel

_DIRECTIONS = 32
_SIZE = 192


def measure_exposure(mesh: Mesh) -> tuple[np.ndarray, np.ndarray]:
    """Look at the mesh from all round.

    Returns:
        ``(F, 3)`` openness of each corner, from 0 (enclosed) to 1 (nothing in the way), and
        ``(F,)`` the share of the view from above the horizon that each face fills.
    """
    radius = np.linalg.norm(mesh.bounds[1] - mesh.bounds[0]) / 2
    centre, scale = mesh.bounds.mean(0), _SIZE / 2 / radius
    # One probe serves all the corners that share a vertex and, roughly, a normal.
    heading = (mesh.normals * 1.2).round().astype(int) @ np.array([1, 3, 9]) + 13
    _, first, probe_of = np.unique(
        mesh.faces * 27 + heading, return_index=True, return_inverse=True
    )
    sums = [np.bincount(probe_of.ravel(), part) for part in mesh.normals.reshape(-1, 3).T]
    normals = unit(np.stack(sums, 1)).astype(np.float32)
    probes = mesh.corners.reshape(-1, 3)[first] - centre
    lifted = [probes + side * 1.5 / scale * normals for side in (1, -1)]

    open_sky, pixels = np.zeros((2, len(probes))), np.zeros(len(mesh.faces))
    whole_sky = np.full_like(open_sky, 1e-6)
    for index in range(_DIRECTIONS):
        pitch = np.degrees(np.arcsin(1 - 1.25 * (index + 0.5) / _DIRECTIONS))
        axes = Camera.orbit(distance=1, pitch=pitch, yaw=137.5 * index).rotation * [[1], [1], [-1]]
        to_map = (axes.T * scale).astype(np.float32)
        points = (mesh.vertices - centre) @ to_map + _SIZE / 2
        seen, nearest = rasterise_parallel(points, mesh.faces, _SIZE, _SIZE)
        if pitch > 0:
            pixels += np.bincount(seen[seen >= 0], minlength=len(pixels))
        cosine = normals @ axes[2]
        for side, sign in enumerate((1, -1)):  # Both sides: normals in files often point inward.
            column, row, nearness = (lifted[side] @ to_map + _SIZE / 2).T
            cell = row.clip(0, _SIZE - 1).astype(int), column.clip(0, _SIZE - 1).astype(int)
            weight = (sign * cosine).clip(0)
            open_sky[side] += weight * (nearness + 0.5 >= nearest[cell])
            whole_sky[side] += weight
    openness = (open_sky / np.maximum(whole_sky, 1)).max(0)[probe_of.reshape(-1, 3)]
    return (0.08 + 0.92 * openness**2).astype(np.float32), pixels / max(pixels.sum(), 1)
