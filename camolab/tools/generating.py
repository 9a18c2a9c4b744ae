"""``camolab generate``."""

import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from camolab.attacks import METHODS, Method, NaturalnessFloor, Optimisation, Task
from camolab.attacks.checkpoint import restore_checkpoint, save_checkpoint
from camolab.attacks.method import method_options
from camolab.devices import choose_device
from camolab.errors import InputError
from camolab.evaluation import examine
from camolab.evaluation.painters import open_painter
from camolab.files import PathLike, read_json, write_array, write_json
from camolab.images import to_picture
from camolab.renderer import export_vehicle
from camolab.renderer.deformation import deform
from camolab.renderer.storage import read_vehicle, save_vehicle
from camolab.scenarios import Split, ViewSet, load_scene
from camolab.scenarios.carla.views import FrameViews
from camolab.scenarios.distortions import parse_through
from camolab.tools import folders
from camolab.tools.evaluating import judge, publish
from camolab.tools.folders import Result
from camolab.tools.inputs import (
    Bench,
    normalise,
    open_bench,
    open_subject,
    open_vehicle,
    open_views,
)
from camolab.tools.settings import EvaluateSettings, GenerateSettings
from camolab.victims import Victim

_CHECKPOINT_SECONDS = 5.0
_SIGHT_CHECKS = 16
_METHOD_STREAM = 4


def generate(
    out: PathLike | None = None,
    *,
    resume: bool = False,
    device: str | torch.device | None = None,
    progress: bool = False,
    **given: Any,
) -> Result:
    """Optimise a camouflage, export it, and judge the saved file.

    Args:
        out: the run folder. A finished run is never overwritten.
        resume: continue the run in ``out``, with its own settings, or start it if there is none.
        given: fields of :class:`~camolab.tools.settings.GenerateSettings`. ``victim`` may also
            be a module, or a list of names and modules.
    """
    values, models = normalise(GenerateSettings, given)
    target = choose_device(device)
    with folders.claim(out, "generate", resume=resume) as folder:
        return run_in(
            folder,
            values,
            lambda settings: open_bench(settings, models, target),
            resume=resume,
            device=target,
            progress=progress,
        )


def run_in(
    folder: Path,
    values: dict[str, Any],
    open_models: Callable[[GenerateSettings], Bench],
    *,
    resume: bool,
    device: torch.device,
    progress: bool,
) -> Result:
    """``generate`` in a folder that is already claimed. Models load after the quick checks."""
    resuming = resume and folders.is_run(folder)
    stored, fingerprints = folders.read_settings(folder) if resuming else ({}, None)
    settings = _settle(values, stored, folder)
    if resuming and (folder / folders.METRICS).exists():
        return Result(folder, read_json(folder / folders.METRICS))
    has_work = any((folder / name).exists() for name in (folders.CHECKPOINT, folders.METRICS))
    if not resuming and (has_work or not folders.is_run(folder)):
        folders.refuse_to_overwrite(folder)

    vehicle = read_vehicle(folder / folders.SOURCE) if resuming else open_vehicle(settings)
    scene = load_scene(settings.scene)
    test_views = open_views(settings, vehicle, scene, device=device)
    open_painter(test_views, None, renderer=settings.renderer)  # Better to fail now than after.
    training = {"count": settings.train_views, "cache_bytes": settings.cache_mb << 20}
    views = open_views(settings, vehicle, scene, split=Split.TRAIN, device=device, **training)
    views.check(folder)
    bench = open_models(settings)
    current = [victim.fingerprint() for victim in bench.victims]
    folders.check_same_victims(folder, fingerprints, current)
    run = _prepare(settings, views, bench)
    if not resuming:
        _check_sight(bench.victims, views)
        save_vehicle(vehicle, folder / folders.SOURCE)
        if isinstance(views, FrameViews):
            folders.write_training_frames(folder, (frame.key() for frame in views.frames))
        folders.write_settings(folder, settings, current)

    _optimise(run, folder / folders.CHECKPOINT, progress)
    history = [asdict(record) for record in run.history]
    write_json(folder / "history.json", {"format": folders.FORMAT, "steps": history})
    _export(run.method, folder)
    saved, _ = open_subject(folder, EvaluateSettings, {})
    assessment = judge(saved, test_views, bench, settings.renderer, progress)
    metrics = assessment.metrics
    metrics |= {"queries": sum(record.queries for record in run.history), "notes": run.method.notes}
    if settings.naturalness is not None:
        held = metrics["result"]["naturalness"] >= settings.naturalness
        metrics["naturalness_floor"] = {"floor": settings.naturalness, "held": held}
    return publish(folder, "generate", assessment, asdict(settings), saved, history)


def _prepare(settings: GenerateSettings, views: ViewSet, bench: Bench) -> Optimisation:
    canvas = views.vehicle.layout.canvas(settings.texture_size)
    task = Task(
        canvas=canvas,
        views=views,
        victims=bench.victims,
        steps=settings.steps,
        batch=settings.batch,
    )
    options = method_options(settings.method, settings.option)
    method = METHODS[settings.method](
        task, options, np.random.default_rng([settings.seed, _METHOD_STREAM])
    )
    floor = settings.naturalness
    held = None if floor is None else NaturalnessFloor(bench.judges.in_loop, floor)
    return Optimisation(
        method, size=settings.train_size, floor=held, through=parse_through(settings.through)
    )


@torch.no_grad()
def _export(method: Method, folder: Path) -> None:
    vehicle, displacement = method.task.views.vehicle, method.displacement()
    if displacement is not None:
        write_array(folder / folders.DISPLACEMENT, displacement.cpu().numpy())
        vehicle = deform(vehicle, displacement)
    export_vehicle(vehicle, to_picture(method.final_texture()), folder)


def _settle(values: dict[str, Any], stored: dict[str, Any], folder: Path) -> GenerateSettings:
    """Complete settings, which must be the stored ones if there are any."""
    settings = GenerateSettings(**stored | values)
    settings = replace(settings, option=asdict(method_options(settings.method, settings.option)))
    parse_through(settings.through)
    folders.check_same_settings(folder, stored, settings)
    return settings


def _check_sight(victims: Sequence[Victim], views: ViewSet) -> None:
    """An attack on a model that is already blind would pass for a success."""
    count = min(_SIGHT_CHECKS, len(views))
    for victim in victims:
        shots = (views[index].view for index in range(count))
        if not any(examine(victim, view.shade()[None], view.box[None])[0].seen for view in shots):
            raise InputError(
                f"{victim.name} does not see the clean vehicle in any of {count} views, so there "
                "is nothing to attack; check --vehicle-classes, and look with camolab render."
            )


def _optimise(run: Optimisation, checkpoint: Path, progress: bool) -> None:
    if checkpoint.exists():
        restore_checkpoint(run, checkpoint)
    saved = time.monotonic()
    with tqdm(
        desc="optimising",
        total=run.steps,
        initial=len(run.history),
        unit="step",
        smoothing=0.05,
        disable=not progress,
    ) as bar:
        while not run.finished:
            record = run.advance()
            bar.set_postfix(loss=f"{record.loss:.2f}", refresh=False)
            bar.update()
            if run.finished or time.monotonic() - saved >= _CHECKPOINT_SECONDS:
                save_checkpoint(run, checkpoint)
                saved = time.monotonic()
