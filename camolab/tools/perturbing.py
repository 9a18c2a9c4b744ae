"""``camolab perturb``."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from itertools import count, islice, repeat
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor
from tqdm import tqdm

from camolab.attacks.signs import SIGN_METHODS, SignAttacks
from camolab.devices import choose_precision, computing_in
from camolab.errors import InputError, check_choice
from camolab.evaluation.destruction import Accuracy, grade, saved_logits
from camolab.evaluation.verdicts import check_finite
from camolab.files import PathLike
from camolab.images import check_images, find_images, output_names, quantise, read_image, to_tensor
from camolab.scenarios.distortions import SIMULATION_NOTE, each, parse_through, unique_name
from camolab.team import join_team
from camolab.tools import folders, resuming
from camolab.tools.folders import Result
from camolab.tools.inputs import open_classifier
from camolab.tools.keywords import as_list, normalise
from camolab.tools.labelling import find_labels
from camolab.tools.perturbed import (
    CLEAN,
    PerturbedRun,
    Record,
    batch_path,
    read_batches,
    save_images,
    write_batch,
)
from camolab.tools.report import Section, publish_sections
from camolab.tools.settings import PerturbSettings
from camolab.tools.sweeps import accuracy_section
from camolab.victims import Classifier

Attack = Callable[[Tensor, Tensor], Tensor]
_THROUGH_STREAM = 7


def perturb(
    images: PathLike | Sequence[PathLike] = (),
    out: PathLike | None = None,
    *,
    resume: bool = False,
    device: str | torch.device | None = None,
    progress: bool = False,
    **given: Any,
) -> Result:
    """Attack a classifier on a set of images, save them without loss, and score what was saved.

    Args:
        images: files, a folder, or a tree with a folder for each class.
        resume: continue the run in ``out``, with its own images and settings.
        given: fields of :class:`~camolab.tools.settings.PerturbSettings`. A ``method`` may also
            be a function from images and labels to images, such as a torchattacks object.
    """
    custom = _name_custom_attacks(given)
    values, models = normalise(PerturbSettings, given | ({"images": images} if images else {}))
    team = join_team()
    target = team.device(device)

    def settle(settings: PerturbSettings) -> PerturbSettings:
        return replace(settings, precision=choose_precision(target, settings.precision))

    with folders.claim(out, "perturb", resume=resume, team=team) as folder:
        start = team.lead(lambda: resuming.begin(folder, PerturbSettings, values, resume, settle))
        if start.finished:
            return start.finished
        settings = start.settings
        for method in settings.method:
            check_choice("--method", method, (*SIGN_METHODS, *custom))
        through = parse_through(settings.through)
        files = _find_files(settings.images, folder)
        victim = open_classifier(settings.victim, models, target)
        job = _Job(folder, settings, files, victim, custom, target)
        fingerprint = victim.fingerprint()

        def set_out() -> tuple[dict[str, int] | None, str, list[tuple[int, list[str]]]]:
            labels, note = find_labels(
                list(files), settings.labels, settings.label_base, victim, job.predict
            )
            resuming.check_same_victims(folder, start.fingerprints, [fingerprint])
            batches = job.pending(labels)
            resuming.write_settings(folder, settings, [fingerprint])
            return labels, note, batches

        labels, note, batches = team.lead(set_out)
        job.run(team.share(batches), labels, progress and team.leads)
        team.wait()

        def finish() -> Result:
            notes = [note, *[SIMULATION_NOTE] * bool(through and through.is_simulation)]
            about = {"victim": victim.name, "victim_sha256": fingerprint, "image_size": job.size}
            metrics = _summarise(folder, settings) | about | {"classes": len(victim.class_names)}
            metrics |= {"notes": notes, "settings": asdict(settings)}
            sections = [accuracy_section(metrics), _gallery(PerturbedRun(folder, metrics), victim)]
            return publish_sections(folder, "perturb", metrics, sections)

        return team.lead(finish)


def _name_custom_attacks(given: dict[str, Any]) -> dict[str, Attack]:
    """Replace the callables among the methods by names."""
    custom: dict[str, Attack] = {}
    names = []
    for method in as_list(given.get("method", ())):
        if callable(method):
            name = unique_name(method, (CLEAN, folders.ANSWERS, *SIGN_METHODS, *custom))
            custom[name] = method
        names.append(name if callable(method) else method)
    if "method" in given:
        given["method"] = list(dict.fromkeys(names))
    return custom


def _find_files(paths: Sequence[str], folder: Path) -> dict[str, Path]:
    """Leaving out this run's own output."""
    if not paths:
        raise InputError("IMAGES is missing; give a folder of images, or --resume a run.")
    ours = folder.resolve()
    if any(Path(path).is_relative_to(ours) for path in paths):
        raise InputError(f"The images are inside --out {folder}; choose another --out.")
    return find_images(paths, without=ours)


@dataclass(frozen=True, eq=False)
class _Job:
    folder: Path
    settings: PerturbSettings
    files: dict[str, Path]
    victim: Classifier
    custom: dict[str, Attack]
    device: torch.device

    @property
    def size(self) -> tuple[int, int]:
        if self.victim.input_size is None:
            raise InputError(f"{self.victim.name} has no input_size; give it one.")
        return self.victim.input_size

    def predict(self, names: list[str]) -> list[int]:
        batches = (self._read(batch) for batch in self._batches(names))
        return [c for x in batches for c in saved_logits(self.victim, x).argmax(1).tolist()]

    @cached_property
    def _outputs(self) -> dict[str, str]:
        return output_names(self.files, ".png")

    def pending(self, labels: dict[str, int] | None) -> list[tuple[int, list[str]]]:
        """The batches that are left. They take the free numbers, so gaps are filled in order."""
        done = set()
        for record in (record for batch in read_batches(self.folder) for record in batch):
            done.add(record.source)
            is_there = self._outputs.get(record.source) == record.file
            if not is_there or (labels and labels[record.source] != record.label):
                raise InputError(
                    f"{record.source} has gone or has another label since {self.folder} "
                    "began; put it back, or choose another --out."
                )
        batches = list(self._batches([name for name in self.files if name not in done]))
        for names in batches[:1]:
            self._read(names)  # A folder of unreadable files should leave nothing behind.
        free = (number for number in count() if not batch_path(self.folder, number).exists())
        return list(zip(free, batches, strict=False))

    def run(
        self,
        batches: Sequence[tuple[int, list[str]]],
        labels: dict[str, int] | None,
        progress: bool,
    ) -> None:
        for number, names in tqdm(batches, "attacking", unit="batch", disable=not progress):
            files = [self._outputs[name] for name in names]
            truth = None if labels is None else [labels[name] for name in names]
            records = self._attack(number, names, files, self._read(names), truth)
            write_batch(self.folder, number, records)

    def _batches(self, names: list[str]) -> Iterator[list[str]]:
        size = self.settings.batch
        return (names[start : start + size] for start in range(0, len(names), size))

    def _read(self, names: list[str]) -> Tensor:
        """The middle of each image at the victim's size, which is the size that is saved."""

        def fit(name: str) -> np.ndarray:
            return np.asarray(
                ImageOps.fit(Image.fromarray(read_image(self.files[name])), self.size[::-1])
            )

        with ThreadPoolExecutor() as pool:
            return to_tensor(np.stack(list(pool.map(fit, names)))).to(self.device)

    def _attack(
        self, number: int, names: list[str], files: list[str], clean: Tensor, truth: list | None
    ) -> list[Record]:
        attacks = SignAttacks(partial(self._logits, number), clean)
        logits = saved_logits(self.victim, clean) if self.settings.through else attacks.first_logits
        check_finite(self.victim, logits)
        labels = logits.argmax(1) if truth is None else torch.tensor(truth, device=self.device)
        answers, changes = {CLEAN: grade(logits, labels)}, {}
        save_images(self.folder / CLEAN, files, clean)
        for kind, images in self._attacked(attacks, clean, labels, logits.argmin(1)):
            save_images(self.folder / kind, files, images)
            answers[kind] = grade(saved_logits(self.victim, images), labels)
            changes[kind] = ((images - clean).abs().amax((1, 2, 3)) * 255).round().int().tolist()
        return [
            Record(
                names[i],
                files[i],
                label,
                {kind: column[i] for kind, column in answers.items()},
                {kind: column[i] for kind, column in changes.items()},
            )
            for i, label in enumerate(labels.tolist())
        ]

    def _logits(self, batch: int, images: Tensor, step: int) -> Tensor:
        settings, through = self.settings, parse_through(self.settings.through)
        if through is not None:
            random = np.random.default_rng([settings.seed, _THROUGH_STREAM, batch, step])
            images = each(through.picture, images, repeat(random))
        # FGSM has only the first gradient, and no later step could make up for its errors.
        with computing_in(settings.precision if step else "fp32", self.device):
            return self.victim.logits(images).float()

    def _attacked(
        self, attacks: SignAttacks, clean: Tensor, labels: Tensor, least_likely: Tensor
    ) -> Iterator[tuple[str, Tensor]]:
        methods = [method for method in self.settings.method if method not in self.custom]
        radii = sorted(set(self.settings.eps))
        for method, eps, images in attacks.run(labels, least_likely, methods=methods, eps=radii):
            yield f"{method}/eps{eps}", images
        for name, attack in self.custom.items():
            images = check_images(attack(clean.clone(), labels), f"The attack {name}").detach()
            if images.shape != clean.shape:
                raise InputError(f"The attack {name} changes the images' size; keep it as it is.")
            yield name, quantise(images.to(clean))


def _summarise(folder: Path, settings: PerturbSettings) -> dict[str, Any]:
    """One pass over the stored answers. A user's attack has the largest change as its ε."""
    accuracy: dict[str, Accuracy] = defaultdict(Accuracy)
    largest: dict[str, int] = defaultdict(int)
    digest = hashlib.sha256()
    for batch in read_batches(folder):
        digest.update(repr(batch).encode())
        for record in batch:
            for kind, answer in record.answers.items():
                accuracy[kind].add(answer)
                largest[kind] = max(largest[kind], record.changes.get(kind, 0))
    rows = []
    for kind in (kind for kind in accuracy if kind != CLEAN):
        method, _, eps = kind.partition("/eps")
        attack = {"method": method, "eps": int(eps or largest[kind]), "folder": kind}
        rows.append(attack | accuracy[kind].figures() | {"largest_change": largest[kind]})
    return {
        "run_id": digest.hexdigest()[:10].upper(),
        "images": accuracy[CLEAN].count,
        "clean": accuracy[CLEAN].figures(),
        "rows": sorted(rows, key=lambda row: (settings.method.index(row["method"]), row["eps"])),
    }


def _gallery(run: PerturbedRun, victim: Classifier) -> Section:
    strongest = {row["method"]: row for row in run.metrics["rows"]}.values()
    kinds = {CLEAN: "Clean"} | {r["folder"]: f"{r['method']}, ε {r['eps']}" for r in strongest}
    pictures = []
    for record in islice(run.records(), 3):
        for kind, title in kinds.items():
            answer = record.answers[kind]
            caption = f"{title}: {victim.class_name(answer.prediction)} {answer.confidence:.2f}"
            pictures.append((caption, run.picture(kind, record)))
    return Section("The first images", pictures=pictures, columns=len(kinds))
