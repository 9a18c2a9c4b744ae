"""The paints that a result is judged beside."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from camolab.renderer import Layout
from camolab.renderer.colour import to_srgb
from camolab.renderer.mesh import PLAIN_COLOUR

_CELL_METRES = 0.1
_TEXELS_PER_CELL = 8


def plain_paint() -> Tensor:
    """White, for a mesh whose own paint is the thing being judged."""
    return to_srgb(torch.tensor(PLAIN_COLOUR))[:, None, None].repeat(1, 4, 4)


def random_paint(layout: Layout, random: np.random.Generator) -> Tensor:
    """A mosaic of 10 cm squares in uniformly random colours."""
    columns, rows = (max(round(side / _CELL_METRES), 1) for side in layout.size)
    cells = torch.tensor(random.integers(0, 256, (1, 3, rows, columns)) / 255, dtype=torch.float32)
    return F.interpolate(cells, scale_factor=_TEXELS_PER_CELL)[0]
