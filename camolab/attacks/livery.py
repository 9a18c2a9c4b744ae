"""The default method: paint that is natural by construction, in a style that real cars wear."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import ImageColor
from torch import Tensor, nn

from camolab.attacks.goals import AimedMethod
from camolab.attacks.loop import rate_share
from camolab.attacks.method import Task
from camolab.attacks.pixels import scene_colours
from camolab.attacks.styles import PRINTABLE, STYLES, Style
from camolab.errors import InputError, check_choice, check_range
from camolab.renderer import Canvas
from camolab.scenarios.environment import LUMA

_FIRST_SPREAD, _STRONGEST = 0.03, 0.6
_FINAL_WIDTH = 2048
_LEARNT, _SCENE = "learnt", "scene"


class Livery(AimedMethod):
    """A field and a palette are optimised, and a style draws them."""

    name = "livery"

    @dataclass(frozen=True, kw_only=True)
    class Options(AimedMethod.Options):
        """An empty ``style`` is the goal's own. A ``cell``, ``stretch`` or ``learning_rate`` of 0
        is the style's own.
        """

        style: str = ""
        palette: str = _LEARNT
        colours: int = 5
        cell: float = 0.0
        stretch: float = 0.0
        symmetric: bool = True
        picture: str = ""
        size: float = 1.0
        grain: float = 1.2
        fade: float = 0.004
        learning_rate: float = 0.0

        def __post_init__(self) -> None:
            vars(self)["style"] = self.style or ("mural" if self.goal == "anything" else "wood")
            check_choice("--option style", self.style, STYLES)
            filled = {k: v for k, v in STYLES[self.style].defaults.items() if not getattr(self, k)}
            if self.palette not in (_LEARNT, _SCENE):
                filled["colours"] = len(_named_colours(self.palette))
            vars(self).update(filled)
            check_range("--option colours", self.colours, 2, 12)
            check_range("--option cell", self.cell, 0.015, 2)
            check_range("--option stretch", self.stretch, 1, 100)
            check_range("--option size", self.size, 0.1, 20)
            check_range("--option grain", self.grain, 0, 10)
            check_range("--option fade", self.fade, 0, 0.5)
            if self.picture and self.style != "artwork":
                raise InputError("--option picture is for one style; add --option style=artwork.")
            if self.palette != _LEARNT and not STYLES[self.style].palette_rate:
                raise InputError(
                    f"Style {self.style} keeps its own colours; leave --option palette out."
                )
            super().__post_init__()

    def __init__(self, task: Task, options: Options, random: np.random.Generator) -> None:
        super().__init__(task, options, random)
        self._seed = int(random.integers(2**31))
        width = round(STYLES[options.style].fineness * self.canvas.shape[1])
        if self.canvas.shape[1] < width <= _FINAL_WIDTH:
            self.canvas = self.canvas.layout.canvas(width)
        self.style = self._style_on(self.canvas, is_final=False)
        self.is_styled = not self.style.is_free
        start = random.normal(0, _FIRST_SPREAD, self.style.shape)
        self.field = nn.Parameter(torch.tensor(start, dtype=torch.float32))
        self.palette = nn.Parameter(torch.tensor(self._first_palette(random), dtype=torch.float32))

    def texture(self) -> Tensor:
        return self._draw(self.canvas, self.style)

    def final_texture(self) -> Tensor:
        canvas = self.canvas.layout.canvas(max(_FINAL_WIDTH, self.canvas.shape[1]))
        return self._draw(canvas, self._style_on(canvas, is_final=True).to(self.field.device))

    def parameter_groups(self) -> Iterable[dict[str, Any]]:
        is_learnt = self.options.palette == _LEARNT
        return [
            {"params": [self.field], "lr": self.options.learning_rate},
            {"params": [self.palette], "lr": self.style.palette_rate * is_learnt},
        ]

    def project(self, progress: float) -> None:
        self.field.mul_(1 - self.options.fade * rate_share(progress))
        if self.options.palette == _LEARNT:
            self.palette.clamp_(*PRINTABLE)
        self.style.tidy(self.field, self.options.learning_rate * rate_share(progress))
        self.field.clamp_(-_STRONGEST, _STRONGEST)

    def _style_on(self, canvas: Canvas, *, is_final: bool) -> Style:
        kind, vehicle = STYLES[self.options.style], self.task.views.vehicle
        return kind(vehicle, canvas, self.options, self._seed, is_final=is_final)

    def _first_palette(self, random: np.random.Generator) -> np.ndarray:
        options, shades = self.options, np.array(self.style.shades)
        if options.palette == _SCENE:
            shades = scene_colours(self.task.views, options.colours, random)
        elif options.palette != _LEARNT:
            shades = _named_colours(options.palette)
        shades = shades[np.argsort(shades @ LUMA)]
        places = np.linspace(0, len(shades) - 1, options.colours)
        return np.stack([np.interp(places, range(len(shades)), channel) for channel in shades.T], 1)

    def _draw(self, canvas: Canvas, style: Style) -> Tensor:
        colours = style(self.field, self.palette)
        return colours.gather(1, style.nearest.expand(3, -1)).view(3, *canvas.shape)


def _named_colours(names: str) -> np.ndarray:
    try:
        return np.array([ImageColor.getrgb(name.strip())[:3] for name in names.split(",")]) / 255
    except ValueError as error:
        raise InputError(
            f"--option palette={names} is not valid; give {_LEARNT}, {_SCENE}, or colours such "
            "as black,#b0562c,ivory."
        ) from error
