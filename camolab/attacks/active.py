"""ACTIVE (Suryanto et al., ICCV 2023): one tile, mapped on to any vehicle from three sides."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from camolab.attacks.method import Method, Task
from camolab.attacks.pixels import differences, scene_colours, unlikelihood
from camolab.attacks.step import Step
from camolab.devices import constant
from camolab.errors import check_range
from camolab.victims import Sighting

_TILE = 64
_COLOURS = 6
_PLANES = [1, 2], [0, 2], [0, 1]


class ACTIVE(Method):
    """L = f(best score of any class on the vehicle) + 0.25·smoothness + 0.25·camouflage.

    f(u) = -log(1 - u). The camouflage term is f of each texel's distance from the nearest of
    the scene's dominant colours.
    """

    name = "active"

    @dataclass(frozen=True, kw_only=True)
    class Options(Method.Options):
        learning_rate: float = 0.1
        size: float = 2.0
        smoothness: float = 0.25
        camouflage: float = 0.25

    def __init__(self, task: Task, options: Options, random: np.random.Generator) -> None:
        super().__init__(task, options, random)
        check_range("--option size", options.size, 0.1, 20)
        self.tile = nn.Parameter(torch.from_numpy(random.random((3, _TILE, _TILE), np.float32)))
        colours = scene_colours(task.views, _COLOURS, random)
        self.scene_colours: Tensor = nn.Buffer(torch.from_numpy(colours))
        normals = (
            torch.from_numpy(self.canvas.layout.mesh.normals.sum(1))[self.canvas.faces] ** 4 + 1e-9
        )
        self.blend: Tensor = nn.Buffer(
            (normals / normals.sum(2, keepdim=True)).permute(2, 0, 1), persistent=False
        )
        planes = torch.stack([self.canvas.positions[axes].permute(1, 2, 0) for axes in _PLANES])
        self.planes: Tensor = nn.Buffer(planes / options.size, persistent=False)

    def texture(self) -> Tensor:
        return self._map(self.planes)

    def render(self, step: Step, texture: Tensor) -> Tensor:
        shift = constant(step.random.uniform(-0.5, 0.5, 2), self.planes)
        return step.render(self._map(self.planes / step.random.uniform(0.75, 1.25) + shift))

    def loss(self, step: Step, texture: Tensor, frames: Tensor) -> Tensor:
        attack = torch.stack([stealth_loss(seen) for seen in step.sightings(frames)]).mean()
        rough = unlikelihood(0.999 * differences(self.tile).abs()).mean(1).sum(0).mean()
        gaps = (self.tile.flatten(1).T[:, None] - self.scene_colours).norm(dim=2).amin(1) / 3**0.5
        blending = unlikelihood(gaps).mean()
        return attack + self.options.smoothness * rough + self.options.camouflage * blending

    def project(self, progress: float) -> None:
        self.tile.clamp_(0, 1)

    def _map(self, planes: Tensor) -> Tensor:
        wrapped = F.pad(self.tile[None], (0, 1, 0, 1), mode="circular").expand(3, -1, -1, -1)
        colours = F.grid_sample(wrapped, planes % 1 * 2 - 1, align_corners=True)
        return (colours * self.blend[:, None]).sum(0).clamp(0, 1)


def stealth_loss(seen: Sighting) -> Tensor:
    """Any class counts, so the aim is no box at all. A classifier has only its vehicle classes."""
    scores = torch.minimum(seen.scores.amax(1), seen.objectness)
    return unlikelihood((scores * (seen.overlap > 0.5)).max())
