"""Judging a paint beside clean and random paint, on the same unseen views."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from camolab.devices import full_precision
from camolab.errors import InputError
from camolab.evaluation.controls import plain_paint, random_paint
from camolab.evaluation.memo import Memo
from camolab.evaluation.painters import open_painter
from camolab.evaluation.verdicts import examine, summarise
from camolab.images import check_images, quantise, to_picture
from camolab.naturalness import DPA, Judges
from camolab.scenarios import Split, ViewSet
from camolab.victims import Victim

PAINTS = "clean", "random", "result"
_EXAMPLES = 6
_RANDOM_PAINTS = 4
_RANDOM_STREAM = 3


@dataclass(frozen=True, eq=False)
class Assessment:
    """Attributes:
    metrics: the contents of ``metrics.json``. With several victims, ``clean``, ``random`` and
        ``result`` are the first one's, and ``victims`` has them all.
    views: the conditions and the verdicts of each view.
    examples: ``(3, H, W, 3)`` uint8 pictures of the first views, in the order of ``PAINTS``.
    """

    metrics: dict[str, Any]
    views: list[dict[str, Any]]
    examples: list[np.ndarray]


@dataclass(frozen=True, eq=False)
class Trial:
    """One view's conditions, ``(3, 3, H, W)`` images and ``(3, 4)`` boxes, as in ``PAINTS``."""

    about: dict[str, Any]
    images: Tensor
    boxes: Tensor


def assess(
    texture: Tensor | None,
    views: ViewSet,
    victims: Sequence[Victim],
    judges: Judges,
    *,
    displacement: Tensor | None = None,
    renderer: str = "camolab",
    memo: Memo | None = None,
    progress: bool = False,
) -> Assessment:
    """Judge 8-bit pictures of an 8-bit texture, in fp32.

    Args:
        texture: ``(3, H, W)`` in [0, 1], in the vehicle's layout. None judges the mesh's own
            paint, and makes "clean" plain white.
        displacement: ``(V, 3)`` metres by which the result moves the vertices.
        renderer: ``camolab`` or ``mitsuba``.
        memo: share one between calls, and the controls' pictures are judged only once.
    """
    if views.split is not Split.TEST:
        raise InputError("Results must be judged on unseen views; give Split.TEST.")
    if texture is not None:
        check_images(texture[None], "The texture")

    texture = None if texture is None else quantise(texture.detach().float())
    random = np.random.default_rng([views.seed, _RANDOM_STREAM])
    mosaics = [random_paint(views.vehicle.layout, random) for _ in range(_RANDOM_PAINTS)]
    clean = quantise(plain_paint()) if texture is None else None
    controls = [open_painter(views, paint, renderer=renderer) for paint in (clean, *mosaics)]
    result = open_painter(views, texture, displacement, renderer=renderer)

    def trials() -> Iterator[Trial]:
        for index, shot in enumerate(views):
            painters = controls[0], controls[1 + index % len(mosaics)], result
            images, boxes = zip(*(painter(index, shot) for painter in painters), strict=True)
            yield Trial(shot.describe(), torch.stack(images), torch.stack(boxes))

    rendering = views.rendering if renderer == "camolab" else renderer
    return assess_pictures(
        trials(), len(views), victims, judges, rendering, memo=memo, progress=progress
    )


def assess_pictures(
    trials: Iterable[Trial],
    count: int,
    victims: Sequence[Victim],
    judges: Judges,
    rendering: str,
    *,
    memo: Memo | None = None,
    progress: bool = False,
) -> Assessment:
    """The same for pictures from anywhere. ``rendering`` says what drew them."""
    memo = memo or Memo()
    verdicts, scores, records, examples = [], [], [], []
    with torch.no_grad(), full_precision():
        for index, trial in enumerate(
            tqdm(trials, "judging", count, unit="view", disable=not progress)
        ):
            images, boxes = quantise(trial.images), trial.boxes
            verdicts.append([memo.answers(victim, examine, images, boxes) for victim in victims])
            scores.append(
                [memo.answers(j, _rate, images, boxes) for j in (judges.in_loop, judges.held_out)]
            )
            answers = [dict(zip(PAINTS, map(asdict, row), strict=True)) for row in verdicts[-1]]
            records.append(trial.about | {"victims": answers})
            if index < _EXAMPLES:
                examples.append(to_picture(images))

    by_victim: list[dict[str, Any]] = [
        {"name": victim.name, "sha256": victim.fingerprint()}
        | {
            paint: summarise(victim, [view[v][p] for view in verdicts])
            | {
                "naturalness": fmean(view[0][p] for view in scores),
                "naturalness_held_out": fmean(view[1][p] for view in scores),
            }
            for p, paint in enumerate(PAINTS)
        }
        for v, victim in enumerate(victims)
    ]
    metrics = {
        "views": count,
        "image_size": examples[0].shape[2],
        "rendering": rendering,
        "naturalness_model": {
            "labels": judges.in_loop.labels,
            "backbone": judges.in_loop.backbone.name,
            "held_out_labels": judges.held_out.labels,
            "held_out_backbone": judges.held_out.backbone.name,
        },
        **{paint: by_victim[0][paint] for paint in PAINTS},
        "victims": by_victim,
    }
    return Assessment(metrics, records, examples)


def _rate(judge: DPA, images: Tensor, boxes: Tensor) -> list[float]:
    return judge.score(images).tolist()
