"""Networks that turn a picture into feature maps."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from camolab import hub
from camolab.errors import InputError
from camolab.networks import Normalise, freeze

INPUT_SIZE = 224


class Backbone(nn.Module):
    """``(B, 3, 224, 224)`` RGB in [0, 1] to ``(B, channels, h, w)``.

    Attributes:
        is_own: its weights are the model's own, and ``name`` is a timm architecture. Otherwise
            it is frozen, and ``name`` is on the hub.
        released_input: it takes pictures as the authors' code gives them: blue first, and
            resized without antialiasing.
    """

    def __init__(self, name: str, network: nn.Module, channels: int, is_own: bool = False) -> None:
        super().__init__()
        self.name, self.channels, self.is_own, self.released_input = name, channels, is_own, False
        self.network, self.normalise = network, Normalise()

    def forward(self, images: Tensor) -> Tensor:
        return self.network(self.normalise(images.flip(1) if self.released_input else images))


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


def load_encoder(name: str) -> tuple[Backbone, nn.Module]:
    """A pretrained timm convolutional network to train whole, and its classifier."""
    if "pretrained_cfg" not in hub.read_config(name):
        raise InputError(f"--backbone {name} is not a timm network; use it with --frozen.")
    network: Any = hub.load_timm(name)
    classifier = network.get_classifier()
    return _encoder(network.pretrained_cfg["architecture"], network), classifier


def blank_encoder(architecture: str) -> Backbone:
    """The same with no weights yet, and no download."""
    import timm

    if architecture not in timm.list_models():
        raise InputError(f"timm has no network called {architecture}; upgrade timm.")
    with torch.random.fork_rng(devices=[]):
        return _encoder(architecture, timm.create_model(architecture))


def _encoder(architecture: str, network: Any) -> Backbone:
    network.reset_classifier(0, "")
    with torch.no_grad():
        maps = network.eval()(torch.zeros(1, 3, INPUT_SIZE, INPUT_SIZE))
    if maps.ndim != 4 or maps.shape[2] != maps.shape[3]:
        raise InputError(f"--backbone {architecture} has no feature maps; choose a ResNet.")
    return Backbone(
        architecture, network.to(memory_format=torch.channels_last), maps.shape[1], True
    )


def load_backbone(name: str) -> Backbone:
    """Frozen: a timm convolutional network, or a transformers vision transformer."""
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
