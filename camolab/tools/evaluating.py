"""``camolab evaluate``."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch

from camolab.evaluation import Assessment, assess
from camolab.files import PathLike, write_json, write_text
from camolab.images import read_image, save_image, to_picture
from camolab.journal import Journal
from camolab.scenarios import ViewSet
from camolab.team import join_team
from camolab.tools import folders, resuming
from camolab.tools.folders import Result
from camolab.tools.inputs import Bench, Subject, judging_views, open_bench, open_subject
from camolab.tools.keywords import normalise
from camolab.tools.report import build_report
from camolab.tools.settings import EvaluateSettings

_PREVIEW = "preview.png"


def evaluate(
    source: PathLike,
    out: PathLike | None = None,
    *,
    resume: bool = False,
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
    team = join_team()
    target = team.device(device)
    with folders.claim(out, "evaluate", resume=resume, team=team) as folder:
        team.lead(lambda: resuming.check_free(folder, resume))
        subject, settings = open_subject(source, EvaluateSettings, values)
        views = judging_views(settings, subject, target)
        team.lead(lambda: views.check(folder))
        bench, used = open_bench(settings, models, target), asdict(settings)
        inputs = used | {"sha256": [subject.fingerprint(), *bench.fingerprints()]}
        journal = resuming.open_journal(folder, "evaluate", inputs, progress, team)
        assessment = judge(subject, views, bench, settings.renderer, journal)
        return team.lead(lambda: publish(folder, "evaluate", assessment, used, subject))


def judge(
    subject: Subject, views: ViewSet, bench: Bench, renderer: str, journal: Journal
) -> Assessment:
    return assess(
        subject.texture,
        views,
        bench.victims,
        bench.judges,
        displacement=subject.displacement,
        renderer=renderer,
        memo=bench.memo,
        journal=journal,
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
    metrics: dict[str, Any] = assessment.metrics | {"layout": layout, "settings": settings}
    write_json(folder / "views.json", {"format": folders.FORMAT, "views": assessment.views})
    clean, _, result = np.concatenate(assessment.examples[:4], axis=2)
    save_image(folder / _PREVIEW, np.vstack([clean, result]))
    picture = None if texture is None else to_picture(texture)
    previews = [
        read_image(folder / one["folder"] / _PREVIEW) for one in metrics.get("frontier", ())
    ]
    page = build_report(metrics, assessment.views, assessment.examples, picture, history, previews)
    write_text(folder / folders.REPORT, page)
    return folders.finish(folder, command, metrics)
