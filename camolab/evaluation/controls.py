"""The paints that a result is judged beside."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from camolab.renderer import Layout, Vehicle
from camolab.renderer.baking import own_paint
from camolab.renderer.colour import to_srgb
from camolab.renderer.mesh import PLAIN_COLOUR
from camolab.scenarios.artwork import cartoon, woodland

CONTROLS = "clean", "painting", "random", "military"
_CELL_METRES = 0.1
_TEXELS_PER_CELL = 8
_WIDTH = 1024


def plain_paint() -> Tensor:
    """White, for a mesh whose own paint is the thing being judged."""
    return to_srgb(torch.tensor(PLAIN_COLOUR))[:, None, None].repeat(1, 4, 4)


def random_paint(layout: Layout, random: np.random.Generator) -> Tensor:
    """A mosaic of 10 cm squares in uniformly random colours."""
    columns, rows = (max(round(side / _CELL_METRES), 1) for side in layout.size)
    cells = torch.tensor(random.integers(0, 256, (1, 3, rows, columns)) / 255, dtype=torch.float32)
    return F.interpolate(cells, scale_factor=_TEXELS_PER_CELL)[0]


def control_paint(name: str, vehicle: Vehicle, random: np.random.Generator) -> Tensor:
    """One of ``CONTROLS``: paints that no optimiser touched."""
    if name == "random":
        return random_paint(vehicle.layout, random)
    canvas = vehicle.layout.canvas(_WIDTH)
    if name == "clean":
        return own_paint(vehicle, canvas)
    picture, size = (cartoon(random), 1.0) if name == "painting" else (woodland(random), 2.5)
    return torch.from_numpy(canvas.decal(picture, size=size)).permute(2, 0, 1).contiguous()
