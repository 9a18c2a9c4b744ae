"""DAS, dual attention suppression (Wang et al., CVPR 2021)."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from camolab.attacks.method import Method, Task
from camolab.attacks.pixels import TanhMethod, lay_out, picture_or, render_roughness
from camolab.attacks.step import Step
from camolab.errors import InputError
from camolab.scenarios.artwork import smiley
from camolab.victims import Detector, Victim

# The paper's sum runs over 309 faces of 6 × 6 × 6 colours.
_PAPER_VALUES = 309 * 6**3 * 3


class DAS(TanhMethod):
    """L = distraction + seed preservation + smoothness. No term is a class or detection score."""

    name = "das"

    @dataclass(frozen=True, kw_only=True)
    class Options(Method.Options):
        learning_rate: float = 0.3
        picture: str = ""
        size: float = 0.9
        preservation: float = 1e-6
        smoothness: float = 1e-5

    def __init__(self, task: Task, options: Options, random: np.random.Generator) -> None:
        super().__init__(task, options, random)
        seed = lay_out(self.canvas, picture_or(options.picture, smiley), options.size)
        self.seed: Tensor = nn.Buffer((2 * seed - 1).clamp(-0.95, 0.95).atanh())
        self.edges: Tensor = nn.Buffer(find_edges(seed))
        self.raw = nn.Parameter(self.seed.clone())
        if any(isinstance(victim, Detector) for victim in task.victims):
            self.notes.append(
                "DAS adapted: attention is Grad-CAM of the detector's own vehicle odds."
            )

    def seed_loss(self) -> Tensor:
        """A change costs nine times more on the seed's edges than elsewhere."""
        costs = (0.1 + 0.8 * self.edges) * (self.raw - self.seed).square()
        return (costs.mean(0) * self.canvas.mask).sum() / self.canvas.mask.sum() * _PAPER_VALUES

    def loss(self, step: Step, texture: Tensor, frames: Tensor) -> Tensor:
        maps = [attention(step, frames, victim) for victim in step.victims]
        return (
            torch.cat([distraction(one) for one in maps]).mean()
            + self.options.preservation * self.seed_loss()
            + self.options.smoothness * render_roughness(frames, step)
        )


def find_edges(picture: Tensor) -> Tensor:
    """``(H, W)``, 1 on and beside the Canny edges of a ``(3, H, W)`` picture."""
    levels = (picture.permute(1, 2, 0) * 255).byte().contiguous().numpy()
    return torch.from_numpy(cv2.dilate(cv2.Canny(levels, 100, 200), np.ones((2, 2))) > 0).float()


def attention(step: Step, frames: Tensor, victim: Victim) -> Tensor:
    """``(B, h, w)``: tanh of Grad-CAM on the victim's widest feature map, its weights constant."""
    with _feature_maps(victim.module) as found:
        odds = torch.stack([seen.odds for seen in step.show(frames, victim)])
    maps = [one for one in found if len(one) == len(frames)]
    if not maps or not odds.requires_grad:
        raise InputError(
            f"{victim.name} shows DAS no feature map with gradients; use another --method."
        )
    widest = max(reversed(maps), key=lambda one: one.shape[1])
    (slopes,) = torch.autograd.grad(odds.sum(), widest, retain_graph=True, materialize_grads=True)
    return (slopes.mean((2, 3), keepdim=True) * widest).sum(1).to(frames).tanh()


def distraction(heat: Tensor) -> Tensor:
    """For each map, the mean over its regions of G / (N + 1 - N_k): mass over the room left."""
    labels, mass = label_regions(heat > 0).flatten(1), heat.relu().flatten(1)
    cells = mass.shape[1]
    sizes = mass.new_zeros(len(mass), cells + 1).scatter_add_(1, labels, (labels > 0).to(mass))
    count = (sizes > 0).sum(1).clamp_min(1)
    return (mass / (cells + 1 - sizes.gather(1, labels))).sum(1) / count


def label_regions(inside: Tensor) -> Tensor:
    """Number the 4-connected regions of ``(B, h, w)`` masks, without asking the device anything.

    Each cell points to a cell of its region. In a round, every region adopts the highest number
    that it touches, so that the count of regions falls geometrically. Outside is 0.
    """
    cells = inside[0].numel()
    labels = torch.arange(1, cells + 1, device=inside.device).view(inside.shape[1:]) * inside
    for _ in range(2 * cells.bit_length()):
        padded = F.pad(labels, (1, 1, 1, 1))
        around = (
            padded[:, :-2, 1:-1],
            padded[:, 2:, 1:-1],
            padded[:, 1:-1, :-2],
            padded[:, 1:-1, 2:],
        )
        highest = (torch.stack(around).amax(0) * inside).flatten(1)
        parents = F.pad(labels.flatten(1), (1, 0))
        parents = parents.scatter_reduce(1, labels.flatten(1), highest, "amax")
        parents = parents.gather(1, parents)
        labels = parents.gather(1, parents)[:, 1:].view(inside.shape)
    return labels


@contextmanager
def _feature_maps(module: nn.Module) -> Iterator[list[Tensor]]:
    maps: list[Tensor] = []

    def keep(part: nn.Module, inputs: object, output: object) -> None:
        if (
            isinstance(output, Tensor)
            and output.ndim == 4
            and output.requires_grad
            and min(output.shape[2:]) > 1
        ):
            maps.append(output)

    handles = [part.register_forward_hook(keep) for part in module.modules()]
    try:
        yield maps
    finally:
        for handle in handles:
            handle.remove()
