"""The folder that ``perturb`` leaves: its images, and the victim's answers batch by batch."""

from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from camolab.errors import InputError, check_choice
from camolab.evaluation.destruction import Answer
from camolab.files import PathLike, check_format, read_json, write_json
from camolab.images import read_image, save_image, to_picture, to_tensor
from camolab.tools import folders
from camolab.tools.inputs import open_classifier
from camolab.tools.keywords import Model
from camolab.victims import Classifier

CLEAN = "clean"


@dataclass(frozen=True)
class Record:
    """One image.

    Attributes:
        source, file: its name among the inputs, and within each folder of results.
        answers: for ``clean`` and for each attack, by the name of its folder.
        changes: each attack's largest change to a pixel, in levels.
    """

    source: str
    file: str
    label: int
    answers: dict[str, Answer]
    changes: dict[str, int]


def batch_path(folder: Path, number: int) -> Path:
    return folder / folders.ANSWERS / f"{number:07}.json"


def write_batch(folder: Path, number: int, records: Sequence[Record]) -> None:
    content = {"format": folders.FORMAT, "images": [asdict(record) for record in records]}
    write_json(batch_path(folder, number), content)


def read_batches(folder: Path) -> Iterator[list[Record]]:
    for path in sorted((folder / folders.ANSWERS).glob("[0-9]*.json")):
        content = read_json(path)
        check_format(path, content.get("format"), folders.FORMAT)
        yield [
            Record(**entry | {"answers": {k: Answer(**v) for k, v in entry["answers"].items()}})
            for entry in content["images"]
        ]


def save_images(folder: Path, files: Sequence[str], images: Tensor) -> None:
    with ThreadPoolExecutor() as pool:
        list(pool.map(save_image, (folder / file for file in files), to_picture(images)))


@dataclass(frozen=True)
class PerturbedRun:
    """A finished run. Its ``metrics["rows"]`` are the attacks, each with its ``folder``."""

    folder: Path
    metrics: dict[str, Any]

    @classmethod
    def open(cls, source: PathLike) -> "PerturbedRun | None":
        """None if ``source`` is not a folder that ``perturb`` wrote."""
        folder = Path(source)
        if not (folder / folders.ANSWERS).is_dir():
            return None
        if not (folder / folders.METRICS).exists():
            raise InputError(f"{folder} is unfinished; continue it with perturb --resume.")
        metrics = read_json(folder / folders.METRICS)
        check_format(folder / folders.METRICS, metrics.get("format"), folders.FORMAT)
        return cls(folder, metrics)

    def records(self) -> Iterator[Record]:
        return (record for batch in read_batches(self.folder) for record in batch)

    def attacks(self, methods: Collection[str], eps: Collection[int]) -> list[dict[str, Any]]:
        """The rows with these methods and ε; an empty choice stands for all."""
        rows = self.metrics["rows"]
        for flag, key, chosen in (("--method", "method", methods), ("--eps", "eps", eps)):
            for value in chosen:
                check_choice(flag, str(value), dict.fromkeys(str(row[key]) for row in rows))
            rows = [row for row in rows if not chosen or row[key] in chosen]
        return rows

    def picture(self, kind: str, record: Record) -> np.ndarray:
        path = self.folder / kind / record.file
        if not path.resolve().is_relative_to(self.folder.resolve()):
            raise InputError(f"{self.folder} names a file outside itself; run perturb again.")
        return read_image(path)

    def images(self, kind: str, records: Sequence[Record], device: torch.device) -> Tensor:
        with ThreadPoolExecutor() as pool:
            pictures = list(pool.map(lambda record: self.picture(kind, record), records))
        return to_tensor(np.stack(pictures)).to(device)

    def victim(
        self, given: Sequence[Model] | None, device: torch.device
    ) -> tuple[Classifier, bool]:
        """The run's victim or another, and whether the stored answers are its own."""
        victim = open_classifier(self.metrics["settings"]["victim"], given, device)
        if len(victim.class_names) != self.metrics["classes"]:
            raise InputError(
                f"{victim.name} has {len(victim.class_names)} classes, and the run's labels are "
                f"for {self.metrics['classes']}; give a --victim with the same classes."
            )
        same = victim.fingerprint() == self.metrics["victim_sha256"]
        return victim, same and victim.name == self.metrics["victim"]
