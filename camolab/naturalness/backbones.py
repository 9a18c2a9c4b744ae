"""Frozen hub networks that turn a picture into feature maps."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from camolab import hub
from camolab.networks import Normalise, freeze

INPUT_SIZE = 224


class Backbone(nn.Module):
    """``(B, 3, 224, 224)`` RGB in [0, 1] to ``(B, channels, h, w)``."""

    def __init__(self, name: str, network: nn.Module, channels: int) -> None:
        super().__init__()
        self.name, self.channels = name, channels
        self.network, self.normalise = network, Normalise()

    def forward(self, images: Tensor) -> Tensor:
        return self.network(self.normalise(images))


class _Stages(nn.Module):
    """A convolutional network's last three stages, brought to the middle one's size."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> Tensor:
        fine, middle, coarse = self.network(images)
        return torch.cat([F.avg_pool2d(fine, 2), middle, F.interpolate(coarse, scale_factor=2)], 1)


class _Patches(nn.Module):
    """A vision transformer's patch tokens, as a map."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network, self.side = network, INPUT_SIZE // network.config.patch_size

    def forward(self, images: Tensor) -> Tensor:
        tokens = self.network(images).last_hidden_state[:, -(self.side**2) :]
        return tokens.unflatten(1, (self.side, self.side)).permute(0, 3, 1, 2)


def load_backbone(name: str) -> Backbone:
    """A timm convolutional network, or a transformers vision transformer."""
    network: Any
    if "pretrained_cfg" in hub.read_config(name):
        network = hub.load_timm(name, features_only=True, out_indices=(-3, -2, -1))
        backbone = Backbone(name, _Stages(network), sum(network.feature_info.channels()))
        freeze(backbone, torch.zeros(1, 3, 64, 64))
        return backbone
    network = hub.load_transformers("AutoModel", name, dtype=torch.float32)
    return (
        Backbone(name, _Patches(network), network.config.hidden_size).requires_grad_(False).eval()
    )
