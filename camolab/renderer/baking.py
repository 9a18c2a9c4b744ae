"""Moving colours between a vehicle's paint layout and its faces.

neural-renderer-pytorch, which DAS and FCA use, gives each face a T × T × T cube of colours,
indexed by the three barycentric weights times T - 1.
"""

from itertools import product
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from camolab.arrays import read_array
from camolab.errors import InputError
from camolab.renderer.colour import to_srgb
from camolab.renderer.layout import Canvas
from camolab.renderer.mipmap import Mipmap
from camolab.renderer.vehicle import Vehicle

_BAKED_WIDTH = 2048


def own_paint(vehicle: Vehicle, canvas: Canvas) -> Tensor:
    """The vehicle's look as loaded, as a ``(3, H, W)`` texture."""
    colours = _colours(vehicle, canvas.faces.flatten(), canvas.weights().flatten(0, 1), None)
    return colours.view(3, *canvas.shape)


def to_face_cubes(vehicle: Vehicle, texture: Tensor | None, *, size: int = 6) -> np.ndarray:
    """``(F, T, T, T, 3)`` colours in [0, 1], for painted and unpainted faces alike."""
    cells = torch.cartesian_prod(*[torch.arange(size)] * 3) + 1e-6
    weights = cells / cells.sum(1, keepdim=True)
    paint = None if texture is None else Mipmap.from_texture(texture)
    parts = [
        _colours(vehicle, faces.repeat_interleave(len(cells)), weights.repeat(len(faces), 1), paint)
        for faces in torch.arange(len(vehicle.mesh.faces)).split(2048)
    ]
    return torch.cat(parts, 1).T.reshape(-1, size, size, size, 3).numpy()


def read_face_cubes(path: Path, vehicle: Vehicle) -> Tensor:
    """A per-face ``.npy`` as a texture in the vehicle's layout.

    Values within [0, 1] are colours. Any value outside marks the optimiser's own variable,
    whose colour is (tanh + 1) / 2.
    """
    cubes = read_array(path)
    cubes = cubes[0] if cubes.ndim == 6 and len(cubes) == 1 else cubes
    count, size = len(vehicle.mesh.faces), cubes.shape[1] if cubes.ndim == 5 else 0
    if cubes.shape != (count, size, size, size, 3) or not size or cubes.dtype.kind != "f":
        raise InputError(
            f"{path} is {cubes.dtype} of shape {cubes.shape}, not floats of ({count}, T, T, T, 3); "
            "give the --vehicle that it was made for."
        )
    values = torch.from_numpy(np.array(cubes, np.float32))
    if not values.isfinite().all():
        raise InputError(f"{path} holds NaN or infinity; use an earlier save.")
    if values.min() < -1e-4 or values.max() > 1 + 1e-4:
        values = (values.tanh() + 1) / 2
    canvas = vehicle.layout.canvas(_BAKED_WIDTH)
    places = canvas.weights() * (size - 1)
    low, texture = places.floor(), torch.zeros(*canvas.shape, 3)
    for corner in product((0, 1), repeat=3):
        cell = low + torch.tensor(corner)
        share = (1 - (cell - places).abs()).prod(2, keepdim=True)
        texture += share * values[(canvas.faces, *cell.long().clamp_max(size - 1).unbind(2))]
    return texture.permute(2, 0, 1).clamp(0, 1).contiguous()


def _colours(vehicle: Vehicle, faces: Tensor, weights: Tensor, paint: Mipmap | None) -> Tensor:
    points = vehicle.surface.interpolate(faces, weights, weights.new_zeros(2, *weights.shape))
    if paint is None:
        return to_srgb(points.colour)
    painted = paint.sample(points.paint_uv, points.paint_footprint)
    return to_srgb(points.colour.lerp(painted, points.painted))
