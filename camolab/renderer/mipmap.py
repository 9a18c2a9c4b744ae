"""Filtered texture look-up, so that a far car does not shimmer."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from camolab.renderer.colour import to_linear


@dataclass(frozen=True, eq=False)
class Mipmap:
    """A texture in linear colour at halving sizes. Build it once, and shade many views with it.

    Attributes:
        atlas: ``(3, H, W')``; the full size on the left, smaller levels stacked to its right.
        levels: ``(4, L)`` left, top, width and height of each level in the atlas.
    """

    atlas: Tensor
    levels: Tensor

    @classmethod
    def from_texture(cls, texture: Tensor) -> "Mipmap":
        """From a ``(3, H, W)`` sRGB texture in [0, 1]. Gradients flow back to it."""
        level = full = to_linear(texture)
        height, width = full.shape[1:]
        places, column, top = [(0, 0, width, height)], [], 0
        while min(level.shape[1:]) > 3:
            level = _halve(level)
            places.append((width, top, level.shape[2], level.shape[1]))
            column.append(F.pad(level, (0, width // 2 - level.shape[2])))
            top += level.shape[1]
        column.append(full.new_zeros(3, height - top, width // 2))
        return cls(torch.cat([full, torch.cat(column, 1)], 2), full.new_tensor(places).T)

    def sample(self, uv: Tensor, footprint: Tensor) -> Tensor:
        """Trilinear look-up, giving ``(3, N)`` linear colours.

        Args:
            uv: ``(2, N)`` in [0, 1], from the top left.
            footprint: ``(2, N)`` mean squared change of u and of v from one pixel to the next.
        """
        last = self.levels.shape[1] - 1
        texels = self.levels[2:, 0].square() @ footprint
        detail = (texels.clamp_min(1).log2() / 2).clamp_max(last)
        fine = detail.floor()
        chosen = torch.cat([fine, (fine + 1).clamp_max(last)]).long()
        corner, size = self.levels.gather(1, chosen.expand(4, -1)).split(2)
        inside = torch.minimum((uv.repeat(1, 2) * size).clamp_min(0.5), size - 0.5)
        scale = uv.new_tensor([[2 / self.atlas.shape[2]], [2 / self.atlas.shape[1]]])
        grid = ((corner + inside) * scale - 1).T
        colours = F.grid_sample(self.atlas[None], grid[None, None], align_corners=False)
        sharp, blurred = colours.view(3, 2, -1).unbind(1)
        return sharp.lerp(blurred, detail - fine)


def _halve(level: Tensor) -> Tensor:
    height, width = level.shape[1:]
    if height % 2 or width % 2:
        return F.adaptive_avg_pool2d(level, (height // 2, width // 2))
    return F.avg_pool2d(level, 2)
