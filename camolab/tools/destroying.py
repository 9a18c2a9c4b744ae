"""``camolab destruction``."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from camolab.devices import choose_device
from camolab.errors import InputError
from camolab.evaluation.destruction import Accuracy, Tally, grade, is_eligible, saved_logits
from camolab.evaluation.survival import camouflage_destruction
from camolab.files import PathLike
from camolab.scenarios import load_scene
from camolab.scenarios.distortions import SIMULATION_NOTE, Distortion, parse_distortions
from camolab.tools import folders
from camolab.tools.folders import Result
from camolab.tools.inputs import Model, as_list, normalise, open_subject, open_victims, open_views
from camolab.tools.perturbed import CLEAN, PerturbedRun
from camolab.tools.report import Section, publish_sections
from camolab.tools.settings import DestructionSettings, EvaluateSettings, flag, pick
from camolab.tools.sweeps import accuracy_section, destruction_chart, destruction_table, rate_text

_BATCH = 8
_STREAM = 8
_MEANING = (
    "The share of successful attacks that a transform undoes, its 95% interval, and of how many."
)


def destruction(
    run: PathLike,
    out: PathLike | None = None,
    *,
    device: str | torch.device | None = None,
    progress: bool = False,
    **given: Any,
) -> Result:
    """Measure how much of a ``perturb`` or ``generate`` run's attack each transform destroys.

    Args:
        given: fields of :class:`~camolab.tools.settings.DestructionSettings`. A ``transform`` may
            also be a function from ``(B, 3, H, W)`` images in [0, 1] to such images.
    """
    distortions = parse_distortions(as_list(given.pop("transform", DestructionSettings.transform)))
    if not distortions:
        raise InputError("--transform is empty; name at least one.")
    values, models = normalise(DestructionSettings, given)
    settings = DestructionSettings(**values, transform=tuple(one.name for one in distortions))
    target = choose_device(device)
    with folders.claim(out, "destruction") as folder:
        folders.refuse_to_overwrite(folder)
        perturbed = PerturbedRun.open(run)
        unused = ("views", "size", "scene") if perturbed else ("method", "eps")
        folders.check_attack_run(run, perturbed is not None, map(flag, values.keys() & unused))
        if perturbed:
            metrics, sections = _images(perturbed, settings, distortions, models, target, progress)
        else:
            metrics, sections = _camouflage(run, values, distortions, models, target, progress)
        metrics["notes"] = [SIMULATION_NOTE] * any(one.is_simulation for one in distortions)
        metrics |= {"run": str(Path(run).resolve()), "settings": asdict(settings)}
        return publish_sections(folder, "destruction", metrics, sections)


@torch.no_grad()
def _images(
    run: PerturbedRun,
    settings: DestructionSettings,
    distortions: Sequence[Distortion],
    models: Sequence[Model] | None,
    device: torch.device,
    progress: bool,
) -> tuple[dict[str, Any], list[Section]]:
    attacks = run.attacks(settings.method, settings.eps)
    victim, is_own = run.victim(models, device)
    tallies: dict[tuple[str, str], Tally] = defaultdict(Tally)
    accuracy: dict[str, Accuracy] = defaultdict(Accuracy)
    count, kinds = run.metrics["images"], [attack["folder"] for attack in attacks]
    stream = iter(tqdm(run.records(), "judging", count, unit="image", disable=not progress))
    for start in range(0, count, _BATCH):
        records = list(islice(stream, _BATCH))
        labels, answers = torch.tensor([record.label for record in records]), {}
        for kind in (CLEAN, *kinds):
            answers[kind] = [record.answers[kind] for record in records]
            if not is_own:
                logits = saved_logits(victim, run.images(kind, records, device))
                answers[kind] = grade(logits, labels)
            for answer in answers[kind]:
                accuracy[kind].add(answer)
        for kind in kinds:
            pairs = list(zip(answers[CLEAN], answers[kind], strict=True))
            rows = [row for row, pair in enumerate(pairs) if is_eligible(*pair)]
            if not rows:
                continue
            images = run.images(kind, [records[row] for row in rows], device)
            for distortion in distortions:
                # An image meets the same printer and the same noise under every attack.
                seeds = ([settings.seed or 0, _STREAM, start + row] for row in rows)
                randoms = map(np.random.default_rng, seeds)
                changed = torch.cat(list(map(distortion.picture, images.split(1), randoms)))
                after = grade(saved_logits(victim, changed), labels[rows])
                for row, answer in zip(rows, after, strict=True):
                    tallies[distortion.name, kind].add(*pairs[row], answer)
    next(stream, None)  # Ends the progress bar.

    table = [
        {"method": attack["method"], "eps": attack["eps"], "transform": distortion.name}
        | tallies[distortion.name, attack["folder"]].figures()
        for distortion in distortions
        for attack in attacks
    ]
    before = {
        "clean": accuracy[CLEAN].figures(),
        "rows": [attack | accuracy[attack["folder"]].figures() for attack in attacks],
    }
    metrics = {"victim": victim.name, "images": count, "transfer": not is_own}
    rates = Section(
        f"Destruction rate on {victim.name}",
        note=_MEANING,
        table=destruction_table(table),
        chart=destruction_chart(table, distortions),
    )
    sections = [rates] if is_own else [rates, accuracy_section(metrics | before)]
    return metrics | {"rows": table, "accuracy": before}, sections


def _camouflage(
    run: PathLike,
    values: dict[str, Any],
    distortions: Sequence[Distortion],
    models: Sequence[Model] | None,
    device: torch.device,
    progress: bool,
) -> tuple[dict[str, Any], list[Section]]:
    subject, settings = open_subject(run, EvaluateSettings, pick(EvaluateSettings, values))
    assert subject.texture is not None
    views = open_views(settings, subject.vehicle, load_scene(settings.scene), device=device)
    found = camouflage_destruction(
        subject.texture,
        views,
        open_victims(settings, models, device),
        distortions,
        displacement=subject.displacement,
        progress=progress,
    )
    method = folders.read_settings(Path(run))[0]["method"]
    rows: list[dict[str, Any]] = [{"method": method, "eps": None} | row for row in found]
    table = [["Victim", "Transform", "Fooled views given back", "Seen before", "Seen after"]]
    for row in rows:
        shares = (f"{row[key]:.1%}" for key in ("seen_before", "seen_after"))
        table.append([row["victim"], row["transform"], rate_text(row), *shares])
    title = f"Destruction rate on {len(views)} unseen views"
    section = Section(title, _MEANING, table, destruction_chart(rows, distortions))
    return {"views": len(views), "rows": rows}, [section]
