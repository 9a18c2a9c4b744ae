"""The looks that a livery can take. Each turns a field of numbers and a palette into paint.

A style can draw nothing but its own look, whatever the optimiser does to the field.
"""

import math
from typing import Any, ClassVar

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from camolab.attacks.pixels import lay_out, picture_or
from camolab.attacks.spline import Reader, SplineField
from camolab.renderer import Canvas, Vehicle
from camolab.renderer.baking import own_paint
from camolab.scenarios.artwork import cartoon
from camolab.scenarios.sky import noise

Shades = tuple[tuple[float, float, float], ...]
# Shades of one hue can draw light and shadow, and hide a car better than unrelated colours.
_COPPER = (
    (0.04, 0.04, 0.04),
    (0.42, 0.17, 0.1),
    (0.8, 0.4, 0.22),
    (0.95, 0.66, 0.48),
    (0.97, 0.95, 0.9),
)
_WALNUT = (
    (0.04, 0.03, 0.03),
    (0.24, 0.11, 0.07),
    (0.48, 0.23, 0.13),
    (0.68, 0.38, 0.23),
    (0.85, 0.6, 0.45),
)
_RUST = (0.08, 0.05, 0.04), (0.3, 0.14, 0.08), (0.6, 0.29, 0.12), (0.78, 0.5, 0.28)
_GAIN = 4.0
PRINTABLE = 0.03, 0.97


class Style(nn.Module):
    """A style on one canvas. Unless a subclass says otherwise, its field is a smooth volume.

    Args:
        seed: decides whatever is random and not optimised, alike on every canvas.
        is_final: the canvas is the one that is saved, so edges may be as sharp as its texels.

    Attributes:
        defaults: of the options that depend on the style.
        shades, palette_rate: where a learnt palette starts, and its learning rate. A style with
            a rate of 0 takes no palette.
        fineness: texels that it is optimised on, for each that the task's canvas has across.
        is_free: it can draw any picture.
        bounds, shape: of its field.
        texels: ``(N,)`` flat indices of the canvas's painted texels.
        nearest: for every texel of the canvas, which of those it shows.
    """

    defaults: ClassVar[dict[str, float]]
    shades: ClassVar[Shades] = _COPPER
    palette_rate: ClassVar[float] = 0.01
    fineness: ClassVar[float] = 1
    is_free: ClassVar[bool] = False
    shape: tuple[int, ...]

    def __init__(
        self, vehicle: Vehicle, canvas: Canvas, options: Any, seed: int, *, is_final: bool
    ) -> None:
        super().__init__()
        self.options, self.is_final = options, is_final
        self.texels: Tensor = nn.Buffer(canvas.mask.flatten().nonzero()[:, 0], persistent=False)
        places = (canvas.mask.flatten().cumsum(0) - 1).view(1, *canvas.shape)
        self.nearest: Tensor = nn.Buffer(canvas.pad(places).flatten(), persistent=False)
        points = self._painted(canvas.positions).T
        bounds = torch.tensor(vehicle.mesh.bounds)
        if options.symmetric:
            points[:, 1].abs_()
            bounds[0, 1] = 0
        self._lay_field(points, bounds)
        self._prepare(vehicle, canvas, np.random.default_rng(seed))

    def forward(self, field: Tensor, palette: Tensor) -> Tensor:
        """``(3, N)`` colours of the painted texels, from a ``(K, 3)`` palette, darkest first."""
        raise NotImplementedError

    def tidy(self, field: Tensor, rate: float) -> None:
        """Change the field in place, after a step at this learning rate."""

    def _lay_field(self, points: Tensor, bounds: Tensor) -> None:
        cell = self.options.cell
        cells = torch.tensor([cell * self.options.stretch, cell, cell])[: points.shape[1]]
        self.spline = SplineField(bounds, cells, 0.012 if self.is_final else 0.06)
        self.read, self.bounds = Reader(points, bounds), bounds
        self.shape = self._channels(), *self.spline.knots

    def _channels(self) -> int:
        return 1

    def _prepare(self, vehicle: Vehicle, canvas: Canvas, random: np.random.Generator) -> None:
        """Work out what the field does not change."""

    def _painted(self, sheet: Tensor) -> Tensor:
        return sheet.flatten(1)[:, self.texels]


class Flow(Style):
    """Satin streaks that run along the body, shaded through the palette."""

    defaults: ClassVar = {"cell": 0.022, "stretch": 12.0, "learning_rate": 0.1}

    def _lay_field(self, points: Tensor, bounds: Tensor) -> None:
        super()._lay_field(*_unwrap(points, bounds))

    def forward(self, field: Tensor, palette: Tensor) -> Tensor:
        return _ramp(palette, self.read(self.spline(field))[0])


class Wood(Flow):
    """Long streaks, and a fine grain that is kept only where the attack keeps asking for it.

    Streaks alone leave a near car recognisable from the side, where its wheels show.
    """

    defaults: ClassVar = {"cell": 0.022, "stretch": 20.0, "learning_rate": 0.06}
    shades, palette_rate, fineness = _WALNUT, 0.003, 1.5
    _GRAIN_CELL, _GRAIN_COST, _DECAY = 0.016, 0.15, 0.1

    def _lay_field(self, points: Tensor, bounds: Tensor) -> None:
        super()._lay_field(points, bounds)
        step = self._GRAIN_CELL / 2 if self.is_final else 0.06
        self.grain = SplineField(self.bounds, torch.full((2,), self._GRAIN_CELL), step)
        self.sizes = [math.prod(spline.knots) for spline in (self.spline, self.grain)]
        self.shape = (sum(self.sizes),)

    def forward(self, field: Tensor, palette: Tensor) -> Tensor:
        streaks, grain = (
            spline(part.view(1, *spline.knots))
            for spline, part in zip((self.spline, self.grain), field.split(self.sizes), strict=True)
        )
        streaks = F.interpolate(streaks[None], grain.shape[1:], mode="bilinear", align_corners=True)
        colours = _ramp(palette, (streaks + self.options.grain * grain).flatten())
        return self.read(colours.view(3, *grain.shape[1:]))

    def tidy(self, field: Tensor, rate: float) -> None:
        grain = field.mul_(1 - self._DECAY * rate).split(self.sizes)[1]
        grain.copy_(F.softshrink(grain, self._GRAIN_COST * rate))


class Mural(Flow):
    """A painting in any colours, of whatever the attack finds useful."""

    defaults: ClassVar = {"cell": 0.015, "stretch": 1.0, "learning_rate": 0.07}
    palette_rate, is_free = 0, True

    def _channels(self) -> int:
        return 3

    def forward(self, field: Tensor, palette: Tensor) -> Tensor:
        return _printable((2 * _GAIN * self.read(self.spline(field))).sigmoid())


class Camo(Style):
    """Flat colours, each with its own strength, of which the strongest shows.

    Edges are crisp going forward, and soft going back so that a shape can appear anywhere.
    """

    defaults: ClassVar = {"cell": 0.05, "stretch": 1.0, "learning_rate": 0.06}

    def _channels(self) -> int:
        return self.options.colours

    def forward(self, field: Tensor, palette: Tensor) -> Tensor:
        strengths = self.read(self.spline(field))
        soft = (12 * strengths).softmax(0)
        crisp = (strengths.detach() * (1e4 if self.is_final else 25)).softmax(0)
        return palette.T @ (crisp + (soft - soft.detach()))

    def tidy(self, field: Tensor, rate: float) -> None:
        field.sub_(field.mean(0))  # Only the differences between strengths show.


class Facets(Style):
    """Triangles, each in one shade of the palette."""

    defaults: ClassVar = {"cell": 0.08, "stretch": 2.2, "learning_rate": 0.06}

    def _lay_field(self, points: Tensor, bounds: Tensor) -> None:
        points, (low, high) = _unwrap(points, bounds)
        cells = torch.tensor([self.options.stretch, 1]) * self.options.cell
        along, row = ((points - low) / cells).T
        column = along + row / 2
        columns, rows = ((high - low) / cells + 1).long().tolist()
        diamonds = row.long() * (columns + rows) + column.long()
        self.facets: Tensor = nn.Buffer(2 * diamonds + (column % 1 > row % 1), persistent=False)
        self.shape = 1, 2 * rows * (columns + rows)

    def forward(self, field: Tensor, palette: Tensor) -> Tensor:
        return _ramp(palette, field[0]).index_select(1, self.facets)


class Weathered(Style):
    """The vehicle's own paint, worn through to rust."""

    defaults: ClassVar = {"cell": 0.05, "stretch": 1.5, "learning_rate": 0.05}
    shades = _RUST

    def _prepare(self, vehicle: Vehicle, canvas: Canvas, random: np.random.Generator) -> None:
        grain = cv2.resize(noise(random, (704, 1024), (44, 64)), canvas.shape[::-1])
        self.grain: Tensor = nn.Buffer(
            self._painted(torch.from_numpy(grain)[None])[0], persistent=False
        )
        self.base: Tensor = nn.Buffer(self._painted(own_paint(vehicle, canvas)), persistent=False)

    def forward(self, field: Tensor, palette: Tensor) -> Tensor:
        wear = self.read(self.spline(field))[0] + 0.07 * self.grain
        soft, crisp = ((sharpness * (wear + 0.08)).sigmoid() for sharpness in (8, 40))
        return self.base.lerp(_ramp(palette, 0.2 - wear), crisp.detach() + (soft - soft.detach()))


class Artwork(Style):
    """A picture, warped by a few centimetres and shaded."""

    defaults: ClassVar = {"cell": 0.05, "stretch": 1.0, "learning_rate": 0.06}
    palette_rate = 0
    _REACH = 0.12

    def _channels(self) -> int:
        return 3

    def _prepare(self, vehicle: Vehicle, canvas: Canvas, random: np.random.Generator) -> None:
        picture = picture_or(self.options.picture, lambda: cartoon(random))
        self.sheet: Tensor = nn.Buffer(
            lay_out(canvas, picture, self.options.size), persistent=False
        )
        height, width = canvas.shape
        places = torch.stack([self.texels % width, self.texels // width]) + 0.5
        scale = torch.tensor([[2 / width], [2 / height]])
        self.places: Tensor = nn.Buffer(places * scale - 1, persistent=False)
        self.reach: Tensor = nn.Buffer(self._REACH / canvas.texel_size * scale, persistent=False)

    def forward(self, field: Tensor, palette: Tensor) -> Tensor:
        shift, light = self.read(self.spline(field)).split([2, 1])
        grid = (self.places + self.reach * shift).T[None, None]
        colours = F.grid_sample(self.sheet[None], grid, padding_mode="border", align_corners=False)
        return (_printable(colours[0, :, 0]).logit() + _GAIN * light).sigmoid()


STYLES: dict[str, type[Style]] = {
    kind.__name__.lower(): kind for kind in (Wood, Flow, Camo, Facets, Weathered, Artwork, Mural)
}


def _unwrap(points: Tensor, bounds: Tensor) -> tuple[Tensor, Tensor]:
    """Points and their bounds in two coordinates: along the body, and round it from the roof.

    The first is sheared toward the ends, so that the nose and the tail do not collapse to a line.
    """
    (x, y, z), (nose, side, top) = points.T, bounds[1].tolist()
    girth = top + side
    along = x - 0.6 * (x / nose) ** 3 * (z + y.abs() - 0.7 * girth)
    around = (top - z + y.abs()).copysign(y)
    reach = torch.tensor([nose + 0.42 * girth, girth])
    limits = torch.stack([-reach, reach])
    limits[0, 1] *= bounds[0, 1] < 0
    return torch.stack([along, around], 1).clamp(*limits), limits


def _printable(colours: Tensor) -> Tensor:
    """Colours in [0, 1], squeezed away from the black and the white that no printer reaches."""
    darkest, lightest = PRINTABLE
    return darkest + (lightest - darkest) * colours


def _ramp(palette: Tensor, values: Tensor) -> Tensor:
    """``(3, N)``: the palette's colours blended in order as ``(N,)`` values rise through zero."""
    places = (_GAIN * values).sigmoid() * (len(palette) - 1)
    steps = torch.arange(len(palette), device=palette.device)[:, None]
    return palette.T @ (1 - (places - steps).abs()).relu()
