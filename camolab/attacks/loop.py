"""The one optimisation loop that every camouflage method runs on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from camolab.attacks.floor import NaturalnessFloor
from camolab.attacks.method import Method
from camolab.attacks.sampling import HardViews
from camolab.attacks.step import Step
from camolab.errors import InputError
from camolab.scenarios import CameraJitter, Split
from camolab.scenarios.distortions import Distortion

_STREAM = 2
_PATIENCE = 8
_BETAS = 0.6, 0.99
_CLIP = 1.5
_FINAL_RATE = 0.1


@dataclass(frozen=True)
class Record:
    """One step, as measured on its own training views.

    Attributes:
        queries: pictures shown to victims.
        belief: the victim's mean probability that the vehicle is there.
        naturalness, weight: the in-loop score and its term's weight; None when that is off.
    """

    loss: float
    queries: int
    belief: float | None
    naturalness: float | None
    weight: float | None


class Optimisation(nn.Module):
    """Adam on a method's parameters. Step ``n``'s randomness depends on the seed and ``n`` alone.

    Args:
        size: the longest side of any picture that a detector is shown.
        through: a distortion to optimise through, on top of the camera transforms.
    """

    def __init__(
        self,
        method: Method,
        *,
        size: int = 320,
        floor: NaturalnessFloor | None = None,
        jitter: CameraJitter | None = None,
        through: Distortion | None = None,
    ) -> None:
        super().__init__()
        views = method.task.views
        if views.split is not Split.TRAIN:
            raise InputError("Optimisation must not see test views; give it Split.TRAIN.")
        self.method, self.views, self.victims, self.floor = (
            method,
            views,
            method.task.victims,
            floor,
        )
        self.steps, self.batch, self.size = method.task.steps, method.task.batch, size
        self.jitter, self.through = jitter or CameraJitter(), through
        self.sampler = HardViews(views)
        self.usual_norm: Tensor = nn.Buffer(torch.tensor(0.0))
        self.history: list[Record] = []
        self.to(views.device)
        self.optimiser = torch.optim.Adam(list(method.parameter_groups()), betas=_BETAS, eps=1e-12)
        self._parameters_in_order = [p for g in self.optimiser.param_groups for p in g["params"]]
        self._rates = [group["lr"] for group in self.optimiser.param_groups]

    @property
    def finished(self) -> bool:
        return len(self.history) >= self.steps

    def advance(self) -> Record:
        """Take one step."""
        progress = len(self.history) / self.steps
        random = np.random.default_rng([self.views.seed, _STREAM, len(self.history)])
        chosen = list(
            self.method.choose_views(len(self.history)) or self.sampler.draw(self.batch, random)
        )
        shortfall = 0.0 if self.floor is None else self.floor.shortfall
        step = Step(
            self.views,
            chosen,
            self.victims,
            self.jitter,
            self.size,
            progress,
            random,
            shortfall,
            self.through,
        )
        texture = self.method.texture()
        frames = self.method.render(step, texture)
        loss = self.method.loss(step, texture, frames)
        gradients = self._clip(self._gradients(loss))
        loss = loss.detach()  # Frees the victims' activations before the judge makes its own.

        score = weight = None
        if self.floor is not None:
            score = self.floor.score(self._typical_frames(step, texture), random)
            weight = self.floor.update(score.detach())
            if weight > 0:
                toward_natural = self._gradients(score)
                scale = weight * self.usual_norm / _norm(toward_natural).clamp_min(1e-20)
                gradients = [g - scale * n for g, n in zip(gradients, toward_natural, strict=True)]
        self._descend(gradients, progress)

        belief = None if step.odds is None else step.odds.sigmoid()
        if belief is not None:
            self.sampler.update(chosen, belief)
        figures = (None if x is None else x.mean().item() for x in (belief, score, weight))
        record = Record(loss.item(), step.queries, *figures)
        self.history.append(record)
        return record

    def _typical_frames(self, step: Step, texture: Tensor) -> Tensor:
        """The judge takes the views in turn: the hard ones would bias its mean."""
        count = math.ceil(self.batch / 4)
        turns = range(len(self.history) * count, (len(self.history) + 1) * count)
        indices = [turn % len(self.views) for turn in turns]
        return replace(step, indices=indices, through=None).render(
            texture, self.method.displacement()
        )

    def _gradients(self, value: Tensor) -> list[Tensor]:
        """For the paint alone, so that nothing accumulates in the victims' weights."""
        parameters = self._parameters_in_order
        if not value.requires_grad:
            return [torch.zeros_like(parameter) for parameter in parameters]
        return list(
            torch.autograd.grad(value, parameters, retain_graph=True, materialize_grads=True)
        )

    def _clip(self, gradients: list[Tensor]) -> list[Tensor]:
        """A detector's gradients are heavy-tailed; one spike would stall Adam for many steps."""
        norm = _norm(gradients)
        if not norm.isfinite():
            raise InputError(
                f"The gradient is not finite at step {len(self.history) + 1}; "
                "check that --victim takes RGB images in [0, 1]."
            )
        if self.usual_norm == 0:
            if norm == 0 and len(self.history) + 1 >= min(_PATIENCE, self.steps):
                raise InputError(
                    "The victim gives the paint no gradient; remove any no_grad, detach or "
                    "rounding from --victim."
                )
            self.usual_norm = norm
        kept = torch.minimum(norm, _CLIP * self.usual_norm)
        self.usual_norm = torch.lerp(self.usual_norm, kept, 0.1)
        return [gradient * (kept / norm.clamp_min(1e-20)) for gradient in gradients]

    def _descend(self, gradients: list[Tensor], progress: float) -> None:
        for parameter, gradient in zip(self._parameters_in_order, gradients, strict=True):
            parameter.grad = gradient
        decay = _FINAL_RATE + (1 - _FINAL_RATE) * (1 + math.cos(math.pi * progress)) / 2
        for group, rate in zip(self.optimiser.param_groups, self._rates, strict=True):
            group["lr"] = rate * decay
        self.optimiser.step()
        with torch.no_grad():
            self.method.project(progress)


def _norm(gradients: Sequence[Tensor]) -> Tensor:
    return torch.stack([gradient.norm() for gradient in gradients]).norm()
