"""Saving an optimisation between steps, and taking it up again."""

import json
from dataclasses import asdict
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from camolab.attacks.loop import Optimisation, Record
from camolab.errors import InputError, first_line
from camolab.files import check_format, write_bytes

FORMAT = 1
_ADAM = "adam/"


def save_checkpoint(run: Optimisation, path: Path) -> None:
    tensors = dict(run.state_dict())
    for index, moments in run.optimiser.state_dict()["state"].items():
        tensors |= {f"{_ADAM}{index}/{name}": value for name, value in moments.items()}
    about = {"format": FORMAT, "history": [asdict(record) for record in run.history]}
    stored = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    write_bytes(path, save(stored, {"camolab_checkpoint": json.dumps(about)}))


def restore_checkpoint(run: Optimisation, path: Path) -> None:
    try:
        with safe_open(path, "pt") as file:
            about = json.loads((file.metadata() or {})["camolab_checkpoint"])
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        check_format(path, about["format"], FORMAT)
        adam = run.optimiser.state_dict()
        for key in [key for key in tensors if key.startswith(_ADAM)]:
            _, index, name = key.split("/")
            adam["state"].setdefault(int(index), {})[name] = tensors.pop(key)
        run.load_state_dict(tensors)
    except (OSError, SafetensorError, KeyError, RuntimeError) as error:
        raise InputError(
            f"Cannot resume from {path} ({first_line(error)}); delete it to start the run again."
        ) from error
    run.optimiser.load_state_dict(adam)
    run.history = [Record(**record) for record in about["history"]]
