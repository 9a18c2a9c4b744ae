"""UPC, universal physical camouflage (Huang et al., CVPR 2020)."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torchvision.models.detection.rpn import RegionProposalNetwork, concat_box_prediction_layers

from camolab.attacks.method import Method, Task
from camolab.attacks.pixels import PixelMethod, differences, lay_out, picture_or
from camolab.attacks.step import Step
from camolab.devices import constant
from camolab.errors import check_range
from camolab.scenarios.artwork import cartoon
from camolab.scenarios.optics import warp
from camolab.victims import Sighting, Victim

_PAPER_ANCHORS, _PAPER_CELLS, _PAPER_VALUES = 38 * 38 * 9, 38 * 38, 600 * 600 * 3 * 2
_CONFIDENT = 0.3


@dataclass(frozen=True, eq=False)
class Proposals:
    """One image's first-stage output.

    Attributes:
        foreground: ``(A,)`` probabilities.
        boxes: ``(A, 4)`` corners, as shares of the image's sides.
        deltas: ``(A, 4)`` raw regression outputs, where the victim has them.
    """

    foreground: Tensor
    boxes: Tensor
    deltas: Tensor | None = None


class UPC(PixelMethod):
    """Stage 1 suppresses proposals; stage 2 also attacks the class and the box.

    After every step the pattern is clipped to within a shrinking radius of a guide picture.
    """

    name = "upc"

    @dataclass(frozen=True, kw_only=True)
    class Options(Method.Options):
        learning_rate: float = 0.08
        picture: str = ""
        size: float = 1.0
        radius: float = 0.15
        first_stage: float = 0.25
        deformation: float = 0.03
        smoothness: float = 1e-5
        target: str = ""

    def __init__(self, task: Task, options: Options, random: np.random.Generator) -> None:
        super().__init__(task, options, random)
        check_range("--option first_stage", options.first_stage, 0.01, 1)
        guide = lay_out(
            self.canvas, picture_or(options.picture, lambda: cartoon(random)), options.size
        )
        self.guide: Tensor = nn.Buffer(guide)
        self.pixels = nn.Parameter(guide.clone())
        self.notes += [
            f"UPC adapted: {victim.name} has no region proposal network, so its own boxes serve."
            for victim in task.victims
            if _proposal_network(victim) is None
        ]

    def radius(self, progress: float) -> float:
        final = self.options.radius
        return final + (1 - final) * math.exp(-2 * progress / self.options.first_stage)

    def render(self, step: Step, texture: Tensor) -> Tensor:
        """Move the sheet's corners, by shares of the picture's size, as a wrap stretches."""
        height, width = self.canvas.shape
        corners = np.array([[0, 0], [width, 0], [width, height], [0, height]])
        reach = self.options.deformation * self.options.size / self.canvas.texel_size
        moved = corners + step.random.normal(0, reach, (4, 2))
        return step.render(warp(texture[None], corners, moved, (height, width))[0])

    def loss(self, step: Step, texture: Tensor, frames: Tensor) -> Tensor:
        losses = []
        for victim in step.victims:
            for proposals, seen in zip(*propose(step, frames, victim), strict=True):
                losses.append(proposal_loss(proposals))
                if step.progress >= self.options.first_stage:
                    losses[-1] = losses[-1] + second_stage_loss(seen, self.options.target)
        rough = differences(texture).abs().mean() * _PAPER_VALUES
        return torch.stack(losses).mean() + self.options.smoothness * rough

    def project(self, progress: float) -> None:
        radius = self.radius(progress)
        self.pixels.clamp_(self.guide - radius, self.guide + radius).clamp_(0, 1)


def propose(step: Step, frames: Tensor, victim: Victim) -> tuple[list[Proposals], list[Sighting]]:
    """Both stages' outputs from one pass."""
    network = _proposal_network(victim)
    if network is None:
        sightings = step.show(frames, victim)
        return [Proposals(seen.objectness, seen.boxes) for seen in sightings], sightings
    seen: dict[str, Any] = {}
    handles = [
        network.head.register_forward_hook(lambda _, __, output: seen.update(head=output)),
        network.anchor_generator.register_forward_hook(
            lambda _, inputs, output: seen.update(
                anchors=output, size=inputs[0].tensors.shape[:1:-1]
            )
        ),
    ]
    try:
        sightings = step.show(frames, victim)
    finally:
        for handle in handles:
            handle.remove()
    logits, deltas = concat_box_prediction_layers(*seen["head"])
    boxes = network.box_coder.decode(deltas, seen["anchors"]) / constant(seen["size"] * 2, deltas)
    rows = (
        logits.sigmoid().view(len(frames), -1),
        boxes.view(len(frames), -1, 4),
        deltas.view(len(frames), -1, 4),
    )
    return list(map(Proposals, *(row.to(frames) for row in rows))), sightings


def proposal_loss(proposals: Proposals) -> Tensor:
    """Toward "all background", with boxes that collapse to their centres."""
    foreground = proposals.foreground
    extents = (proposals.boxes[:, 2:] - proposals.boxes[:, :2]).abs().sum(1)
    if proposals.deltas is None:
        return 100 * (_root_sum(foreground) + 0.0025 * foreground @ extents)
    spread = 0.5 * foreground @ (extents + (proposals.deltas + 0.1).abs().sum(1))
    scale = _PAPER_ANCHORS / len(foreground)  # The paper's weights are for its own anchor count.
    return (
        100 * ((2 * scale) ** 0.5 * _root_sum(foreground) + 0.005 * scale * spread) / _PAPER_CELLS
    )


def second_stage_loss(seen: Sighting, target: str) -> Tensor:
    confident = seen.vehicle > _CONFIDENT
    wrong = seen.cross_entropy(target) if target else (seen.vehicle + 1e-12).log()
    classes = 1000 * (seen.vehicle.mean() + 0.002 * (wrong * confident).sum())
    extents = (seen.boxes[:, 2:] - seen.boxes[:, :2]) * confident[:, None]
    return classes + 5 * _root_sum(extents) / 2**0.5


def _root_sum(values: Tensor) -> Tensor:
    return (values.square().sum() + 1e-12).sqrt()


def _proposal_network(victim: Victim) -> RegionProposalNetwork | None:
    parts = victim.module.modules()
    return next((part for part in parts if isinstance(part, RegionProposalNetwork)), None)
