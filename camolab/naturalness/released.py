"""Reading the checkpoint that DPA's authors released."""

import hashlib
from pathlib import Path

import torch

from camolab.arrays import check_unpacked_size
from camolab.errors import InputError, first_line
from camolab.naturalness.backbones import blank_encoder
from camolab.naturalness.model import DPA, Head


def read_released(path: Path) -> DPA:
    """A ResNet-50 whose 1,000 outputs are the embedding, and five prototypes."""
    backbone = blank_encoder("resnet50")
    backbone.released_input = True
    head = Head(backbone.channels, width=0, embedding=1000)
    try:
        check_unpacked_size(path)
        stored = torch.load(path, map_location="cpu", weights_only=True)
        state = {k.removeprefix("module."): v for k, v in stored.get("state_dict", stored).items()}
        sources = {
            "embed.weight": "encoder.fc.weight",
            "embed.bias": "encoder.fc.bias",
            "prototypes": "score_prototype.weight",
        }
        head.load_state_dict({ours: state.pop(theirs) for ours, theirs in sources.items()})
        backbone.network.load_state_dict(
            {k.removeprefix("encoder."): v for k, v in state.items() if k.startswith("encoder.")}
        )
    except Exception as error:  # A damaged pickle fails in every way.
        cause = "it is not plain tensors" if "weights_only" in str(error) else first_line(error)
        raise InputError(
            f"{path} is not the authors' DPA checkpoint ({cause}); give their checkpoint_best.pth."
        ) from error
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    provenance = {"imported_from": path.name, "sha256": digest, "format": "zhangsn-19/PAN"}
    return DPA(backbone, head, labels="human", provenance=provenance)
