"""From ``generate``'s settings to a paint: setting up, stepping with checkpoints, exporting."""

import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from camolab.attacks import METHODS, Method, NaturalnessFloor, Optimisation, Task
from camolab.attacks.checkpoint import save_checkpoint
from camolab.attacks.method import method_options
from camolab.errors import InputError
from camolab.evaluation import examine
from camolab.files import write_array
from camolab.images import to_picture
from camolab.renderer import export_vehicle
from camolab.renderer.deformation import deform
from camolab.scenarios import ViewSet
from camolab.scenarios.distortions import parse_turns
from camolab.team import ALONE, Team
from camolab.tools import folders
from camolab.tools.inputs import Bench
from camolab.tools.settings import GenerateSettings
from camolab.victims import Victim

_CHECKPOINT_SECONDS = 5.0
_SIGHT_CHECKS = 16
_METHOD_STREAM = 4


def prepare(
    settings: GenerateSettings, views: ViewSet, bench: Bench, team: Team = ALONE
) -> Optimisation:
    task = Task(
        canvas=views.vehicle.layout.canvas(settings.texture_size),
        views=views,
        victims=bench.victims,
        steps=settings.steps,
        batch=settings.batch,
    )
    options = method_options(settings.method, settings.option)
    random = np.random.default_rng([settings.seed, _METHOD_STREAM])
    floors = settings.floors
    return Optimisation(
        METHODS[settings.method](task, options, random),
        size=settings.train_size,
        floor=NaturalnessFloor(bench.judges.in_loop, floors[0]) if floors else None,
        through=parse_turns(settings.through),
        precision=settings.precision,
        team=team,
    )


def check_sight(victims: Sequence[Victim], views: ViewSet) -> None:
    """An attack on a model that is already blind would pass for a success."""
    count = min(_SIGHT_CHECKS, len(views))
    for victim in victims:
        shots = (views[index].view for index in range(count))
        if not any(examine(victim, view.shade()[None], view.box[None])[0].seen for view in shots):
            raise InputError(
                f"{victim.name} does not see the clean vehicle in any of {count} views, so there "
                "is nothing to attack; check --vehicle-classes, and look with camolab render."
            )


def optimise(run: Optimisation, checkpoint: Path, progress: bool) -> None:
    if not run.finished and run.method.displacement() is None:
        run.views.warm_up()
    saved, leads = time.monotonic(), run.team.leads
    for _ in tqdm(
        range(run.taken, run.steps),
        "optimising",
        run.steps,
        initial=run.taken,
        unit="step",
        smoothing=0.05,
        disable=not (progress and leads),
    ):
        run.advance()
        if leads and (run.finished or time.monotonic() - saved >= _CHECKPOINT_SECONDS):
            save_checkpoint(run, checkpoint)
            saved = time.monotonic()


@torch.no_grad()
def export_result(method: Method, folder: Path) -> None:
    vehicle, displacement = method.task.views.vehicle, method.displacement()
    if displacement is not None:
        write_array(folder / folders.DISPLACEMENT, displacement.cpu().numpy())
        vehicle = deform(vehicle, displacement)
    export_vehicle(vehicle, to_picture(method.final_texture()), folder)
