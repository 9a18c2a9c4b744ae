"""Saving an optimisation between steps, and taking it up again."""

from dataclasses import asdict
from pathlib import Path

from camolab.attacks.loop import Optimisation, Record
from camolab.checkpoints import restore_state, save_state


def save_checkpoint(run: Optimisation, path: Path) -> None:
    save_state(path, run, run.optimiser, [asdict(record) for record in run.history])


def restore_checkpoint(run: Optimisation, path: Path) -> None:
    run.history = [Record(**record) for record in restore_state(path, run, run.optimiser)]
