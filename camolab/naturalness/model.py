"""DPA, the naturalness model of Li et al. (CVPR 2023).

With feature maps A, an embedding f and five learnt prototypes z for the ratings 1 to 5:

    p = softmax over l of cos(f, z_l)        score = Σ p_l · l

There is no temperature, so a score cannot leave about 1.88 to 4.12.
"""

from dataclasses import dataclass
from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from camolab.naturalness.backbones import INPUT_SIZE, Backbone

LEVELS = 5


@dataclass(frozen=True, eq=False)
class Rating:
    """Attributes:
    distribution: ``(B, 5)`` predicted shares of raters who would choose each level.
    maps: ``(B, K, h, w)`` the last feature maps.
    pooled: ``(B, K)`` their spatial means, on which alone the distribution depends.
    """

    distribution: Tensor
    maps: Tensor
    pooled: Tensor

    @property
    def score(self) -> Tensor:
        """``(B,)`` from 1 (very unnatural) to 5 (very natural)."""
        return self.distribution @ torch.arange(1, LEVELS + 1).to(self.distribution)

    def attention(self) -> Tensor:
        """``(B, h, w)`` maps scaled to a peak of 1. The rating must have been made with gradients.

        Channel k's weight is Σ p_l · ∂p_l/∂A_k, which is the gradient of ½ Σ p_l². Only pooling
        and a linear layer follow A, so one small backward pass replaces one for each level.
        """
        energy = self.distribution.square().sum() / 2
        (weights,) = torch.autograd.grad(energy, self.pooled, create_graph=True)
        heat = torch.einsum("bk,bkhw->bhw", weights, self.maps).relu()
        return heat / heat.amax((1, 2), keepdim=True).clamp_min(1e-12)


class Head(nn.Module):
    """The weights that are ours: from a backbone's feature maps to a rating."""

    def __init__(self, channels: int, *, width: int = 96, embedding: int = 32) -> None:
        super().__init__()
        self.standardise = nn.BatchNorm2d(channels, affine=False)
        self.mix = nn.Sequential(
            nn.Conv2d(channels, width, 1), nn.GELU(), nn.Conv2d(width, width, 1), nn.ReLU()
        )
        self.embed = nn.Linear(width, embedding)
        self.prototypes = nn.Parameter(torch.randn(LEVELS, embedding))

    def forward(self, features: Tensor) -> Rating:
        maps = self.mix(self.standardise(features))
        pooled = maps.mean((2, 3))
        cosines = F.normalize(self.embed(pooled)) @ F.normalize(self.prototypes).T
        return Rating(cosines.softmax(1), maps, pooled)


class DPA(nn.Module):
    """A frozen judge of ``(B, 3, H, W)`` RGB images in [0, 1], differentiable in the images.

    Attributes:
        labels: ``proxy`` if a formula labelled its training images, ``human`` if people did.
        provenance: how it was trained and how it tested.
    """

    def __init__(
        self,
        backbone: Backbone,
        head: Head,
        *,
        labels: Literal["proxy", "human"],
        provenance: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self.backbone, self.head = backbone, head
        self.labels, self.provenance = labels, provenance or {}
        self.requires_grad_(False).eval()

    def train(self, mode: bool = True) -> "DPA":
        """A judge stays frozen, even inside a module that is being trained."""
        return super().train(False)

    def forward(self, images: Tensor) -> Rating:
        return self.head(self.backbone(prepare(images)))

    def score(self, images: Tensor) -> Tensor:
        return self.forward(images).score


def prepare(images: Tensor) -> Tensor:
    """The central square, at the backbone's size."""
    height, width = images.shape[2:]
    side = min(height, width)
    square = images.narrow(2, (height - side) // 2, side).narrow(3, (width - side) // 2, side)
    if side == INPUT_SIZE:
        return square
    return F.interpolate(square, (INPUT_SIZE, INPUT_SIZE), mode="bilinear", antialias=True)
