"""A module and its optimiser in one safetensors file."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from camolab.errors import InputError, first_line
from camolab.files import check_format, write_bytes

FORMAT = 2
_KEY, _ADAM = "camolab_checkpoint", "adam/"


def write_tensors(path: Path, tensors: dict[str, Tensor], key: str, about: dict[str, Any]) -> None:
    stored = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    write_bytes(path, save(stored, {key: json.dumps(about)}))


def read_tensors(path: Path, key: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    with safe_open(path, "pt") as file:
        about = json.loads((file.metadata() or {})[key])
        return {name: file.get_tensor(name) for name in file.keys()}, about  # noqa: SIM118


def save_state(
    path: Path, module: nn.Module, optimiser: torch.optim.Optimizer, history: list[dict[str, Any]]
) -> None:
    tensors = dict(module.state_dict())
    for index, moments in optimiser.state_dict()["state"].items():
        tensors |= {f"{_ADAM}{index}/{name}": value for name, value in moments.items()}
    write_tensors(path, tensors, _KEY, {"format": FORMAT, "history": history})


def restore_state(
    path: Path, module: nn.Module, optimiser: torch.optim.Optimizer
) -> list[dict[str, Any]]:
    """Load both in place, and return the history."""
    try:
        tensors, about = read_tensors(path, _KEY)
        check_format(path, about["format"], FORMAT)
        if about["format"] == 1:
            tensors = _from_format_1(tensors, module)
        adam = optimiser.state_dict()
        for key in [key for key in tensors if key.startswith(_ADAM)]:
            _, index, name = key.split("/")
            adam["state"].setdefault(int(index), {})[name] = tensors.pop(key)
        module.load_state_dict(tensors)
    except (OSError, SafetensorError, KeyError, RuntimeError) as error:
        raise InputError(
            f"Cannot resume from {path} ({first_line(error)}); delete it to start the run again."
        ) from error
    optimiser.load_state_dict(adam)
    # A fused optimiser needs each moment laid out in memory as its parameter is.
    for parameter, moments in optimiser.state.items():
        for name in moments.keys() - {"step"}:
            moments[name] = torch.empty_like(parameter).copy_(moments[name])
    return about["history"]


def _from_format_1(tensors: dict[str, Tensor], module: nn.Module) -> dict[str, Tensor]:
    """It held no plan for the next step, and CAMOU counted its steps under another name."""
    plan = {k: v for k, v in module.state_dict().items() if k in ("next_views", "next_floor")}
    return plan | {{"method.taken": "method._extra_state"}.get(k, k): v for k, v in tensors.items()}
