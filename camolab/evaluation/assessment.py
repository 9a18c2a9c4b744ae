"""Judging a paint beside clean and random paint, on the same unseen views."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor

from camolab.devices import full_precision
from camolab.errors import InputError
from camolab.evaluation.controls import plain_paint, random_paint
from camolab.evaluation.memo import Memo
from camolab.evaluation.painters import open_painter
from camolab.evaluation.verdicts import Verdict, examine, summarise
from camolab.images import check_images, quantise, to_picture
from camolab.journal import Journal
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
    journal: Journal | None = None,
    progress: bool = False,
) -> Assessment:
    """Judge 8-bit pictures of an 8-bit texture, in fp32.

    Args:
        texture: ``(3, H, W)`` in [0, 1], in the vehicle's layout. None judges the mesh's own
            paint, and makes "clean" plain white.
        displacement: ``(V, 3)`` metres by which the result moves the vertices.
        renderer: ``camolab`` or ``mitsuba``.
        memo: share one between calls, and the controls' pictures are judged only once.
        journal: to keep each view's verdicts, or to share the views between processes.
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

    def trials(indices: Sequence[int]) -> Iterator[Trial]:
        for index, shot in zip(indices, views.stream(indices), strict=True):
            painters = controls[0], controls[1 + index % len(mosaics)], result
            images, boxes = zip(*(painter(index, shot) for painter in painters), strict=True)
            yield Trial(shot.describe(), torch.stack(images), torch.stack(boxes))

    rendering = views.rendering if renderer == "camolab" else renderer
    journal = journal or Journal(progress=progress)
    return assess_pictures(trials, len(views), victims, judges, rendering, journal, memo=memo)


@torch.no_grad()
@full_precision()
def assess_pictures(
    trials: Callable[[Sequence[int]], Iterable[Trial]],
    count: int,
    victims: Sequence[Victim],
    judges: Judges,
    rendering: str,
    journal: Journal,
    *,
    memo: Memo | None = None,
) -> Assessment:
    """The same for pictures from anywhere. ``rendering`` says what drew them."""
    answers, shown = (memo or Memo()).answers, {}

    def judge(indices: Sequence[int]) -> Iterator[tuple]:
        for index, trial in zip(indices, trials(indices), strict=True):
            images, boxes = quantise(trial.images), trial.boxes
            if index < _EXAMPLES:
                shown[index] = to_picture(images)
            models = [(victim, examine) for victim in victims]
            *seen, in_loop, held_out = answers(
                [*models, (judges.in_loop, _rate), (judges.held_out, _rate)], images, boxes
            )
            found = [dict(zip(PAINTS, map(asdict, row), strict=True)) for row in seen]
            yield trial.about | {"victims": found}, (in_loop, held_out)

    records, scores = zip(*journal.results("judging", count, judge, "view"), strict=True)
    first = range(min(count, _EXAMPLES))
    missing = [index for index in first if index not in shown]
    shown |= zip(missing, (to_picture(trial.images) for trial in trials(missing)), strict=True)
    examples = [shown[index] for index in first]

    by_victim: list[dict[str, Any]] = [
        {"name": victim.name, "sha256": victim.fingerprint()}
        | {
            paint: summarise(victim, [Verdict(**view["victims"][v][paint]) for view in records])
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
    return Assessment(metrics, list(records), examples)


def _rate(judge: DPA, images: Tensor, boxes: Tensor) -> list[float]:
    return judge.score(images).tolist()
