"""AdvCam (Duan et al., CVPR 2020): an attack hidden in a style, such as rust."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from camolab import hub
from camolab.attacks.method import Method, Task
from camolab.attacks.pixels import differences, lay_out, picture_or
from camolab.attacks.step import Step
from camolab.errors import InputError
from camolab.networks import Normalise, freeze
from camolab.renderer.baking import own_paint
from camolab.scenarios.artwork import rust

_VGG, _STAND_IN = "timm/vgg19.tv_in1k", "timm/resnet18.a1_in1k"
_CONTENT_STAGE = 3
# The change is a sum of layers, texels to a cell: share of the learning rate. On single texels
# alone, a short run matches a style's statistics with static.
_SCALES = {1: 0.15, 4: 0.5, 16: 1.0}


class AdvCam(Method):
    """L = content + style + smoothness + λ·L_adv, inside a mask, from the vehicle's own paint.

    The first three see the texture itself. Each is divided by its value between the content and
    the style pictures, which calibrates the weights for any feature network.
    """

    name = "advcam"

    @dataclass(frozen=True, kw_only=True)
    class Options(Method.Options):
        learning_rate: float = 0.06
        picture: str = ""
        size: float = 1.5
        mask: str = ""
        network: str = ""
        content: float = 0.05
        style: float = 1.0
        smoothness: float = 0.05
        attack: float = 0.01
        target: str = ""

    def __init__(self, task: Task, options: Options, random: np.random.Generator) -> None:
        super().__init__(task, options, random)
        device = task.views.device
        # Not a child: it has no place in checkpoints.
        self._network = self._load_network(options.network).to(device).__call__
        self._content = own_paint(task.views.vehicle, self.canvas).to(device)
        style = lay_out(
            self.canvas, picture_or(options.picture, lambda: rust(random)), options.size
        ).to(device)
        drawn = picture_or(options.mask, lambda: np.ones((1, 1, 3), np.float32)).mean(2)
        allowed = cv2.resize(drawn, self.canvas.shape[::-1], interpolation=cv2.INTER_AREA) > 0.5
        self._mask = (torch.from_numpy(allowed) & self.canvas.mask).float().to(device)
        if not self._mask.any():
            raise InputError(
                f"The mask {options.mask} leaves nothing to paint; make the area white."
            )
        self.layers = nn.ParameterList(
            torch.zeros(1, 3, *(max(side // scale, 1) for side in self.canvas.shape))
            for scale in _SCALES
        )
        # Steps are longest along the colours that part the style from the content.
        gaps = (style - self._content)[:, self._mask > 0]
        axes, lengths, _ = torch.linalg.svd(gaps @ gaps.T)
        self._colour_axes = axes * (lengths / (lengths[0] + 1e-12)).sqrt().clamp_min(0.1) * 3**0.5
        self._content_map = self._features(self._content[None])[_CONTENT_STAGE]
        self._style_grams = self._grams(self._features(style[None]))
        self._content_unit = (
            F.mse_loss(self._features(style[None])[_CONTENT_STAGE], self._content_map) + 1e-12
        )
        self._style_units = self._style_gaps(self._features(self._content[None])) + 1e-12
        self._rough_unit = differences(style).square().mean() + 1e-4

    def texture(self) -> Tensor:
        scales = [
            F.interpolate(layer, self.canvas.shape, mode="bilinear")[0] for layer in self.layers
        ]
        change = torch.einsum("dc,schw->dhw", self._colour_axes, torch.stack(scales))
        paint = self._content + self._mask * change
        # The gradient passes the clip, so a texel at white can come back.
        return self.canvas.pad(paint + (paint.clamp(0, 1) - paint).detach()).clamp(0, 1)

    def parameter_groups(self) -> Iterable[dict[str, Any]]:
        rates = (self.options.learning_rate * rate for rate in _SCALES.values())
        return [
            {"params": [layer], "lr": rate} for layer, rate in zip(self.layers, rates, strict=True)
        ]

    def _features(self, images: Tensor) -> list[Tensor]:
        """The network's five stages, then the colours themselves, which a ResNet's barely hold."""
        return [*self._network(images), F.pad(images - 0.5, (0, 0, 0, 0, 0, 1), value=0.5)]

    def style_distance(self, texture: Tensor) -> Tensor:
        """1 for the vehicle's own paint, and 0 for the style picture."""
        return (self._style_gaps(self._features(texture[None])) / self._style_units).mean()

    def loss(self, step: Step, texture: Tensor, frames: Tensor) -> Tensor:
        options, maps = self.options, self._features(texture[None])
        attacks = [
            F.softplus(seen.odds)
            + (5 * seen.cross_entropy(options.target)[seen.best] if options.target else 0)
            for seen in step.sightings(frames)
        ]
        return (
            options.content
            * F.mse_loss(maps[_CONTENT_STAGE], self._content_map)
            / self._content_unit
            + options.style * (self._style_gaps(maps) / self._style_units).mean()
            + options.smoothness * differences(texture).square().mean() / self._rough_unit
            + options.attack * torch.stack(attacks).mean()
        )

    def _grams(self, maps: list[Tensor]) -> list[Tensor]:
        grams = []
        for (features,) in maps:
            mask = F.adaptive_avg_pool2d(self._mask[None], (features.shape[1], features.shape[2]))
            masked = (features * mask).flatten(1)
            grams.append(masked @ masked.T / (mask.sum() * len(features)))
        return grams

    def _style_gaps(self, maps: list[Tensor]) -> Tensor:
        return torch.stack(list(map(F.mse_loss, self._grams(maps), self._style_grams)))

    def _load_network(self, name: str) -> nn.Module:
        stages = {"features_only": True, "out_indices": range(5)}
        try:
            network = hub.load_timm(name or _VGG, **stages)
        except InputError:
            if name:
                raise
            name, network = _STAND_IN, hub.load_timm(_STAND_IN, **stages)
        if name not in ("", _VGG):
            self.notes.append(f"AdvCam's style features come from {name}, not VGG-19.")
        return freeze(nn.Sequential(Normalise(), network), torch.zeros(1, 3, 64, 64))
