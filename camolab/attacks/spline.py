"""Values that vary smoothly over a vehicle, so that shapes run across panel edges."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_MOST_CELLS = {2: 400, 3: 120}


class SplineField(nn.Module):
    """From a ``(K, *knots)`` grid to its cubic B-spline's values on a finer one.

    Args:
        bounds: ``(2, D)`` in metres, for a surface or a volume.
        cells: ``(D,)`` the distance between knots along each axis.
        step: the finer grid's spacing, at most.
    """

    def __init__(self, bounds: Tensor, cells: Tensor, step: float) -> None:
        super().__init__()
        extent = bounds[1] - bounds[0]
        counts = (extent / cells).ceil().long().clamp(1, _MOST_CELLS[len(cells)])
        refinements = (extent / counts / step).ceil().long()
        self.knots: list[int] = (counts + 3).flip(0).tolist()
        for axis, refinement in enumerate(refinements.flip(0).tolist()):
            knots = self.knots[axis]
            places = torch.linspace(1, knots - 2, (knots - 3) * refinement + 1)
            gap = (places - torch.arange(knots)[:, None]).abs()
            basis = ((2 - gap).relu() ** 3 - 4 * (1 - gap).relu() ** 3) / 6
            self.register_buffer(f"basis{axis}", basis, persistent=False)

    def forward(self, field: Tensor) -> Tensor:
        for axis in range(len(self.knots)):
            field = field.movedim(1, -1) @ self.get_buffer(f"basis{axis}")
        return field


class Reader(nn.Module):
    """From ``K`` grids that span ``bounds`` to their ``(K, N)`` values at ``(N, D)`` points."""

    def __init__(self, points: Tensor, bounds: Tensor) -> None:
        super().__init__()
        places, axes = (points - bounds[0]) / (bounds[1] - bounds[0]) * 2 - 1, points.shape[1]
        self.grid: Tensor = nn.Buffer(places.view(*[1] * axes, -1, axes), persistent=False)

    def forward(self, grids: Tensor) -> Tensor:
        values = F.grid_sample(grids[None], self.grid, padding_mode="border", align_corners=True)
        return values.view(len(grids), -1)
