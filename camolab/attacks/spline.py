"""Values that vary smoothly over a vehicle, so that shapes run across panel edges."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_MOST_CELLS = {2: 400, 3: 120}


class SplineField(nn.Module):
    """From a ``(K, *knots)`` grid to its cubic B-spline's ``(K, N)`` values at some points.

    Args:
        points, bounds: ``(N, D)`` and ``(2, D)`` in metres, for a surface or a volume.
        cells: ``(D,)`` the distance between knots along each axis.
        step: the spline is exact at this spacing, and linear in between.
    """

    def __init__(self, points: Tensor, bounds: Tensor, cells: Tensor, step: float) -> None:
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
        grid = ((points - bounds[0]) / extent * 2 - 1).view(*[1] * len(cells), -1, len(cells))
        self.grid: Tensor = nn.Buffer(grid, persistent=False)

    def forward(self, field: Tensor) -> Tensor:
        for axis in range(len(self.knots)):
            field = field.movedim(1, -1) @ self.get_buffer(f"basis{axis}")
        values = F.grid_sample(field[None], self.grid, padding_mode="border", align_corners=True)
        return values.view(len(field), -1)
