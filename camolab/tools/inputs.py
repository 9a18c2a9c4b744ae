"""From settings to vehicles, views and models."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from camolab.arrays import read_array
from camolab.errors import InputError
from camolab.evaluation.memo import Memo
from camolab.files import PathLike
from camolab.images import IMAGE_SUFFIXES, read_image, to_tensor
from camolab.naturalness import Judges, load_judges
from camolab.networks import fingerprint
from camolab.renderer import Vehicle, load_vehicle
from camolab.renderer.baking import read_face_cubes
from camolab.renderer.storage import read_vehicle
from camolab.scenarios import Scene, Viewpoints, ViewSet, load_scene
from camolab.scenarios.carla.frames import FrameScene
from camolab.scenarios.carla.views import FrameViews
from camolab.tools import folders, resuming
from camolab.tools.keywords import Model, given_or_named
from camolab.tools.setting import flag, pick
from camolab.tools.settings import EvaluateSettings, RenderSettings, VehicleSettings
from camolab.victims import Classifier, Victim, load_classifier, load_victim

_VEHICLE_SETTINGS = [setting.name for setting in fields(VehicleSettings)]


@dataclass(frozen=True, eq=False)
class Subject:
    """A vehicle and a texture for it; None stands for the mesh's own paint.

    Attributes:
        trained_on: keys of the stored frames that its run optimised on.
    """

    vehicle: Vehicle
    texture: Tensor | None
    displacement: Tensor | None = None
    trained_on: frozenset[str] = frozenset()

    def fingerprint(self) -> str:
        arrays = map(torch.from_numpy, (self.vehicle.mesh.vertices, self.vehicle.painted))
        return fingerprint(x for x in (*arrays, self.texture, self.displacement) if x is not None)


@dataclass(frozen=True, eq=False)
class Bench:
    """The loaded models that results are made and judged with."""

    victims: Sequence[Victim]
    judges: Judges
    memo: Memo = field(default_factory=Memo)

    def fingerprints(self) -> list[str]:
        judge = fingerprint(self.judges.in_loop.head.parameters())
        return [*(victim.fingerprint() for victim in self.victims), judge]


def open_bench(
    settings: EvaluateSettings, given: Sequence[Model] | None, device: torch.device
) -> Bench:
    return Bench(open_victims(settings, given, device), load_judges(settings.dpa, device=device))


def open_victims(
    settings: EvaluateSettings, given: Sequence[Model] | None, device: torch.device
) -> list[Victim]:
    return [
        load_victim(model, vehicle_classes=settings.vehicle_classes, device=device)
        for model in given_or_named(settings.victim, given, "--victim")
    ]


def open_classifier(
    named: Sequence[str], given: Sequence[Model] | None, device: torch.device
) -> Classifier:
    models = given_or_named(named, given, "--victim")
    if len(models) != 1:
        raise InputError(f"--victim names {len(models)} models; give one classifier.")
    return load_classifier(models[0], device=device)


def open_vehicle(settings: VehicleSettings) -> Vehicle:
    return load_vehicle(
        settings.vehicle,
        paint=settings.paint,
        units=settings.units,
        up=settings.up,
        forward=settings.forward,
    )


def open_views(
    settings: RenderSettings, vehicle: Vehicle, scene: Scene | FrameScene, **options: Any
) -> ViewSet:
    """The test views, unless ``options`` say otherwise."""
    viewpoints = Viewpoints(distance=settings.distance, pitch=settings.pitch, fov=settings.fov)
    options = {"count": settings.views, "seed": settings.seed, "size": settings.size} | options
    if isinstance(scene, FrameScene):
        return FrameViews(vehicle, scene, **options)
    return ViewSet(vehicle, scene, viewpoints=viewpoints, **options)


def judging_views(settings: RenderSettings, subject: Subject, device: torch.device) -> ViewSet:
    """The test views for a paint that is already made."""
    scene = load_scene(settings.scene)
    if isinstance(scene, FrameScene):
        scene = scene.for_judging(subject.trained_on)
    return open_views(settings, subject.vehicle, scene, device=device)


def open_subject(source: PathLike, kind: type, given: dict[str, Any]) -> tuple[Subject, Any]:
    """A run, a texture or a painted mesh; and settings, with a run's own as the defaults."""
    path = Path(source)
    if not path.exists():
        raise InputError(f"{path} does not exist; give a run folder, a texture or a painted mesh.")
    run = path if path.is_dir() else path.parent
    stored = pick(kind, resuming.read_settings(run)[0]) if folders.is_run(run) else {}
    if stored and path == run:
        path = run / folders.TEXTURE
        if not path.exists():
            raise InputError(f"{run} is unfinished; continue it with generate --resume.")
    if given.get("victim", stored.get("victim")) != stored.get("victim"):
        stored.pop("vehicle_classes", None)  # They were numbers of the run's own victim.
    seen = folders.read_training_frames(run) if stored else frozenset()
    is_mesh = path.suffix.lower() not in IMAGE_SUFFIXES | {".npy"}
    if "vehicle" in given or is_mesh:
        same = "vehicle" in given and given["vehicle"] == stored.get("vehicle")
        stored = {k: v for k, v in stored.items() if same or k not in _VEHICLE_SETTINGS}
    if is_mesh:
        if "vehicle" in given:
            raise InputError(f"{path} is itself the vehicle; leave {flag('vehicle')} out.")
        settings = kind(**stored | given | {"vehicle": str(path.resolve())})
        return Subject(open_vehicle(settings), None, trained_on=seen), settings

    settings = kind(**stored | given)
    unchanged = all(k in stored and getattr(settings, k) == stored[k] for k in _VEHICLE_SETTINGS)
    vehicle = read_vehicle(run / folders.SOURCE) if unchanged else open_vehicle(settings)
    if path.suffix.lower() == ".npy":
        return Subject(vehicle, read_face_cubes(path, vehicle)), settings
    picture = read_image(path)
    height, width = picture.shape[:2]
    expected, _ = vehicle.layout.texture_shape(width)
    if abs(height - expected) > 1:
        raise InputError(
            f"{path} is {width}×{height}, but the paint layout of {settings.vehicle} is "
            f"{width}×{expected}; give the --vehicle that it was made for."
        )
    moved = None
    if path == run / folders.TEXTURE and (run / folders.DISPLACEMENT).exists():
        if not unchanged:
            raise InputError(f"{run} changed its vehicle's shape, so it fits no other --vehicle.")
        moved = torch.tensor(read_array(run / folders.DISPLACEMENT), dtype=torch.float32)
        if moved.shape != vehicle.mesh.vertices.shape:
            raise InputError(f"{run / folders.DISPLACEMENT} is not this run's; restore the file.")
    return Subject(vehicle, to_tensor(picture).contiguous(), moved, seen), settings
