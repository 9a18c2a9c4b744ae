"""``camolab dpa proxy``: the real attacks make paints, and two judges learn to rate them."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import cache, partial
from itertools import product
from typing import Any

import numpy as np
import torch

from camolab.arrays import read_array
from camolab.attacks import METHODS, Optimisation, Task
from camolab.attacks.method import method_options
from camolab.devices import choose_device
from camolab.errors import InputError
from camolab.evaluation.controls import control_paint
from camolab.files import PathLike, write_array
from camolab.journal import Journal
from camolab.naturalness import load_dpa, save_dpa
from camolab.naturalness.families import ATTACKS, PAN_AREA, Paint
from camolab.naturalness.proxy import BACKBONES, body_colour, render_examples, train_judge
from camolab.naturalness.proxy_checks import check_judges
from camolab.renderer import Vehicle, load_vehicle
from camolab.renderer.colour import to_linear
from camolab.scenarios import Split, Street, Viewpoints, ViewSet, load_scene
from camolab.scenarios.carla.frames import FrameScene
from camolab.tools import folders, resuming
from camolab.tools.folders import Result
from camolab.tools.inputs import open_classifier
from camolab.tools.keywords import normalise
from camolab.tools.settings import ProxySettings
from camolab.victims import Classifier

_STYLES = "sedan", "suv"
_AREAS = {True: "full", False: PAN_AREA}
_VIEWS = Viewpoints(distance=(5, 10), pitch=(0, 70))


def rebuild_proxy(
    out: PathLike | None = None,
    *,
    resume: bool = False,
    device: str | torch.device | None = None,
    progress: bool = False,
    **given: Any,
) -> Result:
    """Train the bundled proxy and its held-out judge again, into ``out``, and test them.

    Args:
        given: fields of :class:`~camolab.tools.settings.ProxySettings`.
    """
    values, models = normalise(ProxySettings, given)
    settings, target = ProxySettings(**values), choose_device(device)
    with folders.claim(out, "proxy", resume=resume) as folder:
        resuming.check_free(folder, resume)
        unseen = {full: load_vehicle(settings.vehicle, paint=area) for full, area in _AREAS.items()}
        scene, victim = load_scene(settings.scene), open_classifier(settings.victim, models, target)
        if isinstance(scene, FrameScene):
            raise InputError("--scene holds stored frames; give a street or panoramas.")
        inputs = asdict(settings) | {"sha256": victim.fingerprint()}
        journal = resuming.open_journal(folder, "dpa proxy", inputs, progress)
        paints = _training_paints(settings, victim, target, journal)
        render = partial(render_examples, paints, settings.images, settings.seed, progress=progress)
        examples, judges = cache(render), []
        for file, name in BACKBONES.items():
            if not (folder / file).exists():
                trained = train_judge(
                    name, examples(), settings.seed, device=target, progress=progress
                )
                save_dpa(trained, folder / file)
            judges.append(load_dpa(folder / file, device=target))
        tested = _test_paints(unseen, settings, victim, target, journal)
        results = check_judges(judges, unseen, tested, scene, views=settings.views, device=target)
        table = [["Backbone", "Order, full body", "Order, PAN's area", "Largest shift"]]
        for file, judge, result in zip(BACKBONES, judges, results, strict=True):
            judge.provenance["test"] = result
            save_dpa(judge, folder / file)
            orders = (f"{result[area]['srocc'] or 0:.2f}" for area in ("full", "pan_area"))
            largest = max(shift["largest"] for shift in result["shifts"].values())
            table.append([judge.backbone.name, *orders, f"{largest:.3f}"])
        metrics = {
            "naturalness_model": {"labels": "proxy"},
            "tests": dict(zip(BACKBONES.values(), results, strict=True)),
            "tables": {"SROCC with the published order, and shifts under JPEG or resizing": table},
            "notes": [],
            "settings": asdict(settings),
        }
        return folders.finish(folder, "dpa proxy", metrics)


def _training_paints(
    settings: ProxySettings, victim: Classifier, device: torch.device, journal: Journal
) -> dict[str, list[Paint]]:
    """Each attack at each coverage, on bodies of many colours, run for various lengths."""
    bodies = {
        (s, full): load_vehicle(s, paint=_AREAS[full]) for s, full in product(_STYLES, _AREAS)
    }
    jobs = list(product(range(settings.runs), bodies, ATTACKS))

    def make(index: int) -> Paint:
        number, (style, full), family = jobs[index]
        random = np.random.default_rng([settings.seed, 0, index])
        is_white = (number + _STYLES.index(style) + full) % 2  # Half are white, as in PAN.
        base = np.full(3, 0.9) if is_white else body_colour(random)
        steps = round(settings.steps * random.uniform(0.7, 1.4))
        vehicle = _recoloured(bodies[style, full], base)
        return Paint(family, _attack(vehicle, family, victim, steps, random, device), full, base)

    paints: dict[str, list[Paint]] = {style: [] for style in _STYLES}
    for (_, (style, _), _), paint in zip(
        jobs, _kept(journal, "attacking", len(jobs), make), strict=True
    ):
        paints[style].append(paint)
    return paints


def _test_paints(
    vehicles: dict[bool, Vehicle],
    settings: ProxySettings,
    victim: Classifier,
    device: torch.device,
    journal: Journal,
) -> list[Paint]:
    """All seven families on the test vehicle, as it is."""
    jobs = list(product(vehicles, ("clean", "painting", *ATTACKS)))

    def make(index: int) -> Paint:
        (full, family), random = jobs[index], np.random.default_rng([settings.seed, 1, index])
        if family in ATTACKS:
            texture = _attack(vehicles[full], family, victim, settings.steps, random, device)
        else:
            texture = control_paint(family, vehicles[full], random).permute(1, 2, 0).numpy()
        return Paint(family, texture, full, np.ones(3))

    return _kept(journal, "attacking the test vehicle", len(jobs), make)


def _kept(journal: Journal, name: str, count: int, make: Callable[[int], Paint]) -> list[Paint]:
    """Paints that are made once, with their textures stored beside the journal."""
    assert journal.folder is not None
    paths = [journal.folder / f"{name} {index}.npy" for index in range(count)]

    def store(index: int) -> tuple[str, bool, list[float]]:
        paint = make(index)
        write_array(paths[index], paint.texture)
        return paint.family, paint.full, paint.base.tolist()

    entries = journal.results(name, count, partial(map, store), "paint")
    return [
        Paint(family, np.array(read_array(path)), full, np.array(base))
        for (family, full, base), path in zip(entries, paths, strict=True)
    ]


def _recoloured(vehicle: Vehicle, colour: np.ndarray) -> Vehicle:
    mesh, linear = vehicle.mesh, tuple(to_linear(torch.from_numpy(colour)).tolist())
    body = set(mesh.material_ids[vehicle.painted].tolist())
    materials = [
        replace(m, colour=linear) if i in body else m for i, m in enumerate(mesh.materials)
    ]
    return replace(vehicle, mesh=replace(mesh, materials=tuple(materials)))


def _attack(
    vehicle: Vehicle,
    family: str,
    victim: Classifier,
    steps: int,
    random: np.random.Generator,
    device: torch.device,
) -> np.ndarray:
    """A method with its default options, as an ``(H, W, 3)`` texture."""
    views = ViewSet(
        vehicle,
        Street(),
        count=24,
        split=Split.TRAIN,
        seed=int(random.integers(2**30)),
        size=288,
        viewpoints=_VIEWS,
        cache_bytes=2**28,
        device=device,
    )
    canvas = vehicle.layout.canvas(512)
    task = Task(canvas=canvas, views=views, victims=[victim], steps=max(steps, 4), batch=2)
    run = Optimisation(METHODS[family](task, method_options(family, {}), random))
    while not run.finished:
        run.advance()
    return run.method.final_texture().detach().permute(1, 2, 0).contiguous().cpu().numpy()
