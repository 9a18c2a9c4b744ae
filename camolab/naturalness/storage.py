"""DPA model files. A frozen backbone is named; one that was trained is stored whole."""

import json
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError

from camolab.checkpoints import read_tensors, write_tensors
from camolab.errors import InputError, check_choice, first_line
from camolab.files import PathLike, check_format
from camolab.home import PROXY, default_dpa
from camolab.naturalness.backbones import blank_encoder, load_backbone
from camolab.naturalness.model import DPA, LABELS, Head

FORMAT = 1
BUNDLED = Path(__file__).parent / "weights"
PROXY_FILE, HELD_OUT_FILE = "proxy.safetensors", "proxy_held_out.safetensors"
MODEL_FILE = "model.safetensors"
_KEY, _ENCODER = "camolab_dpa", "encoder."


@dataclass(frozen=True, eq=False)
class Judges:
    """The model that may steer an attack, and one that never sees a gradient."""

    in_loop: DPA
    held_out: DPA


def load_judges(dpa: PathLike | DPA | None = None, *, device: torch.device | str = "cpu") -> Judges:
    """``dpa`` or the default model, beside the bundled held-out proxy."""
    in_loop = dpa if isinstance(dpa, DPA) else load_dpa(dpa, device=device)
    return Judges(in_loop, load_dpa(BUNDLED / HELD_OUT_FILE, device=device))


def model_path(source: PathLike | None) -> Path:
    """A file; a folder that ``dpa train`` or ``import`` wrote; ``proxy``; or the default."""
    source = default_dpa() if source is None else source
    path = BUNDLED / PROXY_FILE if source == PROXY else Path(source)
    return path / MODEL_FILE if path.is_dir() else path


def load_dpa(source: PathLike | None = None, *, device: torch.device | str = "cpu") -> DPA:
    path = model_path(source)
    try:
        tensors, about = read_tensors(path, _KEY)
        check_format(path, about["format"], FORMAT)
        check_choice(f"The kind of labels in {path}", about["labels"], LABELS)
        own = {k.removeprefix(_ENCODER): v for k, v in tensors.items() if k.startswith(_ENCODER)}
        state = {k: v for k, v in tensors.items() if not k.startswith(_ENCODER)}
        backbone = blank_encoder(about["backbone"]) if own else load_backbone(about["backbone"])
        backbone.released_input = about["released_input"]
        if own:
            backbone.network.load_state_dict(own)
        embedding, width = state["embed.weight"].shape
        head = Head(
            backbone.channels,
            width=width * ("mix.0.weight" in state),
            embedding=embedding,
            regression="prototypes" not in state,
        )
        head.load_state_dict(state)
        model = DPA(backbone, head, labels=about["labels"], provenance=about["provenance"])
    except (OSError, SafetensorError, KeyError, RuntimeError, json.JSONDecodeError) as error:
        raise InputError(
            f"{path} is not a camolab DPA model ({first_line(error)}); check --dpa. "
            "The authors' checkpoint needs camolab dpa import first."
        ) from error
    return model.to(device)


def save_dpa(model: DPA, path: Path) -> None:
    about = {
        "format": FORMAT,
        "backbone": model.backbone.name,
        "released_input": model.backbone.released_input,
        "labels": model.labels,
        "provenance": model.provenance,
    }
    own = model.backbone.network.state_dict(prefix=_ENCODER) if model.backbone.is_own else {}
    write_tensors(path, own | model.head.state_dict(), _KEY, about)
