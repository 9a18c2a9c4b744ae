"""``camolab scan``."""

import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch

from camolab.devices import choose_device
from camolab.errors import InputError
from camolab.evaluation.destruction import (
    Accuracy,
    Answer,
    Tally,
    grade,
    is_prefiltered,
    saved_logits,
)
from camolab.files import PathLike, read_json
from camolab.images import find_images, fingerprint_files, read_image, save_image, to_tensor
from camolab.journal import Journal
from camolab.scenarios.paper.sheet import SheetCode, picture_boxes
from camolab.scenarios.paper.sheet_photo import SheetPhoto, UnusablePhoto
from camolab.tools import folders, resuming
from camolab.tools.folders import Result
from camolab.tools.keywords import as_list, normalise
from camolab.tools.perturbed import CLEAN, PerturbedRun, Record
from camolab.tools.report import Section, publish_sections
from camolab.tools.setting import pick
from camolab.tools.settings import ScanSettings
from camolab.tools.sweeps import destruction_table
from camolab.victims import Classifier

_SIDES = "photo_clean", "photo_adversarial", "source_clean", "source_adversarial"


@dataclass(frozen=True)
class _Shot:
    """The photograph that stands for a sheet."""

    name: str
    code: SheetCode
    sharpness: float
    colour_error: float


@dataclass
class _Scores:
    """One attack's counts. Each list follows ``_SIDES``."""

    tally: Tally = field(default_factory=Tally)
    average: list[Accuracy] = field(default_factory=lambda: [Accuracy() for _ in _SIDES])
    prefiltered: list[Accuracy] = field(default_factory=lambda: [Accuracy() for _ in _SIDES])

    def add(self, answers: Sequence[Answer], chosen: bool) -> None:
        _, after, clean, attacked = answers
        self.tally.add(clean, attacked, after, chosen=chosen)
        for case in [self.average] * (not chosen) + [self.prefiltered] * is_prefiltered(
            clean, attacked
        ):
            for accuracy, answer in zip(case, answers, strict=True):
                accuracy.add(answer)

    def figures(self) -> dict[str, Any]:
        accuracy = {
            name: {"pairs": case[0].count}
            | {side: one.figures() for side, one in zip(_SIDES, case, strict=True) if one.count}
            for name, case in (("average", self.average), ("prefiltered", self.prefiltered))
        }
        return self.tally.figures() | {"accuracy": accuracy}


def scan(
    photos: PathLike | Sequence[PathLike],
    out: PathLike | None = None,
    *,
    run: PathLike,
    resume: bool = False,
    device: str | torch.device | None = None,
    progress: bool = False,
    **given: Any,
) -> Result:
    """Rectify photographs of printed sheets, and report Kurakin et al.'s three tables.

    Args:
        run: the ``perturb`` run that was printed, or the folder that ``print`` wrote.
        given: ``victim``, to score the photographs with another classifier.
    """
    _, models = normalise(ScanSettings, given)
    target = choose_device(device)
    with folders.claim(out, "scan", resume=resume) as folder:
        resuming.check_free(folder, resume)
        files = find_images(as_list(photos), without=folder / "crops")
        perturbed = _open_run(Path(run))
        victim, is_own = perturbed.victim(models, target)
        records = list(perturbed.records())
        inputs = {
            "sha256": [fingerprint_files(files), perturbed.metrics["run_id"], victim.fingerprint()]
        }
        journal = resuming.open_journal(folder, "scan", inputs, progress)
        shots, unused = _cut_out(files, perturbed, records, folder, journal)
        if not shots:
            shutil.rmtree(folder / folders.JOURNAL)
            reasons = "; ".join(f"{name}: {reason}" for name, reason in unused.items())
            raise InputError(f"No photograph can be used ({reasons}). Take whole sheets of --run.")
        scores = _score(shots, perturbed, records, folder, victim, is_own)
        attacks = perturbed.metrics["rows"]
        rows = [
            {"method": attacks[row]["method"], "eps": attacks[row]["eps"], "transform": "photo"}
            | scores[row].figures()
            for row in sorted(scores)
        ]
        used = [
            {"file": shot.name, "sheet": shot.code.number, "colour_error": shot.colour_error}
            | {key: attacks[shot.code.attack][key] for key in ("method", "eps")}
            for shot in shots
        ]
        error = fmean(shot.colour_error for shot in shots)
        notes = [
            f"Used {len(shots)} of {len(files)} photographs.",
            f"The colour patches are {error:.0f} levels from what was sent, on average.",
        ]
        metrics = {"victim": victim.name, "rows": rows, "used": used, "unused": unused}
        metrics |= {"notes": notes, "run": str(perturbed.folder.resolve())}
        sections = [*_tables(rows, unused), _gallery(shots[0], perturbed, records, folder)]
        return publish_sections(folder, "scan", metrics, sections)


def _open_run(run: Path) -> PerturbedRun:
    if (run / "sheets").is_dir() and (run / folders.METRICS).exists():
        run = Path(read_json(run / folders.METRICS)["run"])
    found = PerturbedRun.open(run)
    if found is None:
        raise InputError(f"--run {run} is not a perturb run; give the one that was printed.")
    return found


def _crop_path(folder: Path, code: SheetCode, image: int, side: int) -> Path:
    sheet = f"{code.attack + 1}-{'prefiltered' if code.chosen else 'average'}"
    name = f"sheet{code.number}-image{image}-{('clean', 'adversarial')[side]}.png"
    return folder / "crops" / f"attack{sheet}" / name


def _cut_out(
    files: dict[str, Path], run: PerturbedRun, records: list[Record], folder: Path, journal: Journal
) -> tuple[list[_Shot], dict[str, str]]:
    """Save the crops of each sheet's sharpest photograph. The rest get a reason."""
    shots: dict[tuple, list[_Shot]] = defaultdict(list)
    names, unused = list(files), {}

    def rivals(code: SheetCode) -> list[_Shot]:
        return shots[code.attack, code.chosen, code.number, code.images]

    def read(indices: Sequence[int]) -> Iterator[dict[str, Any] | str]:
        for name in (names[index] for index in indices):
            try:
                photo = SheetPhoto.find(read_image(files[name]))
                code = photo.code()
                crops = _crops(photo, code, run, records)
            except (UnusablePhoto, InputError) as error:
                yield str(error).rstrip(".")
                continue
            shot = _Shot(name, code, photo.sharpness(), photo.colour_error())
            if all(shot.sharpness > rival.sharpness for rival in rivals(code)):
                for (image, side), crop in crops.items():
                    save_image(_crop_path(folder, code, image, side), crop)
            yield asdict(shot)

    for found, name in zip(
        journal.results("reading", len(names), read, "photo"), names, strict=True
    ):
        if isinstance(found, str):
            unused[name] = found
            continue
        code = SheetCode(**pick(SheetCode, found["code"]))
        rivals(code).append(_Shot(**found | {"code": code}))
        rivals(code).sort(key=lambda shot: -shot.sharpness)
    for best, *repeats in shots.values():
        unused |= {
            one.name: f"it repeats {best.name}, which is at least as sharp" for one in repeats
        }
    return [shots[key][0] for key in sorted(shots)], dict(sorted(unused.items()))


def _crops(
    photo: SheetPhoto, code: SheetCode, run: PerturbedRun, records: list[Record]
) -> dict[tuple[int, int], np.ndarray]:
    attacks = run.metrics["rows"]
    is_ours = code.run == run.metrics["run_id"] and code.attack < len(attacks)
    if not is_ours or max(code.images) >= len(records):
        raise UnusablePhoto(f"it belongs to run {code.run}, not {run.metrics['run_id']}")
    kinds, boxes = (
        (CLEAN, attacks[code.attack]["folder"]),
        picture_boxes(run.metrics["image_size"], code.dpi),
    )
    return {
        (image, side): photo.picture(boxes[row][side], run.picture(kind, records[image]))
        for row, image in enumerate(code.images)
        for side, kind in enumerate(kinds)
    }


def _score(
    shots: list[_Shot],
    run: PerturbedRun,
    records: list[Record],
    folder: Path,
    victim: Classifier,
    is_own: bool,
) -> dict[int, _Scores]:
    """A pair that was printed twice counts once, as an average one if it was ever that."""
    scores: dict[int, _Scores] = defaultdict(_Scores)
    counted = set()
    for code in (shot.code for shot in shots):
        for image in (n for n in code.images if (code.attack, n) not in counted):
            counted.add((code.attack, image))
            record, kind = records[image], run.metrics["rows"][code.attack]["folder"]
            pictures = [read_image(_crop_path(folder, code, image, side)) for side in (0, 1)]
            stored = [record.answers[CLEAN], record.answers[kind]] * is_own
            if not is_own:
                pictures += [run.picture(CLEAN, record), run.picture(kind, record)]
            logits = saved_logits(victim, to_tensor(np.stack(pictures)))
            answers = grade(logits, torch.full((len(pictures),), record.label))
            scores[code.attack].add(answers + stored, code.chosen)
    return scores


def _tables(rows: list[dict[str, Any]], unused: dict[str, str]) -> list[Section]:
    sections = []
    for number, case in enumerate(("average", "prefiltered"), 1):
        table = [
            ["Method", "ε", "Pairs", *(side.replace("_", " ").capitalize() for side in _SIDES)]
        ]
        for row in (row for row in rows if row["accuracy"][case]["pairs"]):
            figures = row["accuracy"][case]
            cells = (
                f"{figures[side]['top1']:.1%} / {figures[side]['top5']:.1%}" for side in _SIDES
            )
            table.append([row["method"], str(row["eps"]), str(figures["pairs"]), *cells])
        sections.append(
            Section(f"Table {number}: top-1 / top-5 accuracy, {case} case", table=table)
        )
    rates = [row[1:] for row in destruction_table(rows)]
    sections.append(Section("Table 3: destruction rate", table=rates))
    if unused:
        reasons = [["Photograph", "Reason"], *map(list, unused.items())]
        sections.append(Section("Photographs that were not used", table=reasons))
    return sections


def _gallery(shot: _Shot, run: PerturbedRun, records: list[Record], folder: Path) -> Section:
    code, pictures = shot.code, []
    for image in code.images:
        for side, kind in enumerate((CLEAN, run.metrics["rows"][code.attack]["folder"])):
            pictures.append((f"{kind}, as sent", run.picture(kind, records[image])))
            pictures.append(("As photographed", read_image(_crop_path(folder, code, image, side))))
    return Section(f"Cut from {shot.name}", pictures=pictures)
