"""Batch normalisation over a batch that several processes hold. torch's own needs CUDA."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from camolab.team import Part, Team


class SharedBatchNorm(TorchFunctionMode):
    """A context in which training takes its statistics from the whole batch."""

    def __init__(self, part: Part) -> None:
        super().__init__()
        self.part = part

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is F.batch_norm and kwargs["training"]:
            return self._normalise(*args, **{k: v for k, v in kwargs.items() if k != "training"})
        return func(*args, **kwargs)

    def _normalise(
        self,
        maps: Tensor,
        running_mean: Tensor,
        running_variance: Tensor,
        *,
        weight: Tensor | None,
        bias: Tensor | None,
        momentum: float,
        eps: float,
    ) -> Tensor:
        variance, mean = torch.var_mean(maps, (0, 2, 3), correction=0)
        moments = torch.stack([mean.double(), variance + mean.double().square()])
        mean, square = _Sum.apply(moments * self.part.weight, self.part.team)
        mean, variance = mean.to(maps), (square - mean.square()).to(maps)
        count = self.part.total * maps[0, 0].numel()
        running_mean.lerp_(mean.detach(), momentum)
        running_variance.lerp_(variance.detach() * count / (count - 1), momentum)
        scale = (variance + eps).rsqrt() * (1 if weight is None else weight)
        shift = (0 if bias is None else bias) - mean * scale
        return torch.addcmul(shift[:, None, None], maps, scale[:, None, None])


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, team: Team) -> Tensor:
        ctx.team = team
        return team.sum([values])[0].clone()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return ctx.team.sum(gradients)[0], None
