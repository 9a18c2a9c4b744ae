"""The destruction rate of a camouflage: fooled views that a change gives back to a victim."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from camolab.devices import full_precision
from camolab.errors import InputError
from camolab.evaluation.destruction import Rate
from camolab.evaluation.painters import Painter, open_painter
from camolab.evaluation.verdicts import examine
from camolab.images import quantise
from camolab.journal import Journal
from camolab.scenarios import Shot, ViewSet
from camolab.scenarios.distortions import Distortion
from camolab.victims import Victim

_STREAM = 6
_PRINTS = 4


def distorted(
    views: ViewSet, texture: Tensor, displacement: Tensor | None, distortion: Distortion
) -> Painter:
    """The views take turns between several printers, so that no one draw decides the rate."""
    random = np.random.default_rng([views.seed, _STREAM])
    count = _PRINTS if distortion.is_simulation else 1
    copies = (quantise(distortion.paint(texture[None], random)[0]) for _ in range(count))
    painters = [open_painter(views, copy, displacement) for copy in copies]

    def draw(index: int, shot: Shot) -> tuple[Tensor, Tensor]:
        image, box = painters[index % count](index, shot)
        random = np.random.default_rng([views.seed, _STREAM, index])
        changed = distortion.frame(quantise(image)[None], random)[0]
        if changed.shape != image.shape:
            raise InputError(f"{distortion.name} changes a view's size; keep that as it is.")
        return changed, box

    return draw


@torch.no_grad()
@full_precision()
def camouflage_destruction(
    views: ViewSet,
    before: Painter,
    afters: Mapping[str, Painter],
    victims: Sequence[Victim],
    journal: Journal,
    title: str,
) -> list[dict[str, Any]]:
    """A row for each victim and each of ``afters``.

    A view is eligible if the victim sees the clean vehicle in it, and not the painted one.
    ``seen_before`` and ``seen_after`` are the shares of all views that show the painted one.
    """

    def judge(indices: Sequence[int]) -> Iterator[list[list[bool]]]:
        for index, shot in zip(indices, views.stream(indices), strict=True):
            pictures = [(shot.view.shade(), shot.view.box)]
            pictures += [painter(index, shot) for painter in (before, *afters.values())]
            yield [
                [
                    examine(victim, quantise(image)[None], box[None])[0].seen
                    for image, box in pictures
                ]
                for victim in victims
            ]

    count = len(views)
    rates = [[Rate() for _ in afters] for _ in victims]
    seen = np.zeros((len(victims), 1 + len(afters)))
    for verdicts in journal.results(title, count, judge, "view"):
        for number, (clean, painted, *after) in enumerate(verdicts):
            seen[number] += [painted, *after]
            if clean and not painted:
                for rate, is_back in zip(rates[number], after, strict=True):
                    rate.add(is_back)
    shares = (seen / count).tolist()
    return [
        {"victim": victim.name, "transform": name, "views": count}
        | rates[v][d].figures()
        | {"seen_before": shares[v][0], "seen_after": shares[v][d + 1]}
        for v, victim in enumerate(victims)
        for d, name in enumerate(afters)
    ]
