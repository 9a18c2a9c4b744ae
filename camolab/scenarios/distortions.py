"""The transforms that ``--transform`` and ``--through`` name."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from camolab.errors import InputError, check_choice, check_range
from camolab.images import check_images
from camolab.scenarios.optics import blur, grain, jpeg
from camolab.scenarios.print_photo import PrintPhoto

Change = Callable[[Tensor, np.random.Generator], Tensor]

SIMULATION_NOTE = "print and print-photo are simulations: nothing was printed or photographed."


@dataclass(frozen=True)
class _Kind:
    unit: str
    limits: tuple[float, float]
    sweep: tuple[float, ...]
    change: Callable[[Tensor, float, np.random.Generator], Tensor] | None = None


KINDS = {
    "brightness": _Kind(
        "levels added", (-255, 255), (-30, -15, 15, 30), lambda x, a, _: x + a / 255
    ),
    "contrast": _Kind("factor", (0, 10), (0.7, 0.85, 1.15, 1.3), lambda x, a, _: x * a),
    "blur": _Kind("σ in pixels", (0, 20), (0.5, 1, 1.5, 2), lambda x, a, _: blur(x, a)),
    "noise": _Kind(
        "σ in levels", (0, 255), (5, 10, 15, 20), lambda x, a, r: x + a / 255 * grain(x, r)
    ),
    "jpeg": _Kind("quality", (1, 100), (10, 20, 50, 80), lambda x, a, _: jpeg(x, a)),
    "print": _Kind("strength", (0, 3), (1,)),
    "print-photo": _Kind("strength", (0, 3), (1,)),
}


def _unchanged(images: Tensor, random: np.random.Generator) -> Tensor:
    return images


@dataclass(frozen=True, kw_only=True)
class Distortion:
    """What happens to an attack between its file and its victim. All but a user's pass gradients.

    Attributes:
        picture: what it does to a flat picture.
        paint, frame: what it does to a vehicle's texture, and then to a view of that vehicle.
    """

    name: str
    kind: str
    amount: float | None = None
    picture: Change
    paint: Change = _unchanged
    frame: Change

    @property
    def is_simulation(self) -> bool:
        return self.paint is not _unchanged


def each(change: Change, images: Tensor, randoms: Iterable[np.random.Generator]) -> Tensor:
    """A change with its own random draws for each of ``(B, 3, H, W)`` images."""
    return torch.cat(list(map(change, images.split(1), randoms)))


def parse_distortions(
    given: Iterable[str | Callable[[Tensor], Tensor]], flag: str = "--transform"
) -> list[Distortion]:
    """``KIND:AMOUNT``; ``KIND`` alone for its sweep; or a function from images to images."""
    found: dict[str, Distortion] = {}
    for item in given:
        if callable(item):
            name = unique_name(item, found)
            found[name] = _custom(name, item)
            continue
        kind, _, text = (part.strip() for part in item.lower().partition(":"))
        check_choice(flag, kind, KINDS)
        try:
            amounts = (float(text),) if text else KINDS[kind].sweep
        except ValueError as error:
            raise InputError(f"{flag} {item} has no number after its colon; give one.") from error
        for amount in amounts:
            check_range(f"The {KINDS[kind].unit} of {flag} {kind}", amount, *KINDS[kind].limits)
            name = f"{kind}:{amount:g}" if text or len(amounts) > 1 else kind
            found[name] = _named(name, kind, amount)
    return list(found.values())


def parse_through(name: str | None) -> Distortion | None:
    """The one distortion that an attack is to be optimised through, if any."""
    found = [] if name is None else parse_distortions([name], "--through")
    if len(found) > 1:
        raise InputError(f"--through {name} is a sweep; give one amount, as in {found[0].name}.")
    return found[0] if found else None


def parse_turns(names: str | None) -> list[Distortion | None]:
    """Distortions for steps to take in turn, joined by commas. ``none`` is a step without one."""
    parts = (name.strip() for name in (names or "none").split(","))
    return [None if name.lower() == "none" else parse_through(name) for name in parts]


def unique_name(function: object, taken: Iterable[str]) -> str:
    """A callable's own name, numbered if it is taken, and safe as a folder's."""
    name = getattr(function, "__name__", type(function).__name__)
    name = "".join(c for c in name if c.isalnum() or c in "_-") or "custom"
    used = {one.casefold() for one in taken}
    options = (name, *(f"{name}-{number}" for number in range(2, len(used) + 2)))
    return next(option for option in options if option.casefold() not in used)


def _named(name: str, kind: str, amount: float) -> Distortion:
    formula = KINDS[kind].change
    if formula is not None:

        def change(images: Tensor, random: np.random.Generator) -> Tensor:
            return formula(images, amount, random).clamp(0, 1)

        return Distortion(name=name, kind=kind, amount=amount, picture=change, frame=change)
    chain = PrintPhoto(strength=amount)
    picture, frame = (chain.print, _unchanged) if kind == "print" else (chain, chain.photograph)
    return Distortion(
        name=name, kind=kind, amount=amount, picture=picture, paint=chain.print, frame=frame
    )


def _custom(name: str, function: Callable[[Tensor], Tensor]) -> Distortion:
    def change(images: Tensor, random: np.random.Generator) -> Tensor:
        return check_images(function(images.clone()), f"The transform {name}")

    return Distortion(name=name, kind=name, picture=change, frame=change)
