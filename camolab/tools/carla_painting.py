"""``camolab carla evaluate`` and ``camolab carla export``: a paint drawn by the engine itself."""

import hashlib
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

from camolab.devices import choose_device
from camolab.errors import InputError
from camolab.evaluation import PAINTS
from camolab.evaluation.assessment import Trial, assess_pictures
from camolab.evaluation.controls import control_paint
from camolab.files import PathLike
from camolab.images import save_image, to_picture, to_tensor
from camolab.journal import Journal
from camolab.renderer.deformation import deform
from camolab.renderer.export import export_for_unreal
from camolab.scenarios.carla.frames import Frame
from camolab.scenarios.carla.painting import apply_texture, prove_painting
from camolab.scenarios.carla.stand import Stand
from camolab.tools import folders, resuming
from camolab.tools.carla_capturing import stored_frames, walk
from camolab.tools.evaluating import publish
from camolab.tools.folders import Result
from camolab.tools.inputs import Subject, open_bench, open_subject
from camolab.tools.keywords import normalise
from camolab.tools.setting import pick
from camolab.tools.settings import EngineSettings, EvaluateSettings

_UNREAL_SIZE = 2048


def evaluate_in_carla(
    run: PathLike,
    out: PathLike | None = None,
    *,
    resume: bool = False,
    device: str | torch.device | None = None,
    progress: bool = False,
    **given: Any,
) -> Result:
    """Have CARLA draw a run's paint beside clean and random paint, and judge its pictures.

    Args:
        given: fields of :class:`~camolab.tools.settings.EngineSettings`.
    """
    values, models = normalise(EngineSettings, given)
    target = choose_device(device)
    with folders.claim(out, "carla", resume=resume) as folder:
        start = resuming.begin(folder, EngineSettings, values, resume)
        if start.finished:
            return start.finished
        settings = start.settings
        judging = {"victim": settings.victim} if settings.victim else {}
        subject, judged, textures = _open(run, judging | {"size": settings.size})
        bench = open_bench(judged, models, target)
        proof: dict[str, Any] = {}

        def paint(stand: Stand) -> None:
            if len(settings.blueprint) == 1:
                proof.update(proof or prove_painting(stand, subject.vehicle))
                for name, texture in textures.items():
                    apply_texture(stand, name, texture, flip=proof["flip"])

        names = settings.blueprint * (len(PAINTS) // len(settings.blueprint))
        copies: dict[str, tuple[str, dict]] = {
            p: (n, {}) for p, n in zip(PAINTS, names, strict=True)
        }
        digest = hashlib.sha256(textures["result"].tobytes()).hexdigest()
        captured = walk(folder, settings, start.fingerprints, copies, paint, progress, digest)
        frames = stored_frames(folder)
        assessment = assess_pictures(
            lambda indices: _trials([frames[index] for index in indices], target),
            len(frames),
            bench.victims,
            bench.judges,
            "in-engine",
            Journal(folder / folders.JOURNAL, progress=progress),
        )
        assessment.metrics.update(
            notes=captured.pop("notes"), capture=captured, proof=proof or None
        )
        shown = {
            k: v for k, v in asdict(judged).items() if k in ("victim", "vehicle_classes", "dpa")
        }
        return publish(folder, "carla evaluate", assessment, asdict(settings) | shown, subject)


def export_to_unreal(run: PathLike, out: PathLike | None = None) -> Result:
    """Write the mesh in Unreal's units and axes, with clean, random and optimised textures."""
    with folders.claim(out, "unreal") as folder:
        folders.refuse_to_overwrite(folder)
        subject, _, textures = _open(run, {})
        # Unreal makes mipmaps only for sides that are powers of two.
        square = {
            name: cv2.resize(texture, (_UNREAL_SIZE, _UNREAL_SIZE), interpolation=cv2.INTER_AREA)
            for name, texture in textures.items()
        }
        export_for_unreal(subject.vehicle, square.pop("result"), folder)
        for name, texture in square.items():
            save_image(folder / f"texture_{name}.png", texture)
        note = "Import vehicle.obj, and give its camolab_paint slot each texture in turn."
        return folders.finish(
            folder, "carla export", {"units": "cm", "up": "z", "forward": "x", "notes": [note]}
        )


def _open(
    run: PathLike, given: dict[str, Any]
) -> tuple[Subject, EvaluateSettings, dict[str, np.ndarray]]:
    if not folders.is_run(Path(run)):
        raise InputError(f"{run} is not a run; give a folder that generate wrote.")
    subject, settings = open_subject(run, EvaluateSettings, pick(EvaluateSettings, given))
    assert subject.texture is not None
    random = np.random.default_rng(settings.seed)
    textures = {
        name: to_picture(control_paint(name, subject.vehicle, random)) for name in PAINTS[:2]
    }
    if subject.displacement is not None:
        subject = Subject(deform(subject.vehicle, subject.displacement), subject.texture)
    assert subject.texture is not None
    return subject, settings, textures | {"result": to_picture(subject.texture)}


def _trials(frames: list[Frame], device: torch.device) -> Iterator[Trial]:
    for frame in frames:
        pixels, about = frame.pixels(), frame.about()
        rows, columns = np.nonzero(pixels.mask)
        box = [int(x) for x in (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)]
        pictures = np.stack([pixels.pictures[name] for name in PAINTS])
        conditions = {key: about[key] for key in ("distance", "pitch")} | {
            "yaw": about["yaw"] % 360
        }
        boxes = torch.tensor([box] * len(PAINTS), dtype=torch.float32)
        yield Trial(
            conditions | {"scene": frame.name, "box": box}, to_tensor(pictures).to(device), boxes
        )
