"""DPA, the naturalness model of Li et al. (CVPR 2023).

With feature maps A, an embedding f and five learnt prototypes z for the ratings 1 to 5:

    p = softmax over l of cos(f, z_l)        score = Σ p_l · l

There is no temperature, so a score cannot leave about 1.88 to 4.12.
"""

from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from camolab.devices import constant
from camolab.naturalness.backbones import INPUT_SIZE, Backbone

LEVELS = 5
LABELS = "proxy", "human"


@dataclass(frozen=True, eq=False)
class Rating:
    """Attributes:
    distribution: ``(B, 5)`` predicted shares of raters who would choose each level.
    maps: ``(B, K, h, w)`` the last feature maps.
    pooled: ``(B, K)`` their spatial means, on which alone the distribution depends.
    cosines: ``(B, 5)`` with the prototypes; None from a plain regression.
    """

    distribution: Tensor
    maps: Tensor
    pooled: Tensor
    cosines: Tensor | None

    @property
    def score(self) -> Tensor:
        """``(B,)`` from 1 (very unnatural) to 5 (very natural)."""
        return self.distribution @ constant(range(1, LEVELS + 1), self.distribution)

    def attention(self) -> Tensor:
        """``(B, h, w)`` maps scaled to a peak of 1. The rating must have been made with gradients.

        Channel k's weight is Σ p_l · ∂p_l/∂A_k, which is the gradient of ½ Σ p_l². Only pooling
        and a linear layer follow A, so one small backward pass replaces one for each level. A
        regression has no levels, and its weights are the gradient of its score.
        """
        energy = self.score if self.cosines is None else self.distribution.square() / 2
        heat = self._heat(energy, differentiable=True)
        return heat / heat.amax((1, 2), keepdim=True).clamp_min(1e-12)

    def released_attention(self, human: Tensor) -> Tensor:
        """``(B, 224, 224)`` as the authors' code makes them, from ``(B, 5)`` human ratings.

        The weights are the cosines' gradients, held constant, and one scale serves the batch.
        """
        energy = self.score if self.cosines is None else self.cosines * human
        heat = self._heat(energy, differentiable=False)[:, None]
        heat = F.interpolate(heat, (INPUT_SIZE, INPUT_SIZE), mode="bilinear")[:, 0]
        return (heat - heat.min()) / (heat.max() - heat.min()).clamp_min(1e-12)

    def _heat(self, energy: Tensor, *, differentiable: bool) -> Tensor:
        (weights,) = torch.autograd.grad(
            energy.sum(), self.pooled, create_graph=differentiable, retain_graph=True
        )
        return torch.einsum("bk,bkhw->bhw", weights, self.maps).relu()


class Head(nn.Module):
    """From a backbone's feature maps to a rating.

    Args:
        width: channels of two layers that adapt a frozen backbone's maps; 0 for none.
        regression: predict one number, with no prototypes. Its "distribution" is split between
            the two nearest levels.
    """

    def __init__(
        self, channels: int, *, width: int = 96, embedding: int = 32, regression: bool = False
    ) -> None:
        super().__init__()
        self.standardise = nn.BatchNorm2d(channels, affine=False) if width else nn.Identity()
        self.mix = nn.Sequential()
        if width:
            first, second = nn.Conv2d(channels, width, 1), nn.Conv2d(width, width, 1)
            self.mix = nn.Sequential(first, nn.GELU(), second, nn.ReLU())
        self.embed = nn.Linear(width or channels, 1 if regression else embedding)
        self.prototypes = None if regression else nn.Parameter(torch.randn(LEVELS, embedding))

    def forward(self, features: Tensor) -> Rating:
        maps = self.mix(self.standardise(features))
        pooled = maps.mean((2, 3))
        if self.prototypes is None:
            gaps = (LEVELS - 1) * self.embed(pooled).sigmoid() - constant(range(LEVELS), pooled)
            return Rating((1 - gaps.abs()).relu(), maps, pooled, None)
        cosines = F.normalize(self.embed(pooled)) @ F.normalize(self.prototypes).T
        return Rating(cosines.softmax(1), maps, pooled, cosines)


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
        labels: str,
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
        return self.head(self._features(images))

    def score(self, images: Tensor) -> Tensor:
        return self.forward(images).score

    def explain(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Scores, distributions and attention maps, with no pass back through the backbone."""
        with torch.enable_grad():
            rating = self.head(self._features(images.detach()).requires_grad_())
            return rating.score.detach(), rating.distribution.detach(), rating.attention().detach()

    def _features(self, images: Tensor) -> Tensor:
        return self.backbone(prepare(images, antialias=not self.backbone.released_input))


def prepare(images: Tensor, *, antialias: bool = True) -> Tensor:
    """The central square, at the backbone's size."""
    height, width = images.shape[2:]
    side = min(height, width)
    square = images.narrow(2, (height - side) // 2, side).narrow(3, (width - side) // 2, side)
    if side == INPUT_SIZE:
        return square
    return F.interpolate(square, (INPUT_SIZE, INPUT_SIZE), mode="bilinear", antialias=antialias)


def rating_distribution(scores: Tensor) -> Tensor:
    """``(N, 5)``: for each mean, the widest distribution that has it.

    Cosines bound how peaked DPA's distribution can be. A narrower target would pull its score
    away from the label.
    """
    levels = torch.arange(1.0, LEVELS + 1)
    table = (torch.linspace(-3, 3, 2001)[:, None] * levels).softmax(1)
    return table[torch.searchsorted(table @ levels, scores).clamp_max(len(table) - 1)]
