"""``camolab destruction`` on a ``generate`` run."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

from camolab.errors import InputError
from camolab.evaluation.painters import Painter, open_painter
from camolab.evaluation.survival import camouflage_destruction, distorted
from camolab.files import PathLike
from camolab.journal import Journal
from camolab.scenarios import ViewSet
from camolab.scenarios.carla.frames import find_frames
from camolab.scenarios.carla.views import FrameViews
from camolab.scenarios.distortions import Distortion
from camolab.tools import resuming
from camolab.tools.inputs import Subject, judging_views, open_subject, open_victims
from camolab.tools.keywords import Model
from camolab.tools.report import Section
from camolab.tools.setting import pick
from camolab.tools.settings import EvaluateSettings
from camolab.tools.sweeps import MEANING, destruction_chart, rate_text

_MITSUBA, _CARLA = "mitsuba", "carla:"


def is_render(transform: object) -> bool:
    """Whether a transform draws the vehicle again, which only a camouflage allows."""
    return isinstance(transform, str) and (transform == _MITSUBA or transform.startswith(_CARLA))


def camouflage_rates(
    run: PathLike,
    values: dict[str, Any],
    distortions: Sequence[Distortion],
    renders: Sequence[str],
    folder: Path,
    models: Sequence[Model] | None,
    device: torch.device,
    open_journal: Callable[..., Journal],
) -> tuple[dict[str, Any], list[Section]]:
    subject, settings = open_subject(run, EvaluateSettings, pick(EvaluateSettings, values))
    assert subject.texture is not None
    texture, moved = subject.texture, subject.displacement
    views = judging_views(settings, subject, device)
    victims = open_victims(settings, models, device)
    views.check(folder)
    afters = {one.name: distorted(views, texture, moved, one) for one in distortions}
    if _MITSUBA in renders:
        afters[_MITSUBA] = open_painter(views, texture, moved, renderer=_MITSUBA)
    jobs = [
        _into_frames(n, views, subject, settings.views, folder) for n in renders if n != _MITSUBA
    ]
    if afters:
        jobs.insert(0, (views, open_painter(views, texture, moved), afters))
    journal = open_journal(subject.fingerprint(), *(victim.fingerprint() for victim in victims))
    found = [
        row
        for number, job in enumerate(jobs, 1)
        for row in camouflage_destruction(*job, victims, journal, f"judging {number}")
    ]
    method = resuming.read_settings(Path(run))[0]["method"]
    rows: list[dict[str, Any]] = [{"method": method, "eps": None} | row for row in found]
    table = [
        ["Victim", "Transform", "Views", "Fooled views given back", "Seen before", "Seen after"]
    ]
    for row in rows:
        shares = (f"{row[key]:.1%}" for key in ("seen_before", "seen_after"))
        table.append([row["victim"], row["transform"], str(row["views"]), rate_text(row), *shares])
    title = "Destruction rate on unseen views"
    is_swept = len({one.kind for one in distortions}) < len(distortions)
    section = Section(
        title, MEANING, table, destruction_chart(rows, distortions) if is_swept else None
    )
    return {"views": len(views), "rows": rows}, [section]


def _into_frames(
    name: str, own: ViewSet, subject: Subject, count: int, folder: Path
) -> tuple[ViewSet, Painter, dict[str, Painter]]:
    """The frames' cameras, first in the run's own scene and then composited into the frames."""
    scene = find_frames(Path(name[len(_CARLA) :]))
    if scene is None:
        raise InputError(f"--transform {name} holds no frames; give a capture, or DAS's data.")
    options: dict[str, Any] = {
        "seed": own.seed,
        "size": own.size,
        "device": own.device,
        "stage": own.scene,
    }
    views = FrameViews(
        subject.vehicle, scene.for_judging(subject.trained_on), count=count, **options
    )
    views.check(folder)
    staged = views.on_stage()
    before, after = (
        open_painter(one, subject.texture, subject.displacement) for one in (staged, views)
    )
    return staged, before, {name: lambda index, _: after(index, views[index])}
