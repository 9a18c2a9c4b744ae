"""The destruction rate of a camouflage: fooled views that a distortion gives back to a victim."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from camolab.devices import full_precision
from camolab.errors import InputError
from camolab.evaluation.destruction import Rate
from camolab.evaluation.verdicts import examine
from camolab.images import quantise
from camolab.renderer import Mipmap
from camolab.scenarios import ViewSet
from camolab.scenarios.distortions import Distortion
from camolab.victims import Victim

_STREAM = 6
_PRINTS = 4


@torch.no_grad()
@full_precision()
def camouflage_destruction(
    texture: Tensor,
    views: ViewSet,
    victims: Sequence[Victim],
    distortions: Sequence[Distortion],
    *,
    displacement: Tensor | None = None,
    progress: bool = False,
) -> list[dict[str, Any]]:
    """A row for each victim and distortion.

    A view is eligible if the victim sees the clean vehicle in it, and not the painted one.
    ``seen_before`` and ``seen_after`` are the shares of all views that show the painted one.
    """
    texture = texture.to(views.device)
    paint = Mipmap.from_texture(texture)
    prints = [
        _prints(texture, one, views.seed) if one.is_simulation else [paint] for one in distortions
    ]
    rates = [[Rate() for _ in distortions] for _ in victims]
    seen = np.zeros((len(victims), 1 + len(distortions)))
    for index, shot in enumerate(tqdm(views, "judging", unit="view", disable=not progress)):
        view = shot.view if displacement is None else views.shoot(index, displacement).view
        frames = [shot.view.shade(), view.shade(paint)]
        for distortion, copies in zip(distortions, prints, strict=True):
            random = np.random.default_rng([views.seed, _STREAM, index])
            frame = quantise(view.shade(copies[index % len(copies)]))
            frames.append(distortion.frame(frame[None], random)[0])
            if frames[-1].shape != frame.shape:
                raise InputError(f"{distortion.name} changes a view's size; keep that as it is.")
        boxes = [shot.view.box, *[view.box] * (len(frames) - 1)]
        for number, victim in enumerate(victims):
            clean, painted, *after = (
                examine(victim, quantise(frame)[None], box[None])[0].seen
                for frame, box in zip(frames, boxes, strict=True)
            )
            seen[number] += [painted, *after]
            if clean and not painted:
                for rate, is_back in zip(rates[number], after, strict=True):
                    rate.add(is_back)
    shares = (seen / len(views)).tolist()
    return [
        {"victim": victim.name, "transform": distortion.name}
        | rates[v][d].figures()
        | {"seen_before": shares[v][0], "seen_after": shares[v][d + 1]}
        for v, victim in enumerate(victims)
        for d, distortion in enumerate(distortions)
    ]


def _prints(texture: Tensor, distortion: Distortion, seed: int) -> list[Mipmap]:
    """The views take turns between several printers, so that no one draw decides the rate."""
    random = np.random.default_rng([seed, _STREAM])
    copies = (distortion.paint(texture[None], random)[0] for _ in range(_PRINTS))
    return [Mipmap.from_texture(quantise(copy).contiguous()) for copy in copies]
