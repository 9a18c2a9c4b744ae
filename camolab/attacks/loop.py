"""The one optimisation loop that every camouflage method runs on."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from camolab.attacks.floor import NaturalnessFloor
from camolab.attacks.method import Method
from camolab.attacks.sampling import HardViews
from camolab.attacks.step import Step
from camolab.devices import fetch
from camolab.errors import InputError
from camolab.scenarios import CameraJitter, Split
from camolab.scenarios.distortions import Distortion
from camolab.team import ALONE, Team

_STREAM, _SAMPLING_STREAM = 2, 9
_PATIENCE = 8
_BETAS = 0.6, 0.99
_CLIP = 1.5
_FINAL_RATE = 0.1


@dataclass(frozen=True)
class Record:
    """One step, as measured on its own training views.

    Attributes:
        queries: pictures shown to victims.
        belief: the victim's mean probability that the vehicle is there, or that a goal is missed.
        naturalness, weight: the in-loop score and its term's weight; None when that is off.
    """

    loss: float
    queries: int
    belief: float | None
    naturalness: float | None
    weight: float | None


class Optimisation(nn.Module):
    """Adam on a method's parameters. Step ``n``'s randomness depends on the seed and ``n`` alone.

    A step never waits for its own figures, which would leave a GPU idle while the next is queued.
    They are read during the next step, and steer the choice of views and the floor after that.

    Args:
        size: the longest side of any picture that a detector is shown.
        through: a distortion to optimise through, on top of the camera transforms. Several take
            turns, a step each, and None among them is a step without.
        precision: what the victims compute in, ``fp32`` or ``bf16``.
        team: the processes that share each batch.

    Attributes:
        taken: the number of steps so far.
    """

    def __init__(
        self,
        method: Method,
        *,
        size: int = 320,
        floor: NaturalnessFloor | None = None,
        jitter: CameraJitter | None = None,
        through: Distortion | Sequence[Distortion | None] | None = None,
        precision: str = "fp32",
        team: Team = ALONE,
    ) -> None:
        super().__init__()
        views = method.task.views
        if views.split is not Split.TRAIN:
            raise InputError("Optimisation must not see test views; give it Split.TRAIN.")
        self.method, self.floor = method.to(views.device), floor
        method.canvas = method.canvas.to(views.device)
        self.views, self.victims = views, method.task.victims
        self.steps, self.batch, self.size = method.task.steps, method.task.batch, size
        self.jitter = jitter or CameraJitter()
        self.distortions = through if isinstance(through, Sequence) else [through]
        self.precision, self.team = precision, team
        self.sampler = HardViews(views)
        self.usual_norm: Tensor = nn.Buffer(torch.zeros((), device=views.device))
        # The next step's views, and its floor's weight and shortfall.
        self.next_views: Tensor = nn.Buffer(torch.zeros(self.batch, dtype=torch.long))
        self.next_floor: Tensor = nn.Buffer(torch.zeros(2))
        self.optimiser = torch.optim.Adam(list(method.parameter_groups()), betas=_BETAS, eps=1e-12)
        self._parameters_in_order = [p for g in self.optimiser.param_groups for p in g["params"]]
        self._rates = [group["lr"] for group in self.optimiser.param_groups]
        self._unread: Callable[[], None] | None = None
        self.history = []
        self._plan()

    @property
    def history(self) -> list[Record]:
        """Every step so far. Asking waits for the last one."""
        self._read()
        return self._history

    @history.setter
    def history(self, records: list[Record]) -> None:
        self._history, self.taken = records, len(records)

    @property
    def finished(self) -> bool:
        return self.taken >= self.steps

    @torch.no_grad()
    def start_from(self, earlier: "Optimisation") -> None:
        """Begin with the paint, the hard views and the floor's weight that another ended with."""
        self.method.start_from(earlier.method)
        self.sampler.load_state_dict(earlier.sampler.state_dict())
        if self.floor is not None and earlier.floor is not None:
            self.floor.load_state_dict(earlier.floor.state_dict())
        self._plan()

    def advance(self) -> None:
        """Take one step."""
        weight, shortfall = self.next_floor.tolist()
        step = Step(
            self.views,
            self.method.choose_views(self.taken) or self.next_views.tolist(),
            self.victims,
            self.jitter,
            self.size,
            self.taken / self.steps,
            np.random.default_rng([self.views.seed, _STREAM, self.taken]),
            shortfall,
            self.distortions[self.taken % len(self.distortions)],
            self.team,
            self.precision,
        )
        texture = self.method.texture()
        loss = self.method.loss(step, texture, self.method.render(step, texture))
        loss, *gradients = step.part.mean([loss.detach(), *self._gradients(loss)])
        gradients = self._clip(gradients)
        score = torch.zeros_like(loss)
        if self.floor is not None:
            score, *toward_natural = self._judge(self.floor, step, texture, weight > 0)
            if toward_natural:
                scale = weight * self.usual_norm / _norm(toward_natural).clamp_min(1e-20)
                gradients = [g - scale * n for g, n in zip(gradients, toward_natural, strict=True)]
        self._descend(gradients, step.progress)

        figures = torch.stack([loss, score, _norm(gradients), self.usual_norm]).float()
        arrival = fetch(figures if step.odds is None else torch.cat([figures, step.beliefs()]))
        self._read()
        self._unread = partial(self._record, arrival, step.indices, step.queries, weight)
        self.taken += 1
        if self.finished:
            self._read()
        self._plan()

    def _plan(self) -> None:
        random = np.random.default_rng([self.views.seed, _SAMPLING_STREAM, self.taken])
        chosen = self.sampler.draw(self.batch, random)
        self.next_views = torch.tensor(chosen)
        if self.floor is not None:
            self.next_floor = torch.tensor([self.floor.weight, self.floor.shortfall])
        if self.method.choose_views(self.taken) is None and self.method.displacement() is None:
            self.views.expect(chosen[self.team.part(self.batch).rows])

    def _read(self) -> None:
        record, self._unread = self._unread, None
        if record is not None:
            record()

    def _record(
        self, arrival: Callable[[], Tensor], indices: Sequence[int], queries: int, weight: float
    ) -> None:
        figures, number = arrival(), len(self._history) + 1
        (loss, score, norm, usual_norm), beliefs = figures[:4].tolist(), figures[4:]
        if not math.isfinite(norm + loss):
            raise InputError(
                f"The gradient is not finite at step {number}; "
                "check that --victim takes RGB images in [0, 1]."
            )
        if not usual_norm and number >= min(_PATIENCE, self.steps):
            raise InputError(
                "The victim gives the paint no gradient; remove any no_grad, detach or "
                "rounding from --victim."
            )
        belief = None
        if len(beliefs):
            self.sampler.update(indices, beliefs)
            belief = beliefs.mean().item()
        if self.floor is None:
            self._history.append(Record(loss, queries, belief, None, None))
        else:
            self.floor.update(figures[1])
            self._history.append(Record(loss, queries, belief, score, weight))

    def _judge(
        self, floor: NaturalnessFloor, step: Step, texture: Tensor, steers: bool
    ) -> list[Tensor]:
        """The score, and its gradients if it steers. Hard views would bias it: all take turns."""
        count = math.ceil(self.batch / 4)
        turns = range(self.taken * count, (self.taken + 1) * count)
        step = replace(step, indices=[turn % len(self.views) for turn in turns], through=None)
        with torch.set_grad_enabled(steers):
            # The attack's gradient has used up the graph behind its texture.
            texture = self.method.texture() if steers else texture
            frames = step.render(texture, self.method.displacement())
            score = floor.score(frames, step.view_randoms, smooth=not self.method.is_styled)
        return step.part.mean([score.detach(), *(self._gradients(score) if steers else ())])

    def _gradients(self, value: Tensor) -> list[Tensor]:
        """For the paint alone, so that nothing accumulates in the victims' weights."""
        parameters = self._parameters_in_order
        if not value.requires_grad:
            return [torch.zeros_like(parameter) for parameter in parameters]
        return list(torch.autograd.grad(value, parameters, materialize_grads=True))

    def _clip(self, gradients: list[Tensor]) -> list[Tensor]:
        """A detector's gradients are heavy-tailed; one spike would stall Adam for many steps."""
        norm = _norm(gradients)
        usual = torch.where(self.usual_norm == 0, norm, self.usual_norm)
        kept = torch.minimum(norm, _CLIP * usual)
        self.usual_norm = torch.lerp(usual, kept, 0.1)
        return [gradient * (kept / norm.clamp_min(1e-20)) for gradient in gradients]

    def _descend(self, gradients: list[Tensor], progress: float) -> None:
        for parameter, gradient in zip(self._parameters_in_order, gradients, strict=True):
            parameter.grad = gradient
        for group, rate in zip(self.optimiser.param_groups, self._rates, strict=True):
            group["lr"] = rate * rate_share(progress)
        self.optimiser.step()
        with torch.no_grad():
            self.method.project(progress)


def rate_share(progress: float) -> float:
    """How much of its first value a learning rate has left."""
    return _FINAL_RATE + (1 - _FINAL_RATE) * (1 + math.cos(math.pi * progress)) / 2


def _norm(gradients: Sequence[Tensor]) -> Tensor:
    return torch.stack([gradient.norm() for gradient in gradients]).norm()
