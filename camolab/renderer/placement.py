"""Standing a mesh on the ground: upright, nose along +x, in metres."""

from dataclasses import replace

import numpy as np

from camolab.errors import InputError, check_choice
from camolab.renderer.mesh import Mesh

UNITS = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254, "ft": 0.3048}
AXES = {
    f"{sign}{name}": np.eye(3)[index] * (-1 if sign else 1)
    for index, name in enumerate("xyz")
    for sign in ("", "-")
}
_CAR_LENGTHS = 2.5, 6.3
_NORMALISED_LENGTH = 4.8
_SLICES = 12


def place(
    mesh: Mesh, *, units: str | None = None, up: str | None = None, forward: str | None = None
) -> Mesh:
    """Turn, scale and centre a mesh. Whatever is None is worked out from its shape.

    Args:
        units: ``m``, ``cm``, ``mm``, ``in`` or ``ft``, or the metres in one unit as a number.
        up, forward: the file's axes, such as ``y`` or ``-z``.
    """
    if mesh.is_camolab_export:
        units, up, forward = units or "m", up or "y", forward or "z"
    extent = mesh.bounds[1] - mesh.bounds[0]
    if extent.min() <= 1e-4 * extent.max():
        raise InputError("The mesh is flat; give --vehicle a solid model.")
    up_axis, forward_axis = _axis("--up", up), _axis("--forward", forward)
    free = extent if up_axis is None else extent * (up_axis == 0)
    length_axis = np.eye(3)[free.argmax()] if forward_axis is None else forward_axis
    if up_axis is None:
        up_axis = _find_up(mesh, length_axis)
    if up_axis @ length_axis:
        raise InputError("--up and --forward name the same axis; give two different ones.")
    if forward_axis is None:
        forward_axis = _find_forward(mesh, length_axis, up_axis)

    rotation = np.stack([forward_axis, np.cross(up_axis, forward_axis), up_axis])
    length = float(extent @ np.abs(forward_axis))
    scale = _find_scale(length) if units is None else _scale(units)
    if not 0.5 <= length * scale <= 30:
        raise InputError(
            f"With --units {units} the vehicle is {length * scale:.3g} m long; "
            "give units that make it 0.5 to 30 m."
        )
    vertices = mesh.vertices @ rotation.T * scale
    low, high = vertices.min(0), vertices.max(0)
    vertices -= [*(low[:2] + high[:2]) / 2, low[2]]
    normals = mesh.normals @ rotation.T
    return replace(mesh, vertices=vertices.astype(np.float32), normals=normals.astype(np.float32))


def _axis(flag: str, name: str | None) -> np.ndarray | None:
    if name is None:
        return None
    name = name.lower().removeprefix("+")
    check_choice(flag, name, AXES)
    return AXES[name]


def _scale(units: str) -> float:
    try:
        return float(units)
    except ValueError:
        check_choice("--units", units.lower(), UNITS)
        return UNITS[units.lower()]


def _find_scale(length: float) -> float:
    """Units differ by 2.54 or more, so at most one gives a car's length."""
    for scale in UNITS.values():
        if _CAR_LENGTHS[0] <= length * scale <= _CAR_LENGTHS[1]:
            return scale
    if min(abs(length - 1), abs(length - 2)) < 0.01:  # Normalised, as neural renderers save them.
        return _NORMALISED_LENGTH / length
    raise InputError(
        f"The mesh is {length:.4g} units long, which is no car's length in any usual unit; "
        f"give --units ({', '.join(UNITS)}), or --units {4.5 / length:.4g} to make it 4.5 m."
    )


def _surface_points(mesh: Mesh) -> np.ndarray:
    """Points spread evenly over the surface, scaled so that the bounding box is [-1, 1]."""
    random = np.random.default_rng(0)
    areas = np.linalg.norm(mesh.area_vectors.astype(np.float64), axis=1)
    if not areas.sum():
        raise InputError("The mesh's faces have no area; export it again.")
    corners = mesh.corners[random.choice(len(areas), 30_000, p=areas / areas.sum())]
    points = np.einsum("nc,ncd->nd", random.dirichlet(np.ones(3), len(corners)), corners)
    return (points - mesh.bounds.mean(0)) / (mesh.bounds[1] - mesh.bounds[0]) * 2


def _find_up(mesh: Mesh, length_axis: np.ndarray) -> np.ndarray:
    """A vehicle is the same left and right, and longer low down than at the roof."""
    points = _surface_points(mesh)
    along = points @ length_axis
    candidates = [axis for axis in np.eye(3) if not axis @ length_axis]
    tapers = []
    for axis in candidates:
        level = ((points @ axis + 1) / 2 * _SLICES).clip(0, _SLICES - 1).astype(int)
        spans = np.array([np.ptp(along[level == i]) if i in level else 0 for i in range(_SLICES)])
        half = _SLICES // 2
        tapers.append(spans[1:half].mean() - spans[half:-1].mean())
    best = int(np.abs(tapers).argmax())
    if abs(tapers[best]) < 0.04:
        raise InputError("The mesh's shape does not show which way is up; give --up x, y or z.")
    return candidates[best] * np.sign(tapers[best])


def _find_forward(mesh: Mesh, length_axis: np.ndarray, up_axis: np.ndarray) -> np.ndarray:
    """The front is the lower end."""
    points = _surface_points(mesh)
    along, height = points @ length_axis, points @ up_axis
    ahead, behind = (
        np.quantile(np.append(height[sign * along > 0.55], -1), 0.9) for sign in (1, -1)
    )
    return length_axis if ahead <= behind else -length_axis
