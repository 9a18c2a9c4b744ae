"""What a camouflage method is: a paint parameterisation, loss terms and a projection."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

import numpy as np
from torch import Tensor, nn

from camolab.attacks.step import Step
from camolab.errors import InputError, check_choice, check_range
from camolab.renderer import Canvas
from camolab.scenarios import ViewSet
from camolab.victims import Victim

METHODS: dict[str, type["Method"]] = {}


@dataclass(frozen=True, eq=False, kw_only=True)
class Task:
    """What a method is asked to do.

    Attributes:
        views: the training views, and through them the vehicle.
        batch: views in each step.
    """

    canvas: Canvas
    views: ViewSet
    victims: Sequence[Victim]
    steps: int
    batch: int = 4


class Method(nn.Module):
    """Subclass this with a ``name``, and the loop, views and naturalness term come with it.

    Every random choice must come from the generators that are passed in, and all state must be
    in parameters and buffers: that is what makes a run repeatable and resumable.

    Attributes:
        precision: what ``--precision auto`` means. A victim's exact gradient turns far in bf16.
        is_styled: it can draw only one look, so a floor gives it the judge's exact gradient. The
            smooth one, which keeps free texels from fooling the judge, would only mottle it.
        notes: adaptations that this run needed. They are shown beside its figures.
    """

    name: ClassVar[str]
    precision: ClassVar[str] = "fp32"
    is_styled: bool = False

    @dataclass(frozen=True, kw_only=True)
    class Options:
        """What ``--option NAME=VALUE`` can set. No number may be negative."""

        learning_rate: float = 0.05

        def __post_init__(self) -> None:
            check_range("--option learning_rate", self.learning_rate, 1e-6, 10)
            for name, value in vars(self).items():
                if isinstance(value, int | float):
                    check_range(f"--option {name}", value, 0, 1e9)

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            METHODS[cls.name] = cls

    def __init__(self, task: Task, options: Any, random: np.random.Generator) -> None:
        super().__init__()
        self.task, self.canvas, self.options = task, task.canvas, options
        self.notes: list[str] = []

    def texture(self) -> Tensor:
        """The ``(3, H, W)`` sRGB paint on the canvas, in [0, 1], differentiable."""
        raise NotImplementedError

    def final_texture(self) -> Tensor:
        """The paint to save. A method with no fixed resolution may draw it finer."""
        return self.texture()

    def displacement(self) -> Tensor | None:
        """``(V, 3)`` metres by which the method moves the vertices, if it does."""
        return None

    def start_from(self, earlier: Self) -> None:
        """Begin where a finished run with the same options ended. Gradients are off."""
        for mine, theirs in zip(self.parameters(), earlier.parameters(), strict=True):
            mine.copy_(theirs)

    def parameter_groups(self) -> Iterable[dict[str, Any]]:
        """Adam's groups, each with its learning rate."""
        return [{"params": list(self.parameters()), "lr": self.options.learning_rate}]

    def choose_views(self, number: int) -> Sequence[int] | None:
        """The training views for step ``number``, or None to leave the choice to the loop."""
        return None

    def render(self, step: Step, texture: Tensor) -> Tensor:
        """The step's frames. A method may distort its paint here."""
        return step.render(texture, self.displacement())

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
