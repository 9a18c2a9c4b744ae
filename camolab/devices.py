"""Choosing where to compute, and in what precision."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import torch

from camolab.errors import InputError, first_line


def choose_device(name: str | torch.device | None = None) -> torch.device:
    """The named device, checked; or the best one present."""
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(
            f"--device {name} cannot be used ({first_line(error)}); try --device cpu."
        ) from error


def choose_precision(device: torch.device) -> str:
    """``bf16`` where the hardware computes in it, and otherwise ``fp32``."""
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device)[0] >= 8
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return "bf16" if native else "fp32"


def computing_in(precision: str, device: torch.device) -> AbstractContextManager:
    return torch.autocast(device.type, torch.bfloat16) if precision == "bf16" else full_precision()


@contextmanager
def full_precision() -> Iterator[None]:
    """CUDA runs fp32 convolutions in TF32 unless it is told not to."""
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield
