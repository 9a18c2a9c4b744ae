"""``camolab evaluate``."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch

from camolab.devices import choose_device
from camolab.evaluation import Assessment, assess
from camolab.files import PathLike, write_json, write_text
from camolab.images import save_image, to_picture
from camolab.scenarios import ViewSet
from camolab.tools import folders
from camolab.tools.folders import Result
from camolab.tools.inputs import Bench, Subject, judging_views, normalise, open_bench, open_subject
from camolab.tools.report import build_report
from camolab.tools.settings import EvaluateSettings


def evaluate(
    source: PathLike,
    out: PathLike | None = None,
    *,
    device: str | torch.device | None = None,
    progress: bool = False,
    **given: Any,
) -> Result:
    """Judge a run folder, a texture or a painted mesh, beside clean and random paint.

    Args:
        given: fields of :class:`~camolab.tools.settings.EvaluateSettings`. For a run, or a file
            in one, the rest are the run's own.
    """
    values, models = normalise(EvaluateSettings, given)
    target = choose_device(device)
    with folders.claim(out, "evaluate") as folder:
        folders.refuse_to_overwrite(folder)
        subject, settings = open_subject(source, EvaluateSettings, values)
        views = judging_views(settings, subject, target)
        views.check(folder)
        assessment = judge(
            subject, views, open_bench(settings, models, target), settings.renderer, progress
        )
        return publish(folder, "evaluate", assessment, asdict(settings), subject)


def judge(
    subject: Subject, views: ViewSet, bench: Bench, renderer: str, progress: bool
) -> Assessment:
    return assess(
        subject.texture,
        views,
        bench.victims,
        bench.judges,
        displacement=subject.displacement,
        renderer=renderer,
        memo=bench.memo,
        progress=progress,
    )


def publish(
    folder: Path,
    command: str,
    assessment: Assessment,
    settings: dict[str, Any],
    subject: Subject,
    history: Sequence[dict[str, Any]] = (),
) -> Result:
    """Write an assessment's files, and finish the folder."""
    vehicle, texture = subject.vehicle, subject.texture
    layout = vehicle.layout.describe() | {"painted_share": vehicle.painted_share}
    metrics = assessment.metrics | {"layout": layout, "settings": settings}
    write_json(folder / "views.json", {"format": folders.FORMAT, "views": assessment.views})
    clean, _, result = np.concatenate(assessment.examples[:4], axis=2)
    save_image(folder / "preview.png", np.vstack([clean, result]))
    picture = None if texture is None else to_picture(texture)
    page = build_report(metrics, assessment.views, assessment.examples, picture, history)
    write_text(folder / folders.REPORT, page)
    return folders.finish(folder, command, metrics)
