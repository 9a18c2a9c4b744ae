"""``camolab study build``."""

import hashlib
import math
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch

from camolab.devices import choose_device
from camolab.errors import InputError, check_choice
from camolab.evaluation.controls import CONTROLS, control_paint
from camolab.files import PathLike, write_text
from camolab.images import save_image, to_picture
from camolab.naturalness.datasets import KEY
from camolab.naturalness.study.responses import FORMAT, RATINGS_WANTED
from camolab.renderer import Camera, Mipmap, View, capture
from camolab.renderer.deformation import deform
from camolab.scenarios import Scene, Split, Stage, Viewpoints, load_scene
from camolab.scenarios.carla.frames import FrameScene
from camolab.scenarios.views import check_clear_of
from camolab.tools import folders, resuming
from camolab.tools.folders import Result
from camolab.tools.inputs import Subject, open_subject
from camolab.tools.keywords import as_list, normalise
from camolab.tools.report import render_page
from camolab.tools.settings import StudySettings, VehicleSettings
from camolab.tools.tables import records_to_csv

_WARM_UP, _BLOCK = 8, 40


def build_study(
    runs: PathLike | Sequence[PathLike],
    out: PathLike | None = None,
    *,
    resume: bool = False,
    device: str | torch.device | None = None,
    progress: bool = False,
    **given: Any,
) -> Result:
    """Render paints over a grid of conditions, and write ``site/index.html`` for raters.

    Args:
        runs: runs, textures in runs, or painted meshes. Controls go on the first one's vehicle.
        given: fields of :class:`~camolab.tools.settings.StudySettings`.
    """
    settings = StudySettings(**normalise(StudySettings, given)[0])
    grid = settings.grid_levels()
    target = choose_device(device)
    with folders.claim(out, "study", resume=resume) as folder:
        resuming.check_free(folder, resume)
        subjects = _open_paints(as_list(runs), settings)
        conditions = _conditions(grid, settings, subjects)
        paints = {
            name: None if one.texture is None else Mipmap.from_texture(one.texture.to(target))
            for name, one in subjects.items()
        }
        scenes = {name: _open_scene(name) for name in settings.scene}

        def draw(number: int) -> list[dict[str, Any]]:
            where, rows = conditions[number], []
            pose = {name: where[name] for name in ("distance", "pitch", "yaw")}
            centre = subjects["clean"].vehicle.centre
            camera = Camera.orbit(**pose, target=centre, fov=settings.fov, width=settings.size)
            random = np.random.default_rng([settings.seed, where["background"]])
            stage = scenes[where["scene"]].stage(camera, random, Split.TEST)
            files = {name: f"site/images/{secrets.token_hex(6)}.jpg" for name in subjects}
            for index, (name, view) in enumerate(_views(subjects, camera, stage, target)):
                mask = f"masks/{number:04}-{index}.png"
                save_image(folder / files[name], to_picture(view.shade(paints[name])))
                save_image(folder / mask, to_picture(view.mask[None])[..., 0])
                rows.append(
                    {"file": files[name], "baseline": name}
                    | where
                    | {"mask": mask, "reference": files["clean"]}
                )
            return rows

        paint_sums = {name: subject.fingerprint() for name, subject in subjects.items()}
        inputs = asdict(settings) | {"sha256": paint_sums}
        journal = resuming.open_journal(folder, "study build", inputs, progress)
        views = journal.results("rendering", len(conditions), partial(map, draw), "view")
        key = [row for rows in views for row in rows]
        for stray in set(folder.glob("site/images/*.jpg")) - {folder / row["file"] for row in key}:
            stray.unlink()  # From a view that was cut short.
        write_text(folder / KEY, records_to_csv(key))
        metrics = _write_site(folder, sorted(Path(row["file"]).name for row in key), settings)
        return folders.finish(folder, "study build", metrics | {"settings": asdict(settings)})


def _open_scene(name: str) -> Scene:
    scene = load_scene(name)
    if isinstance(scene, FrameScene):
        raise InputError(f"--scene {name} has its own cameras; give a street or a panorama.")
    return scene


def _open_paints(runs: Sequence[PathLike], settings: StudySettings) -> dict[str, Subject]:
    if not runs:
        raise InputError("RUNS is missing; give at least one run to rate.")
    opened = [(Path(run).resolve().name, open_subject(run, VehicleSettings, {})[0]) for run in runs]
    vehicle, subjects = opened[0][1].vehicle, {}
    for name in dict.fromkeys(("clean", *settings.control)):
        check_choice("--control", name, CONTROLS)
        paint = control_paint(name, vehicle, np.random.default_rng(settings.seed))
        if name == "clean" and opened[0][1].texture is None:  # Its own paint is the attack.
            paint = torch.full_like(paint, 0.9)
        subjects[name] = Subject(vehicle, paint)
    for name, subject in opened:
        if name in subjects:
            raise InputError(f"Two paints would be called {name}; rename that run's folder.")
        if subject.displacement is not None:
            subject = Subject(deform(subject.vehicle, subject.displacement), subject.texture)
        subjects[name] = subject
    return subjects


def _conditions(
    grid: dict[str, Any], settings: StudySettings, subjects: dict[str, Subject]
) -> list[dict[str, Any]]:
    for subject in subjects.values():
        check_clear_of(subject.vehicle, Viewpoints(distance=(min(grid["distances"]),) * 2))
    names = "scene", "background", "pitch", "yaw", "distance"
    levels = (
        settings.scene,
        range(settings.backgrounds or (2 if settings.grid == "pan" else 1)),
        grid["pitches"],
        grid["yaws"],
        grid["distances"],
    )
    return [dict(zip(names, values, strict=True)) for values in product(*levels)]


def _views(
    subjects: dict[str, Subject], camera: Camera, stage: Stage, device: torch.device
) -> Iterator[tuple[str, View]]:
    views: dict[int, View] = {}
    for name, subject in subjects.items():
        if id(subject.vehicle) not in views:
            views[id(subject.vehicle)] = capture(
                subject.vehicle, camera, stage.light, stage.backdrop, device=device
            )
        yield name, views[id(subject.vehicle)]


def _write_site(folder: Path, images: list[str], settings: StudySettings) -> dict[str, Any]:
    """The names are random, so their order is a shuffle, and nothing in the site names a paint."""
    each = min(settings.per_rater, len(images))
    study = hashlib.sha256(" ".join(images).encode()).hexdigest()[:10]
    design = {
        "format": FORMAT,
        "study": study,
        "images": images,
        "each": each,
        "warmUp": min(_WARM_UP, len(images)),
        "repeats": min(max(each // 20, 4), each),
        "block": _BLOCK,
        "display": settings.display,
        "rest": settings.rest,
    }
    write_text(folder / "site" / "index.html", render_page("study.html", design=design))
    raters = math.ceil(RATINGS_WANTED * len(images) / each)
    notes = [
        f"Give raters the folder {folder / 'site'} and nothing else; {KEY} names the paints.",
        f"Raters 1 to {raters} give each of {len(images)} images {RATINGS_WANTED} ratings.",
    ]
    return {"study": study, "images": len(images), "raters_needed": raters, "notes": notes}
