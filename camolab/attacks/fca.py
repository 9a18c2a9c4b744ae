"""FCA, the full-coverage camouflage attack (Wang et al., AAAI 2022)."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from camolab.attacks.method import Method, Task
from camolab.attacks.pixels import TanhMethod, render_roughness
from camolab.attacks.step import Step
from camolab.victims import Detector, Sighting
from camolab.victims.base import log_odds


class FCA(TanhMethod):
    """L = 0.05·IoU + objectness + 0.5·max(0, vehicle logit) + 1e-4·TV², on the matched box."""

    name = "fca"

    @dataclass(frozen=True, kw_only=True)
    class Options(Method.Options):
        learning_rate: float = 0.3
        smoothness: float = 1e-4

    def __init__(self, task: Task, options: Options, random: np.random.Generator) -> None:
        super().__init__(task, options, random)
        self.raw = nn.Parameter(
            torch.from_numpy(random.random((3, *self.canvas.shape), np.float32))
        )
        if not all(isinstance(victim, Detector) for victim in task.victims):
            self.notes.append("FCA adapted: a classifier has no box, so the IoU term is constant.")

    def loss(self, step: Step, texture: Tensor, frames: Tensor) -> Tensor:
        attack = torch.stack([detection_loss(seen) for seen in step.sightings(frames)]).mean()
        return attack + self.options.smoothness * render_roughness(frames, step)


def detection_loss(seen: Sighting) -> Tensor:
    box = seen.best
    return (
        0.05 * seen.overlap[box] + seen.objectness[box] + 0.5 * log_odds(seen.vehicle[box]).relu()
    )
