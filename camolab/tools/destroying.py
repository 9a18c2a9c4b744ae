"""``camolab destruction``."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, astuple
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch

from camolab.devices import choose_device
from camolab.errors import InputError
from camolab.evaluation.destruction import Accuracy, Answer, Tally, grade, is_eligible, saved_logits
from camolab.files import PathLike
from camolab.journal import Journal
from camolab.scenarios.distortions import SIMULATION_NOTE, Distortion, each, parse_distortions
from camolab.tools import folders, resuming
from camolab.tools.camouflage_destroying import camouflage_rates, is_render
from camolab.tools.folders import Result
from camolab.tools.keywords import Model, as_list, normalise
from camolab.tools.perturbed import CLEAN, PerturbedRun, Record
from camolab.tools.report import Section, publish_sections
from camolab.tools.setting import flag
from camolab.tools.settings import DestructionSettings
from camolab.tools.sweeps import (
    MEANING,
    accuracy_section,
    destruction_chart,
    destruction_table,
)

_BATCH = 8
_STREAM = 8


def destruction(
    run: PathLike,
    out: PathLike | None = None,
    *,
    resume: bool = False,
    device: str | torch.device | None = None,
    progress: bool = False,
    **given: Any,
) -> Result:
    """Measure how much of a ``perturb`` or ``generate`` run's attack each transform destroys.

    Args:
        given: fields of :class:`~camolab.tools.settings.DestructionSettings`. A ``transform`` may
            also be a function from ``(B, 3, H, W)`` images in [0, 1] to such images.
    """
    transforms = as_list(given.pop("transform", DestructionSettings.transform))
    renders = list(dict.fromkeys(filter(is_render, transforms)))
    distortions = parse_distortions(one for one in transforms if not is_render(one))
    if not transforms:
        raise InputError("--transform is empty; name at least one.")
    values, models = normalise(DestructionSettings, given)
    settings = DestructionSettings(
        **values, transform=(*(one.name for one in distortions), *renders)
    )
    target = choose_device(device)
    with folders.claim(out, "destruction", resume=resume) as folder:
        resuming.check_free(folder, resume)
        perturbed = PerturbedRun.open(run)
        unused = ("views", "size", "scene") if perturbed else ("method", "eps")
        folders.check_attack_run(
            run,
            perturbed is not None,
            [
                *map(flag, values.keys() & unused),
                *(f"--transform {name}" for name in renders if perturbed),
            ],
        )

        def open_journal(*fingerprints: str) -> Journal:
            inputs = asdict(settings) | {"sha256": fingerprints}
            return resuming.open_journal(folder, "destruction", inputs, progress)

        if perturbed:
            metrics, sections = _images(
                perturbed, settings, distortions, models, target, open_journal
            )
        else:
            metrics, sections = camouflage_rates(
                run, values, distortions, renders, folder, models, target, open_journal
            )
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
    open_journal: Callable[..., Journal],
) -> tuple[dict[str, Any], list[Section]]:
    attacks = run.attacks(settings.method, settings.eps)
    victim, is_own = run.victim(models, device)
    tallies: dict[tuple[str, str], Tally] = defaultdict(Tally)
    accuracy: dict[str, Accuracy] = defaultdict(Accuracy)
    count, kinds = run.metrics["images"], [attack["folder"] for attack in attacks]

    def judge(number: int, records: list[Record]) -> tuple[dict, list]:
        """A batch's answers as they are, and after each distortion for the eligible images."""
        labels, answers, trials = torch.tensor([record.label for record in records]), {}, []
        for kind in (CLEAN, *kinds):
            answers[kind] = [record.answers[kind] for record in records]
            if not is_own:
                logits = saved_logits(victim, run.images(kind, records, device))
                answers[kind] = grade(logits, labels)
        for kind in kinds:
            eligible = map(is_eligible, answers[CLEAN], answers[kind])
            rows = [row for row, is_in in enumerate(eligible) if is_in]
            if not rows:
                continue
            images = run.images(kind, [records[row] for row in rows], device)
            for distortion in distortions:
                # An image meets the same printer and the same noise under every attack.
                seeds = ([settings.seed or 0, _STREAM, number * _BATCH + row] for row in rows)
                changed = each(distortion.picture, images, map(np.random.default_rng, seeds))
                after = map(astuple, grade(saved_logits(victim, changed), labels[rows]))
                trials += [(distortion.name, kind, *pair) for pair in zip(rows, after, strict=True)]
        return {kind: list(map(astuple, column)) for kind, column in answers.items()}, trials

    def work(numbers: Sequence[int]) -> Iterator[tuple[dict, list]]:
        stream, wanted = run.records(), set(numbers)
        batches = enumerate(iter(lambda: list(islice(stream, _BATCH)), []))
        return (judge(number, records) for number, records in batches if number in wanted)

    journal = open_journal(run.metrics["run_id"], victim.fingerprint())
    for answers, trials in journal.results("judging", -(-count // _BATCH), work, "batch"):
        for kind, column in answers.items():
            for answer in column:
                accuracy[kind].add(Answer(*answer))
        for name, kind, row, after in trials:
            trial = answers[CLEAN][row], answers[kind][row], after
            tallies[name, kind].add(*(Answer(*answer) for answer in trial))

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
        note=MEANING,
        table=destruction_table(table),
        chart=destruction_chart(table, distortions),
    )
    sections = [rates] if is_own else [rates, accuracy_section(metrics | before)]
    return metrics | {"rows": table, "accuracy": before}, sections
