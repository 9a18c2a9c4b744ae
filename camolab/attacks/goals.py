"""What our own methods aim for: log-odds, from a victim's sighting, that are to be driven down."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from camolab.attacks.method import Method, Task
from camolab.attacks.step import Step
from camolab.errors import InputError, check_choice
from camolab.victims import Detector, Sighting
from camolab.victims.base import log_odds

# IoUs: a little under the one at which a box counts, and the range of a small part's box.
_FIT, _PART = 0.42, (0.01, 0.3)
# The weights of small boxes and of the odds: early, and late in a run. Then when they change over.
_CROWDING, _DIRECT, _CHANGE = (5.0, 1.0), (0.0, 1.0), (0.4, 0.7)


class AimedMethod(Method):
    """A method whose ``goal`` and ``target`` options choose its loss."""

    precision = "auto"  # The smoothed gradient keeps its direction in bf16.

    @dataclass(frozen=True, kw_only=True)
    class Options(Method.Options):
        goal: str = "vehicle"
        target: str = ""

        def __post_init__(self) -> None:
            check_choice("--option goal", self.goal, ("vehicle", "anything"))
            if self.target and self.goal == "anything":
                raise InputError("--option target and goal=anything conflict; give one of them.")
            super().__post_init__()

    def __init__(self, task: Task, options: Options, random: np.random.Generator) -> None:
        super().__init__(task, options, random)
        for victim in task.victims:
            if options.target:
                victim.class_index(options.target)
            if options.goal == "anything" and not isinstance(victim, Detector):
                raise InputError(f"{victim.name} always names a class; leave --option goal out.")

    def loss(self, step: Step, texture: Tensor, frames: Tensor) -> Tensor:
        if self.options.target:
            return step.attack_loss(frames, partial(not_the_target, self.options.target))
        if self.options.goal == "anything":
            return step.attack_loss(frames, partial(seen_as_anything, progress=step.progress))
        return step.attack_loss(frames)


def not_the_target(target: str, seen: Sighting) -> Tensor:
    """The box on the vehicle is of another class, or some box calls it a vehicle."""
    box = (seen.overlap * seen.objectness).argmax(0, True)
    return torch.logaddexp(-log_odds((-seen.cross_entropy(target)[box][0]).exp()), seen.odds)


def seen_as_anything(seen: Sighting, *, progress: float = 0.0) -> Tensor:
    """Some box is confident and fits. The gradient is not this figure's own.

    A detector seldom gives up a whole vehicle, but it will break one into many small objects.
    So the gradient shrinks the confident boxes, and rewards those that cover only a small part.
    A crowd then gets one faint box round all of it, which the odds' own gradient removes.
    """
    overlap, confidence = seen.overlap, log_odds(seen.objectness)
    odds = log_odds(seen.scores.amax(1) * (20 * (overlap - _FIT)).sigmoid()).logsumexp(0)
    whole = (10 * overlap + F.logsigmoid(confidence)).logsumexp(0)
    parts = confidence.clamp_max(2) * ((overlap > _PART[0]) & (overlap < _PART[1]))
    crowding, direct = (float(np.interp(progress, _CHANGE, ends)) for ends in (_CROWDING, _DIRECT))
    pull = whole - crowding * parts.mean() + direct * odds
    return odds.detach() + (pull - pull.detach())
