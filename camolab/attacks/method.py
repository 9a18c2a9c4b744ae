"""What a camouflage method is: a paint parameterisation, loss terms and a projection."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from camolab.attacks.gradients import SmoothBackward, set_gradient_lengths
from camolab.errors import InputError, check_choice
from camolab.renderer import Canvas, Mipmap
from camolab.scenarios import CameraJitter, Shot
from camolab.victims import Classifier, Detector, Victim
from camolab.victims.base import resize

METHODS: dict[str, type["Method"]] = {}
# Log-odds to spare, because a whole frame gives a detector more context than a crop.
_MARGIN = 3.0


@dataclass(eq=False)
class Step:
    """One optimisation step's views, and the way to show them to the victims.

    Attributes:
        progress: share of the steps that are done, from 0 to 1.
        size: the longest side of any picture that a detector is shown.
        odds: set by :meth:`attack_loss`; ``(B,)`` log-odds for the most confident victim.
    """

    shots: Sequence[Shot]
    victims: Sequence[Victim]
    jitter: CameraJitter
    size: int
    progress: float
    random: np.random.Generator
    odds: Tensor | None = field(default=None, init=False)

    def render(self, texture: Tensor | None) -> Tensor:
        """``(B, 3, H, W)`` frames of the vehicle in this paint."""
        paint = None if texture is None else Mipmap.from_texture(texture)
        return torch.stack([shot.view.shade(paint) for shot in self.shots])

    def photograph(self, frames: Tensor, victim: Victim) -> tuple[Tensor, Tensor]:
        """Frames as a victim is shown them, through the camera transforms, and their boxes."""
        boxes = torch.stack([shot.view.box for shot in self.shots])
        if isinstance(victim, Detector) and victim.takes_crops:
            frames, boxes = self.jitter.crop(frames, boxes, self.random, limit=self.size)
        elif not isinstance(victim, Classifier):
            side = round(self.size * 2 ** (-self.random.random() * self.jitter.scale))
            frames, boxes = resize(frames, (side, side)), boxes * (side / frames.shape[3])
        return self.jitter.develop(frames, self.random), boxes

    def attack_loss(self, frames: Tensor) -> Tensor:
        """A soft hinge on each victim's log-odds of the vehicle, averaged over views and victims.

        Its gradient is steadied (see :mod:`~camolab.attacks.gradients`): each view's has the
        length of the hinge's slope there, whatever the victim.
        """
        rows = []
        for victim in self.victims:
            images, boxes = self.photograph(frames, victim)
            with SmoothBackward():
                rows.append(victim.vehicle_odds(images, boxes))
            set_gradient_lengths(images, (rows[-1].detach() + _MARGIN).sigmoid())
        odds = torch.stack(rows)
        self.odds = odds.detach().amax(0)
        return F.softplus(odds + _MARGIN).mean()


class Method(nn.Module):
    """Subclass this with a ``name``, and the loop, views and naturalness term come with it.

    Every random choice must come from the generators that are passed in, and all state must be
    in parameters and buffers: that is what makes a run repeatable and resumable.
    """

    name: ClassVar[str]

    @dataclass(frozen=True, kw_only=True)
    class Options:
        """What ``--option NAME=VALUE`` can set."""

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            METHODS[cls.name] = cls

    def __init__(self, canvas: Canvas, options: Any, random: np.random.Generator) -> None:
        super().__init__()
        self.canvas, self.options = canvas, options

    def texture(self) -> Tensor:
        """The ``(3, H, W)`` sRGB paint on the canvas, in [0, 1], differentiable."""
        raise NotImplementedError

    def final_texture(self) -> Tensor:
        """The paint to save. A method with no fixed resolution may draw it finer."""
        return self.texture()

    def parameter_groups(self) -> Iterable[dict[str, Any]]:
        """Adam's groups, each with its learning rate."""
        return [{"params": list(self.parameters()), "lr": self.options.learning_rate}]

    def loss(self, step: Step, texture: Tensor, frames: Tensor) -> Tensor:
        return step.attack_loss(frames)

    def project(self, progress: float) -> None:
        """Put the parameters back within their limits after a step. Gradients are off."""


def method_options(name: str, values: dict[str, Any]) -> Any:
    """A method's options, from values that may be text as typed on a command line."""
    check_choice("--method", name, METHODS)
    options = METHODS[name].Options
    defaults = {option.name: option.default for option in fields(options)}
    converted = {}
    for key, value in values.items():
        check_choice(f"An --option of {name}", key, defaults)
        kind: Any = type(defaults[key])
        try:
            converted[key] = _BOOLEANS[str(value).lower()] if kind is bool else kind(str(value))
        except (KeyError, ValueError) as error:
            raise InputError(
                f"--option {key}={value} is not valid; give a value like {defaults[key]!r}."
            ) from error
    return options(**converted)


_BOOLEANS = {"true": True, "false": False, "yes": True, "no": False, "1": True, "0": False}
