"""Choosing which training views a step uses."""

import numpy as np
import torch
from torch import Tensor, nn

from camolab.scenarios import ViewSet

_EASY = 0.08
_UNSEEN = 0.6
_SIZE_SPREAD = 0.15


class HardViews(nn.Module):
    """Draws views more often while the victim still sees the vehicle in them.

    The views of one batch show the vehicle at about one size, so their crops waste few pixels.
    """

    def __init__(self, views: ViewSet) -> None:
        super().__init__()
        self.belief: Tensor = nn.Buffer(torch.full((len(views),), _UNSEEN))
        self._sizes = np.log([views.apparent_size(index) for index in range(len(views))])

    def draw(self, count: int, random: np.random.Generator) -> list[int]:
        weights = self.belief.double().cpu().numpy() + _EASY
        first = random.choice(len(weights), p=weights / weights.sum())
        gaps = ((self._sizes - self._sizes[first]) ** 2).sum(1) / (2 * _SIZE_SPREAD**2)
        # Gumbel noise on log-weights samples without replacement.
        keys = np.log(weights) - gaps + random.gumbel(size=len(weights))
        keys[first] = np.inf
        return np.resize(np.argsort(-keys), count).tolist()

    def update(self, indices: list[int], belief: Tensor) -> None:
        self.belief[indices] = torch.lerp(self.belief[indices], belief, 0.7)
