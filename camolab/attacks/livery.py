"""A few flat colours, laid out by a smooth field: the look of a vinyl wrap."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from camolab.attacks.method import Method, Task
from camolab.errors import check_range
from camolab.renderer import Canvas

# Shades of one hue can draw light and shadow, and hide a car better than unrelated colours.
_RAMP = (
    (0.04, 0.04, 0.04),
    (0.42, 0.17, 0.1),
    (0.8, 0.4, 0.22),
    (0.95, 0.66, 0.48),
    (0.97, 0.95, 0.9),
)
_FIRST_SPREAD, _STRONGEST = 0.03, 0.6
_SHARPNESS, _BACKWARD_SHARPNESS, _FINAL_SHARPNESS = 25.0, 12.0, 1e4
_PALETTE_RATE = 0.01
_REFINEMENT = 3
_FINAL_WIDTH = 2048


class Livery(Method):
    """Each colour has a strength that varies smoothly through space, and the strongest shows.

    The field fills the vehicle's volume, not its texture, so shapes run on across panel edges.
    Edges are crisp going forward, and soft going back so that a shape can appear anywhere.
    """

    name = "livery"

    @dataclass(frozen=True, kw_only=True)
    class Options(Method.Options):
        colours: int = 5
        cell: float = 0.05
        symmetric: bool = True
        learning_rate: float = 0.06

        def __post_init__(self) -> None:
            check_range("--option colours", self.colours, 2, 12)
            check_range("--option cell", self.cell, 0.04, 2)
            super().__post_init__()

    def __init__(self, task: Task, options: Options, random: np.random.Generator) -> None:
        super().__init__(task, options, random)
        low, high = torch.tensor(self.canvas.layout.mesh.bounds)
        if options.symmetric:
            low[1] = 0
        self._low, self._extent = low, high - low
        knots = (self._extent / options.cell).ceil().long().clamp(1, 120).flip(0) + 3
        start = random.normal(0, _FIRST_SPREAD, (options.colours, *knots.tolist()))
        self.field = nn.Parameter(torch.tensor(start, dtype=torch.float32))
        places = np.linspace(0, 1, options.colours)
        palette = np.stack(
            [np.interp(places, np.linspace(0, 1, len(_RAMP)), c) for c in np.transpose(_RAMP)], 1
        )
        self.palette = nn.Parameter(torch.tensor(palette, dtype=torch.float32))

    def texture(self) -> Tensor:
        return self._draw(self.canvas, _SHARPNESS)

    def final_texture(self) -> Tensor:
        width = max(_FINAL_WIDTH, self.canvas.shape[1])
        return self._draw(self.canvas.layout.canvas(width), _FINAL_SHARPNESS)

    def parameter_groups(self) -> Iterable[dict[str, Any]]:
        return [
            {"params": [self.field], "lr": self.options.learning_rate},
            {"params": [self.palette], "lr": _PALETTE_RATE},
        ]

    def project(self, progress: float) -> None:
        self.palette.clamp_(0.03, 0.97)
        self.field.sub_(self.field.mean(0)).clamp_(-_STRONGEST, _STRONGEST)

    def _draw(self, canvas: Canvas, sharpness: float) -> Tensor:
        texels = canvas.mask.flatten().nonzero()[:, 0]
        points = canvas.positions.flatten(1)[:, texels].T
        if self.options.symmetric:
            points[:, 1].abs_()
        grid = ((points - self._low) / self._extent * 2 - 1).to(self.field)
        strengths = F.grid_sample(
            _smooth(self.field, 1 if canvas is self.canvas else _REFINEMENT)[None],
            grid[None, None, None],
            padding_mode="border",
            align_corners=True,
        ).view(len(self.field), -1)
        soft = (strengths * _BACKWARD_SHARPNESS).softmax(0)
        shares = (strengths.detach() * sharpness).softmax(0) + (soft - soft.detach())
        sheet = self.field.new_zeros(3, canvas.mask.numel())
        sheet = sheet.scatter(1, texels.to(grid.device).expand(3, -1), self.palette.T @ shares)
        return canvas.pad(sheet.view(3, *canvas.shape))


def _smooth(field: Tensor, refinement: int) -> Tensor:
    """The cubic B-spline through a ``(K, D, H, W)`` grid of knots, on a finer grid."""
    for _ in range(3):
        knots = field.shape[1]
        places = torch.linspace(1, knots - 2, (knots - 3) * refinement + 1)
        gap = (places - torch.arange(knots)[:, None]).abs()
        basis = ((2 - gap).relu() ** 3 - 4 * (1 - gap).relu() ** 3) / 6
        field = field.movedim(1, -1) @ basis.to(field)
    return field
