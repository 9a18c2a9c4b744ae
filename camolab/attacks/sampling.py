"""Choosing which training views a step uses."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from camolab.scenarios import ViewSet

_EASY = 0.04
_UNSEEN = 0.4
_SIZE_SPREAD = 0.15


class HardViews(nn.Module):
    """Draws views more often while the victim still sees the vehicle in them.

    The views of one batch show the vehicle at about one size, so their crops waste few pixels.
    It stays on the CPU.
    """

    def __init__(self, views: ViewSet) -> None:
        super().__init__()
        self.belief: Tensor = nn.Buffer(torch.full((len(views),), _UNSEEN))
        self._sizes = np.log([views.apparent_size(index) for index in range(len(views))])
        distance, pitch, yaw = np.transpose([views.pose(index) for index in range(len(views))])
        around = np.radians(yaw)
        places = np.stack([distance / 4, pitch / 8, 2 * np.cos(around), 2 * np.sin(around)], 1)
        self._places = torch.tensor(places, dtype=torch.float32)

    def draw(self, count: int, random: np.random.Generator) -> list[int]:
        weights = self.belief.double().numpy() + _EASY
        first = random.choice(len(weights), p=weights / weights.sum())
        gaps = ((self._sizes - self._sizes[first]) ** 2).sum(1) / (2 * _SIZE_SPREAD**2)
        # Gumbel noise on log-weights samples without replacement.
        keys = np.log(weights) - gaps + random.gumbel(size=len(weights))
        keys[first] = np.inf
        return np.resize(np.argsort(-keys), count).tolist()

    def update(self, indices: Sequence[int], belief: Tensor) -> None:
        """A view's result also speaks, more faintly, for the poses near it."""
        for index, value in zip(indices, belief, strict=True):
            rates = 0.25 * (-(self._places - self._places[index]).square().sum(1)).exp()
            rates[index] = 0.7
            self.belief.lerp_(value, rates)
