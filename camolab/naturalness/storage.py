"""DPA model files: safetensors that hold the head, and name the backbone."""

import json
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from camolab.errors import InputError, check_choice, first_line
from camolab.files import PathLike, check_format, write_bytes
from camolab.naturalness.backbones import load_backbone
from camolab.naturalness.model import DPA, Head

FORMAT = 1
BUNDLED = Path(__file__).parent / "weights"
PROXY_FILE, HELD_OUT_FILE = "proxy.safetensors", "proxy_held_out.safetensors"


@dataclass(frozen=True, eq=False)
class Judges:
    """The model that may steer an attack, and one that never sees a gradient."""

    in_loop: DPA
    held_out: DPA


def load_judges(dpa: PathLike | DPA | None = None, *, device: torch.device | str = "cpu") -> Judges:
    """``dpa`` or the bundled proxy, beside the bundled held-out proxy."""
    in_loop = dpa if isinstance(dpa, DPA) else load_dpa(dpa, device=device)
    return Judges(in_loop, load_dpa(BUNDLED / HELD_OUT_FILE, device=device))


def load_dpa(path: PathLike | None = None, *, device: torch.device | str = "cpu") -> DPA:
    """A saved model, or the bundled proxy."""
    path = BUNDLED / PROXY_FILE if path is None else Path(path)
    try:
        with safe_open(path, "pt") as file:
            about = json.loads((file.metadata() or {})["camolab_dpa"])
            state = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        check_format(path, about["format"], FORMAT)
        check_choice(f"The kind of labels in {path}", about["labels"], ("proxy", "human"))
        embedding, width = state["embed.weight"].shape
        head = Head(state["mix.0.weight"].shape[1], width=width, embedding=embedding)
        head.load_state_dict(state)
        backbone, provenance = about["backbone"], about["provenance"]
    except (OSError, SafetensorError, KeyError, RuntimeError, json.JSONDecodeError) as error:
        raise InputError(
            f"{path} is not a camolab DPA model ({first_line(error)}); check --dpa."
        ) from error
    return DPA(load_backbone(backbone), head, labels=about["labels"], provenance=provenance).to(
        device
    )


def save_dpa(model: DPA, path: Path) -> None:
    about = {
        "format": FORMAT,
        "backbone": model.backbone.name,
        "labels": model.labels,
        "provenance": model.provenance,
    }
    state = {name: tensor.cpu().contiguous() for name, tensor in model.head.state_dict().items()}
    write_bytes(path, save(state, {"camolab_dpa": json.dumps(about)}))
