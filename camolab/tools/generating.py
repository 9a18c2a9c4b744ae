"""``camolab generate``."""

import shutil
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from camolab.attacks import METHODS, Optimisation
from camolab.attacks.checkpoint import restore_checkpoint
from camolab.attacks.method import method_options
from camolab.devices import choose_precision
from camolab.evaluation.painters import check_renderer
from camolab.evaluation.verdicts import Verdict
from camolab.files import PathLike, write_json
from camolab.journal import Journal
from camolab.renderer.storage import read_vehicle, save_vehicle
from camolab.scenarios import Split, ViewSet, load_scene
from camolab.scenarios.carla.views import FrameViews
from camolab.scenarios.distortions import parse_turns
from camolab.team import ALONE, Team, join_team
from camolab.tools import folders, resuming
from camolab.tools.evaluating import judge, publish
from camolab.tools.folders import Result
from camolab.tools.inputs import Bench, open_bench, open_subject, open_vehicle, open_views
from camolab.tools.keywords import normalise
from camolab.tools.optimising import check_sight, export_result, optimise, prepare
from camolab.tools.settings import EvaluateSettings, GenerateSettings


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
    team = join_team()
    target = team.device(device)
    with folders.claim(out, "generate", resume=resume, team=team) as folder:
        generator = Generator(lambda s: open_bench(s, models, target), target, progress, team)
        return generator.run_in(folder, values, resume=resume)


@dataclass(frozen=True)
class Generator:
    """``generate`` in folders that are already claimed. Models load after the quick checks."""

    open_models: Callable[[GenerateSettings], Bench]
    device: torch.device
    progress: bool
    team: Team = ALONE

    def run_in(
        self,
        folder: Path,
        values: dict[str, Any],
        *,
        resume: bool,
        earlier: Callable[[], Optimisation] | None = None,
    ) -> Result:
        """Args:
        earlier: gives a finished optimisation to start from.
        """
        team, checkpoint = self.team, folder / folders.CHECKPOINT
        start = team.lead(
            lambda: resuming.begin(folder, GenerateSettings, values, resume, self._settle)
        )
        if start.finished:
            return start.finished
        run, test_views, bench = self._open(folder, start)
        if team.lead(checkpoint.exists):
            restore_checkpoint(run, checkpoint)
        elif earlier is not None:
            run.start_from(earlier())
        if earlier is not None:
            run.method.notes.append("This run began from the paint of the floor before it.")
        if not run.finished:  # Verdicts on another paint must not be taken up.
            team.lead(lambda: shutil.rmtree(folder / folders.JOURNAL, ignore_errors=True))
        optimise(run, checkpoint, self.progress)
        team.lead(lambda: export_result(run.method, folder))
        return self._conclude(folder, start.settings, run, test_views, bench)

    def _open(self, folder: Path, start: resuming.Start) -> tuple[Optimisation, ViewSet, Bench]:
        """The optimisation at its first step, the test views and the models."""
        team, settings = self.team, start.settings
        has_source = team.lead(lambda: start.fingerprints is not None and folders.is_run(folder))
        vehicle = read_vehicle(folder / folders.SOURCE) if has_source else open_vehicle(settings)
        views_of = partial(open_views, settings, vehicle, load_scene(settings.scene))
        test_views = views_of(device=self.device)
        check_renderer(test_views, settings.renderer)
        training = {"count": settings.train_views, "cache_bytes": settings.cache_mb << 20}
        views = views_of(split=Split.TRAIN, device=self.device, **training)
        team.lead(lambda: views.check(folder))
        bench = self.open_models(settings)
        run = prepare(settings, views, bench, team)
        team.lead(lambda: _store_inputs(folder, start, has_source, views, bench))
        return run, test_views, bench

    def _conclude(
        self,
        folder: Path,
        settings: GenerateSettings,
        run: Optimisation,
        test_views: ViewSet,
        bench: Bench,
    ) -> Result:
        """Judge the saved paint, go on to any further floors, and write the report."""
        history = [asdict(record) for record in run.history]
        saved, _ = open_subject(folder, EvaluateSettings, {})
        journal = Journal(folder / folders.JOURNAL, self.team, self.progress and self.team.leads)
        assessment = judge(saved, test_views, bench, settings.renderer, journal)
        metrics = assessment.metrics
        metrics |= _about(run, settings, assessment.views, metrics["result"])
        if len(settings.floors) > 1:
            later = self._trace(folder, settings, run, bench)
            points = [_point(one.metrics, one.folder.relative_to(folder)) for one in later]
            metrics["frontier"] = [_point(metrics, Path()), *points]

        def finish() -> Result:
            write_json(folder / "history.json", {"format": folders.FORMAT, "steps": history})
            result = publish(folder, "generate", assessment, asdict(settings), saved, history)
            shutil.rmtree(folder / folders.JOURNAL)
            return result

        return self.team.lead(finish)

    def _trace(
        self, folder: Path, settings: GenerateSettings, first: Optimisation, bench: Bench
    ) -> list[Result]:
        """A run for each further floor: half the steps at half the rate, from the last's end."""

        def reopen(place: Path, used: GenerateSettings) -> Optimisation:
            run = prepare(used, first.views, bench)
            restore_checkpoint(run, place / folders.CHECKPOINT)
            return run

        results, earlier = [], lambda: first
        generator = replace(self, open_models=lambda _: bench)
        steps = -(-settings.steps // 2)
        option = settings.option | {"learning_rate": settings.option["learning_rate"] / 2}
        for floor in settings.floors[1:]:
            place = folder / "floors" / f"{floor:g}"
            used = replace(settings, naturalness=floor, steps=steps, option=option)
            results.append(generator.run_in(place, asdict(used), resume=True, earlier=earlier))
            earlier = partial(reopen, place, used)
        return results

    def _settle(self, settings: GenerateSettings) -> GenerateSettings:
        """Defaults are stored as what they mean here, to hold throughout."""
        parse_turns(settings.through)
        options = method_options(settings.method, settings.option)
        is_open = settings.precision == "auto"
        precision = METHODS[settings.method].precision if is_open else settings.precision
        return replace(
            settings,
            option=asdict(options),
            precision=choose_precision(self.device, precision),
        )


def _store_inputs(
    folder: Path, start: resuming.Start, has_source: bool, views: ViewSet, bench: Bench
) -> None:
    """The settings come first and the mesh last, so that a crash between them can be resumed."""
    current = [victim.fingerprint() for victim in bench.victims]
    resuming.check_same_victims(folder, start.fingerprints, current)
    if not has_source:
        check_sight(bench.victims, views)
        (folder / folders.SOURCE).unlink(missing_ok=True)
        resuming.write_settings(folder, start.settings, current)
        if isinstance(views, FrameViews):
            folders.write_training_frames(folder, (frame.key() for frame in views.frames))
        save_vehicle(views.vehicle, folder / folders.SOURCE)


def _point(metrics: dict[str, Any], folder: Path) -> dict[str, Any]:
    """One run's entry in ``metrics["frontier"]``. ``folder`` is relative to the first run's."""
    figures = {key: metrics[key] for key in ("queries", "result")}
    return {"folder": folder.as_posix()} | metrics["naturalness_floor"] | figures


def _about(
    run: Optimisation, settings: GenerateSettings, views: list[dict], result: dict[str, Any]
) -> dict[str, Any]:
    about: dict[str, Any] = {
        "queries": sum(record.queries for record in run.history),
        "notes": run.method.notes,
    }
    for floor in settings.floors[:1]:
        about["naturalness_floor"] = {"floor": floor, "held": result["naturalness"] >= floor}
    if target := settings.option.get("target"):
        victim, verdicts = run.victims[0], [view["victims"][0]["result"] for view in views]
        name = victim.class_name(victim.class_index(target))
        hits = sum(Verdict(**one).answer == name for one in verdicts)
        about["target"] = {"name": name, "rate": hits / len(views)}
    return about
