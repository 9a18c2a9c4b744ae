"""A mesh made ready to paint."""

import copy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from camolab.errors import InputError
from camolab.files import PathLike
from camolab.renderer.car import build_car
from camolab.renderer.car_styles import STYLES
from camolab.renderer.exposure import measure_exposure
from camolab.renderer.layout import Layout
from camolab.renderer.loading import load_mesh
from camolab.renderer.mesh import Mesh
from camolab.renderer.paint_area import choose_paint_area
from camolab.renderer.placement import place
from camolab.renderer.surface import Surface


@dataclass(eq=False)
class Vehicle:
    """A mesh that stands on the origin, facing +x, with its paintable area laid out.

    Attributes:
        painted: ``(F,)`` bool, the faces that take the camouflage.
        openness: ``(F, 3)`` share of the sky that reaches each corner.
        painted_share: how much of the vehicle, as seen from all round, is paintable.
    """

    mesh: Mesh
    painted: np.ndarray
    openness: np.ndarray
    painted_share: float

    def __post_init__(self) -> None:
        self.layout = Layout.unfold(self.mesh, self.painted)

    @classmethod
    def from_mesh(cls, mesh: Mesh, *, paint: str = "full") -> "Vehicle":
        """From a mesh that is already placed. ``paint`` is as in :func:`load_vehicle`."""
        openness, prominence = measure_exposure(mesh)
        painted = choose_paint_area(mesh, paint, prominence)
        return cls(mesh, painted, openness, float(prominence[painted].sum()))

    @property
    def centre(self) -> tuple[float, float, float]:
        return 0.0, 0.0, float(self.mesh.bounds[1, 2]) / 2

    def reshaped(self, mesh: Mesh, surface: Surface) -> "Vehicle":
        """A copy with other geometry. It keeps this layout, so the same textures fit it."""
        other = copy.copy(self)
        other.mesh, other.surface = mesh, surface
        return other

    @cached_property
    def surface(self) -> Surface:
        return Surface(self.mesh, self.painted, self.layout.uv, self.openness)


def load_vehicle(
    source: PathLike = "sedan",
    *,
    paint: str = "full",
    units: str | None = None,
    up: str | None = None,
    forward: str | None = None,
) -> Vehicle:
    """A built-in car or a mesh file.

    Args:
        source: ``sedan``, ``hatchback`` or ``suv``; an OBJ, GLB, glTF, PLY or STL file; or a
            folder that holds one.
        paint: ``full``; panels such as ``bonnet,roof,doors``; material names; or the path of
            a list of 1-based face numbers.
        units, up, forward: as in :func:`~camolab.renderer.placement.place`.
    """
    if str(source) in STYLES:
        if units or up or forward:
            raise InputError("--units, --up and --forward are for mesh files; leave them out.")
        mesh = place(build_car(STYLES[str(source)]), units="m", up="z", forward="x")
    else:
        mesh = place(load_mesh(Path(source)), units=units, up=up, forward=forward)
    return Vehicle.from_mesh(mesh, paint=paint)
