"""Filtered texture look-up, so that a far car does not shimmer.

Texels should be averaged as light, not as sRGB values, but the true curve over a whole texture
costs more than shading a view. (value + 0.3)³ is almost proportional to light, up to a constant
that averaging ignores, and takes two multiplications. Texels are averaged in that form, and only
the samples go through the true curve. A flat colour comes out exactly.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from camolab.devices import constant
from camolab.renderer.colour import to_linear

_LIFT = 0.3

Place = tuple[int, int, int, int]


@dataclass(frozen=True, eq=False)
class Taps:
    """``(1, 2, N, 2)`` places in an atlas, two for each sample, and their ``(2, N)`` weights."""

    grid: Tensor
    weights: Tensor


@dataclass(frozen=True, eq=False)
class Mipmap:
    """A texture at halving sizes. Build it once, and shade many views with it.

    Attributes:
        atlas: ``(3, H', W)``; the full size on top, smaller levels side by side beneath it.
        places: left, top, width and height of each level in the atlas.
    """

    atlas: Tensor
    places: list[Place]

    @classmethod
    def from_texture(cls, texture: Tensor) -> "Mipmap":
        """From a ``(3, H, W)`` sRGB texture in [0, 1]. Gradients flow back to it."""
        height, width = texture.shape[1:]
        places, left = [(0, 0, width, height)], 0
        while min(places[-1][2:]) > 15:
            places.append((left, height, places[-1][2] // 2, places[-1][3] // 2))
            left += places[-1][2]
        return cls(_Pyramid.apply(texture, places), places)

    def locate(self, uv: Tensor, footprint: Tensor) -> Taps:
        """Where to read for a trilinear look-up. It holds for every texture of this size.

        Args:
            uv: ``(2, N)`` in [0, 1], from the top left.
            footprint: ``(2, N)`` mean squared change of u and of v from one pixel to the next.
        """
        levels = constant(self.places, uv).T
        last, full = len(self.places) - 1, levels[2:, :1]
        detail = (full.square() * footprint).sum(0).clamp(1, 4**last).log2() / 2
        fine = detail.floor()
        chosen = torch.cat([fine, (fine + 1).clamp_max(last)])
        corner, size = levels.gather(1, chosen.long().expand(4, -1)).split(2)
        inside = ((uv * full).repeat(1, 2) * chosen.neg().exp2()).clamp_min(0.5)
        scale = constant([[2 / self.atlas.shape[2]], [2 / self.atlas.shape[1]]], uv)
        grid = ((corner + inside.minimum(size - 0.5)) * scale - 1).T
        return Taps(
            grid.reshape(1, 2, -1, 2).contiguous(), torch.stack([1 - detail + fine, detail - fine])
        )

    def read(self, taps: Taps) -> Tensor:
        """``(3, N)`` linear colours."""
        cubes = F.grid_sample(self.atlas.unsqueeze(0), taps.grid, align_corners=False).squeeze(0)
        return to_linear(((cubes * taps.weights).sum(1).log() / 3).exp() - _LIFT)

    def sample(self, uv: Tensor, footprint: Tensor) -> Tensor:
        return self.read(self.locate(uv, footprint))


class _Pyramid(torch.autograd.Function):
    """Builds the atlas in place; autograd's pooling and joining would copy it many times."""

    @staticmethod
    def forward(ctx: Any, texture: Tensor, places: list[Place]) -> Tensor:
        height, width = texture.shape[1:]
        atlas = texture.new_empty(3, height + height // 2, width)
        atlas[:, height:] = 0
        levels = _levels(atlas, places)
        torch.add(texture, _LIFT, out=levels[0]).pow_(3)
        for fine, coarse in pairwise(levels):
            rows = _row_pairs(fine, coarse)
            rows = rows[:, :, 0] + rows[:, :, 1]
            torch.add(rows[..., ::2], rows[..., 1::2], out=coarse).div_(4)
        ctx.save_for_backward(texture)
        ctx.places = places
        return atlas

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        # Only look-ups read an atlas, so its gradient is theirs to hand over, and ours to reuse.
        levels = _levels(gradients[0], ctx.places)
        for coarse, fine in pairwise(reversed(levels)):
            doubled = torch.view_as_real(torch.complex(coarse, coarse)).flatten(2)
            _row_pairs(fine, coarse).add_(doubled[:, :, None], alpha=0.25)
        root = torch.add(levels[0].new_full((), _LIFT * 3**0.5), ctx.saved_tensors[0], alpha=3**0.5)
        return root.square_().mul_(levels[0]), None


def _levels(atlas: Tensor, places: list[Place]) -> list[Tensor]:
    return [
        atlas[:, top : top + rows, left : left + columns] for left, top, columns, rows in places
    ]


def _row_pairs(fine: Tensor, coarse: Tensor) -> Tensor:
    """``(3, h, 2, 2w)``: the texels of ``fine`` that make up ``coarse``, less any odd edge."""
    _, height, width = coarse.shape
    return fine[:, : 2 * height, : 2 * width].unflatten(1, (height, 2))
