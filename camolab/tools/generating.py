"""``camolab generate``."""

import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from camolab.attacks import METHODS, NaturalnessFloor, Optimisation
from camolab.attacks.checkpoint import restore_checkpoint, save_checkpoint
from camolab.attacks.method import method_options
from camolab.devices import choose_device
from camolab.errors import InputError
from camolab.evaluation import assess, examine
from camolab.files import PathLike, read_json, write_json
from camolab.images import read_image, to_picture, to_tensor
from camolab.naturalness import load_judges
from camolab.renderer import export_vehicle
from camolab.renderer.storage import read_vehicle, save_vehicle
from camolab.scenarios import Split, ViewSet, load_scene
from camolab.tools import folders
from camolab.tools.evaluating import publish
from camolab.tools.folders import Result
from camolab.tools.inputs import normalise, open_vehicle, open_victims, open_views
from camolab.tools.settings import GenerateSettings, flag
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
    if resume and out is None:
        raise InputError("--resume needs the run's folder; give it with --out.")
    target = choose_device(device)
    with folders.claim(out, "generate") as folder:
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
        test_views = open_views(settings, vehicle, scene, device=target)
        views = open_views(
            settings,
            vehicle,
            scene,
            count=settings.train_views,
            split=Split.TRAIN,
            cache_bytes=settings.cache_mb << 20,
            device=target,
        )
        victims = open_victims(settings, models, target)
        judges = load_judges(settings.dpa, device=target)
        current = [victim.fingerprint() for victim in victims]
        if fingerprints not in (None, current):
            raise InputError(
                f"The victim's weights are not those that {folder} began with; "
                "use those, or choose another --out."
            )
        if not resuming:
            _check_sight(victims, views)
            save_vehicle(vehicle, folder / folders.SOURCE)
            folders.write_settings(folder, settings, current)

        method = METHODS[settings.method](
            vehicle.layout.canvas(settings.texture_size),
            method_options(settings.method, settings.option),
            np.random.default_rng([settings.seed, _METHOD_STREAM]),
        )
        floor = settings.naturalness
        run = Optimisation(
            method,
            views,
            victims,
            steps=settings.steps,
            batch=settings.batch,
            size=settings.train_size,
            floor=None if floor is None else NaturalnessFloor(judges.in_loop, floor),
        )
        _optimise(run, folder / folders.CHECKPOINT, progress)
        history = [asdict(record) for record in run.history]
        write_json(folder / "history.json", {"format": folders.FORMAT, "steps": history})
        with torch.no_grad():
            export_vehicle(vehicle, to_picture(method.final_texture()), folder)

        saved = to_tensor(read_image(folder / folders.TEXTURE))
        assessment = assess(saved, test_views, victims, judges, progress=progress)
        if floor is not None:
            held = assessment.metrics["result"]["naturalness"] >= floor
            assessment.metrics["naturalness_floor"] = {"floor": floor, "held": held}
        return publish(folder, "generate", assessment, settings, vehicle, saved, history)


def _settle(values: dict[str, Any], stored: dict[str, Any], folder: Path) -> GenerateSettings:
    """Complete settings, which must be the stored ones if there are any."""
    settings = GenerateSettings(**stored | values)
    settings = replace(settings, option=asdict(method_options(settings.method, settings.option)))
    for name, value in stored.items():
        if getattr(settings, name) != value and name != "cache_mb":
            raise InputError(
                f"{folder} began with {flag(name)} {value}, not {getattr(settings, name)}; "
                "leave that out to resume, or choose another --out."
            )
    return settings


def _check_sight(victims: list[Victim], views: ViewSet) -> None:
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
