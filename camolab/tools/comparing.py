"""``camolab compare``: methods × seeds × victims, on one area and one query budget."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from camolab.attacks.method import method_options
from camolab.errors import InputError, check_choice
from camolab.evaluation import PAINTS
from camolab.evaluation.controls import CONTROLS, control_paint
from camolab.files import PathLike, read_json, write_json
from camolab.images import save_image
from camolab.journal import Journal
from camolab.renderer.loading import MESH_SUFFIXES
from camolab.scenarios import ViewSet, load_scene
from camolab.team import join_team
from camolab.tools import folders, resuming
from camolab.tools.comparison import write_comparison
from camolab.tools.evaluating import judge
from camolab.tools.folders import Result
from camolab.tools.generating import Generator
from camolab.tools.inputs import Bench, Subject, open_bench, open_subject, open_vehicle, open_views
from camolab.tools.keywords import normalise
from camolab.tools.setting import pick
from camolab.tools.settings import CompareSettings, GenerateSettings, VehicleSettings

_CONTROL_STREAM = 5


def compare(
    out: PathLike | None = None,
    *,
    resume: bool = False,
    device: str | torch.device | None = None,
    progress: bool = False,
    **given: Any,
) -> Result:
    """Attack each victim with each method, and judge every result against every victim.

    Each run gets ``steps`` × ``batch`` victim queries. Controls and ``extra`` rows are judged on
    the same views.

    Args:
        resume: continue the comparison in ``out``; finished runs are kept.
        given: fields of :class:`~camolab.tools.settings.CompareSettings`.
    """
    values, models = normalise(CompareSettings, given)
    team = join_team()
    target = team.device(device)
    with folders.claim(out, "compare", resume=resume, team=team) as folder:
        start = team.lead(lambda: resuming.begin(folder, CompareSettings, values, resume, _settle))
        if start.finished:
            return start.finished
        settings = start.settings
        for name in settings.control:
            check_choice("--control", name, CONTROLS)
        options, extras = _options_by_method(settings), _open_extras(settings)
        vehicle, scene = open_vehicle(settings), load_scene(settings.scene)
        team.lead(lambda: open_views(settings, vehicle, scene).check(folder))
        bench = open_bench(settings, models, target)
        names = [victim.name for victim in bench.victims]
        names = [
            f"{name} ({i + 1})" if names.count(name) > 1 else name for i, name in enumerate(names)
        ]
        current = [victim.fingerprint() for victim in bench.victims]
        team.lead(lambda: resuming.check_same_victims(folder, start.fingerprints, current))
        team.lead(lambda: resuming.write_settings(folder, settings, current))
        progress = progress and team.leads

        def control(name: str, seed: int) -> tuple[Subject, dict[str, Any]]:
            if name in PAINTS:  # They are judged beside every paint, so a benign one brings them.
                name = "painting"
            random = np.random.default_rng([seed, _CONTROL_STREAM])
            return Subject(vehicle, control_paint(name, vehicle, random)), {}

        def attack(method: str, index: int, seed: int) -> tuple[Subject, dict[str, Any]]:
            run = folder / "runs" / f"{method}-victim{index + 1}-seed{seed}"
            chosen = {
                "method": method,
                "option": options[method],
                "seed": seed,
                "victim": settings.victim[index : index + 1],
            }
            alone = replace(bench, victims=bench.victims[index : index + 1])
            values, _ = normalise(
                GenerateSettings, pick(GenerateSettings, asdict(settings) | chosen)
            )
            metrics = (
                Generator(lambda _: alone, target, progress)
                .run_in(run, values, resume=True)
                .metrics
            )
            about = {key: metrics[key] for key in ("queries", "notes")}
            return open_subject(run, VehicleSettings, {})[0], about

        controls = [name for name in CONTROLS if name in (*PAINTS, *settings.control)]
        jobs: list[tuple[str, str, int | None, Callable]] = [
            *(("control", name, None, partial(control, name)) for name in controls),
            *(("extra", name, None, partial(_fixed, subject)) for name, subject in extras),
            *(
                ("method", method, index, partial(attack, method, index))
                for index, method in product(range(len(names)), options)
            ),
        ]
        seeds = range(settings.seed, settings.seed + settings.seeds)
        paths = {
            (number, seed): folder / "cells" / f"{number:03}-seed{seed}.json"
            for seed, number in product(seeds, range(len(jobs)))
        }
        pending = team.lead(lambda: [key for key, path in paths.items() if not path.exists()])
        # A seed's runs share their controls' verdicts, so whole seeds are the better shares.
        by_seed = [key for key in pending if key[1] in team.share(seeds)]
        mine = team.share(pending) if len(seeds) % team.size else by_seed
        for number, seed in tqdm(mine, "comparing", unit="paint", disable=not progress):
            kind, name, attacked, make = jobs[number]
            subject, about = make(seed)
            views = open_views(settings, subject.vehicle, scene, seed=seed, device=target)
            about |= {"kind": kind, "paint": name, "attacked": attacked, "seed": seed}
            _judge_cell(paths[number, seed], subject, views, bench, settings.renderer, about)
        team.wait()

        def finish() -> Result:
            cells = [read_json(p) | {"picture": p.with_suffix(".jpg").name} for p in paths.values()]
            metrics = write_comparison(folder, cells, names) | {"settings": asdict(settings)}
            return folders.finish(folder, "compare", metrics)

        return team.lead(finish)


def _fixed(subject: Subject, seed: int) -> tuple[Subject, dict[str, Any]]:
    return subject, {}


def _judge_cell(
    path: Path, subject: Subject, views: ViewSet, bench: Bench, renderer: str, about: dict[str, Any]
) -> None:
    assessment = judge(subject, views, bench, renderer, Journal())
    paint = about["paint"] if about["paint"] in PAINTS[:2] else "result"
    pictures = [row[PAINTS.index(paint)] for row in assessment.examples[:4]]
    save_image(path.with_suffix(".jpg"), np.hstack(pictures))
    metrics = assessment.metrics
    figures = {
        "views": metrics["views"],
        "rendering": metrics["rendering"],
        "naturalness_model": metrics["naturalness_model"],
        "painted_share": subject.vehicle.painted_share,
        "results": [victim[paint] for victim in metrics["victims"]],
    }
    write_json(path, {"format": folders.FORMAT, "queries": 0, "notes": []} | about | figures)


def _options_by_method(settings: CompareSettings) -> dict[str, dict[str, Any]]:
    options: dict[str, dict[str, Any]] = {method: {} for method in settings.method}
    for key, value in settings.option.items():
        method, _, name = key.rpartition(".")
        method = method.replace("_", "-") if method not in options else method
        check_choice(f"The method in --option {key}", method, options)
        options[method][name] = value
    return {method: asdict(method_options(method, given)) for method, given in options.items()}


def _settle(settings: CompareSettings) -> CompareSettings:
    """Every option is stored, so that a later release's defaults cannot change the comparison."""
    options = _options_by_method(settings)
    named = {f"{method}.{k}": v for method in options for k, v in options[method].items()}
    return replace(settings, option=named)


def _open_extras(settings: CompareSettings) -> list[tuple[str, Subject]]:
    """A mesh or a run brings its own vehicle; a texture goes on the comparison's."""
    extras = []
    for path in map(Path, settings.extra):
        own = path.is_dir() or path.suffix.lower() in MESH_SUFFIXES
        given = {} if own else pick(VehicleSettings, asdict(settings))
        extras.append((path.name, open_subject(path, VehicleSettings, given)[0]))
    names = [*CONTROLS, *settings.method, *(name for name, _ in extras)]
    for name, _ in extras:
        if names.count(name) > 1:
            raise InputError(f"Two rows would be called {name}; rename that --extra.")
    return extras
