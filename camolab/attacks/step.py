"""One optimisation step's views, and the ways to show them to the victims."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from camolab.attacks.gradients import SmoothBackward, set_gradient_lengths
from camolab.devices import computing_in
from camolab.renderer import Mipmap
from camolab.scenarios import CameraJitter, Shot, ViewSet
from camolab.scenarios.distortions import Distortion, each
from camolab.team import ALONE, Team
from camolab.victims import Classifier, Detector, Sighting, Victim
from camolab.victims.base import resize

# Log-odds to spare, because a whole frame gives a detector more context than a crop.
_MARGIN = 3.0


@dataclass(eq=False)
class Step:
    """Attributes:
    indices: which of the training views this step uses.
    size: the longest side of any picture that a detector is shown.
    progress: share of the steps that are done, from 0 to 1.
    shortfall: how far the running naturalness score is below its floor; 0 if it is not.
    through: a distortion that the paint and the pictures must survive, if any.
    team: the processes that share the views. Frames, sightings and odds are this one's part.
    precision: what the victims compute in.
    odds: once the victims have looked, ``(B,)`` log-odds for the most confident one: that it
        sees the vehicle, or that the goal of :meth:`attack_loss` is missed.
    queries: how many pictures victims have been shown in this step.
    """

    views: ViewSet
    indices: Sequence[int]
    victims: Sequence[Victim]
    jitter: CameraJitter
    size: int
    progress: float
    random: np.random.Generator
    shortfall: float = 0.0
    through: Distortion | None = None
    team: Team = ALONE
    precision: str = "fp32"
    odds: Tensor | None = field(default=None, init=False)
    queries: int = field(default=0, init=False)
    shots: list[Shot] = field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        self.part = self.team.part(len(self.indices))
        # Each view has its own generator, so its transforms are the same in any team.
        self.view_randoms = self.random.spawn(len(self.indices))[self.part.rows]

    def render(self, texture: Tensor | None, displacement: Tensor | None = None) -> Tensor:
        """``(B, 3, H, W)`` frames of the vehicle in this paint, its vertices moved if given."""
        self.shots = [
            self.views[index] if displacement is None else self.views.shoot(index, displacement)
            for index in self.indices[self.part.rows]
        ]
        if texture is not None and self.through is not None:
            texture = self.through.paint(texture[None], self.random)[0]
        paint = None if texture is None else Mipmap.from_texture(texture)
        return torch.stack([shot.view.shade(paint) for shot in self.shots])

    def photograph(self, frames: Tensor, victim: Victim) -> tuple[Tensor, Tensor]:
        """Frames as a victim is shown them, through the camera transforms, and their boxes."""
        boxes = torch.stack([shot.view.box for shot in self.shots])
        if isinstance(victim, Detector) and victim.takes_crops:
            frames, boxes = self.jitter.crop(
                frames, self.part.whole(boxes), self.random, limit=self.size, rows=self.part.rows
            )
        elif not isinstance(victim, Classifier):
            side = round(self.size * 2 ** (-self.random.random() * self.jitter.scale))
            frames, boxes = resize(frames, (side, side)), boxes * (side / frames.shape[3])
        if self.through is not None:
            frames = each(self.through.frame, frames, self.view_randoms)
        return each(self.jitter.develop, frames, self.view_randoms), boxes

    def show(self, frames: Tensor, victim: Victim) -> list[Sighting]:
        """What one victim makes of each frame, with exact gradients."""
        sightings = self._observe(victim, *self.photograph(frames, victim))
        self._note(torch.stack([seen.odds for seen in sightings]))
        return sightings

    def sightings(self, frames: Tensor) -> list[Sighting]:
        """The same from every victim."""
        return [sighting for victim in self.victims for sighting in self.show(frames, victim)]

    def beliefs(self) -> Tensor:
        """``odds`` as probabilities, for the whole batch."""
        assert self.odds is not None
        return self.part.whole(self.odds.sigmoid())

    def attack_loss(
        self, frames: Tensor, goal: Callable[[Sighting], Tensor] = lambda seen: seen.odds
    ) -> Tensor:
        """A soft hinge on each victim's ``goal`` log-odds, averaged over views and victims.

        Its gradient is steadied (see :mod:`~camolab.attacks.gradients`): each view's has the
        length of the hinge's slope there, whatever the victim.
        """
        rows = []
        for victim in self.victims:
            images, boxes = self.photograph(frames, victim)
            with SmoothBackward():
                rows.append(torch.stack(list(map(goal, self._observe(victim, images, boxes)))))
            self._note(rows[-1])
            set_gradient_lengths(
                images, (rows[-1].detach() + _MARGIN).sigmoid() * (self.part.total / len(images))
            )
        return F.softplus(torch.stack(rows) + _MARGIN).mean()

    def _observe(self, victim: Victim, images: Tensor, boxes: Tensor) -> list[Sighting]:
        self.queries += self.part.total
        with computing_in(self.precision, images.device):
            return victim.observe(images, boxes)

    def _note(self, odds: Tensor) -> None:
        self.odds = odds.detach() if self.odds is None else self.odds.maximum(odds.detach())
