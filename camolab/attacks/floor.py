"""Holding a naturalness score at or above a floor."""

from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor, nn

from camolab.attacks.gradients import SmoothBackward
from camolab.naturalness import DPA
from camolab.naturalness.model import prepare
from camolab.scenarios import CameraJitter

_HEADROOM = 0.08
_MEMORY = 0.875
_PROPORTIONAL, _INTEGRAL, _MAX_WEIGHT = 1.5, 0.1, 8.0
_JITTER = CameraJitter(blur=0.8, noise=0.015)
_SHIFT = 8


class NaturalnessFloor(nn.Module):
    """Scores frames with a frozen judge, and sets how hard to push that score up.

    The weight is a Lagrange multiplier under proportional-integral control. It is relative:
    at 1 the judge's gradient is as long as the method's, whatever the scale of that loss. The
    controller stays on the CPU.
    """

    def __init__(self, judge: DPA, floor: float) -> None:
        super().__init__()
        self._score, self.floor = judge.score, floor  # Not a child: it has no place in checkpoints.
        self.average: Tensor = nn.Buffer(torch.tensor(torch.nan))
        self.integral: Tensor = nn.Buffer(torch.tensor(0.0))

    @property
    def shortfall(self) -> float:
        return float((self.floor - self.average).nan_to_num(0).relu())

    @property
    def weight(self) -> float:
        return float((self.integral + _PROPORTIONAL * self._error).clamp(0, _MAX_WEIGHT))

    def score(
        self, frames: Tensor, randoms: list[np.random.Generator], *, smooth: bool = True
    ) -> Tensor:
        """The mean score. Camera transforms and a smooth gradient make the judge harder to fool."""
        pictures = []
        for picture, random in zip(prepare(frames).split(1), randoms, strict=True):
            shift = random.integers(-_SHIFT // 2, _SHIFT // 2 + 1, 2).tolist()
            pictures.append(_JITTER.develop(picture.roll(shift, (2, 3)), random))
        with SmoothBackward() if smooth else nullcontext():
            return self._score(torch.cat(pictures)).mean()

    def update(self, score: Tensor) -> None:
        self.average = torch.lerp(score, self.average.nan_to_num(float(score)), _MEMORY)
        self.integral = (self.integral + _INTEGRAL * self._error).clamp(0, _MAX_WEIGHT)

    @property
    def _error(self) -> Tensor:
        return (self.floor + _HEADROOM - self.average).nan_to_num(0)
