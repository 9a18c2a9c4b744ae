"""Holding a naturalness score at or above a floor."""

import numpy as np
import torch
from torch import Tensor, nn

from camolab.naturalness import DPA
from camolab.naturalness.model import prepare
from camolab.scenarios import CameraJitter

LOWEST_FLOOR, HIGHEST_FLOOR = 1.0, 5.0
_HEADROOM = 0.08
_MEMORY = 0.875
_PROPORTIONAL, _INTEGRAL, _MAX_WEIGHT = 1.5, 0.1, 8.0
_JITTER = CameraJitter(blur=0.8, noise=0.015)
_SHIFT = 16


class NaturalnessFloor(nn.Module):
    """Scores frames with a frozen judge, and sets how hard to push that score up.

    The weight is a Lagrange multiplier under proportional-integral control. It is relative:
    at 1 the judge's gradient is as long as the method's, whatever the scale of that loss.
    """

    def __init__(self, judge: DPA, floor: float) -> None:
        super().__init__()
        self._score, self.floor = judge.score, floor  # Not a child: it has no place in checkpoints.
        self.average: Tensor = nn.Buffer(torch.tensor(torch.nan))
        self.integral: Tensor = nn.Buffer(torch.tensor(0.0))

    @property
    def shortfall(self) -> Tensor:
        return (self.floor - self.average).nan_to_num(0).relu()

    def score(self, frames: Tensor, random: np.random.Generator) -> Tensor:
        """The mean score through camera transforms, which make the judge harder to fool."""
        shift = random.integers(-_SHIFT // 2, _SHIFT // 2 + 1, 2).tolist()
        return self._score(_JITTER.develop(prepare(frames.roll(shift, (2, 3))), random)).mean()

    def update(self, score: Tensor) -> Tensor:
        """Take in a step's score, and return the weight for that step."""
        self.average = torch.lerp(
            score, torch.where(self.average.isnan(), score, self.average), _MEMORY
        )
        shortfall = self.floor + _HEADROOM - self.average
        self.integral = (self.integral + _INTEGRAL * shortfall).clamp(0, _MAX_WEIGHT)
        return (self.integral + _PROPORTIONAL * shortfall).clamp(0, _MAX_WEIGHT)
