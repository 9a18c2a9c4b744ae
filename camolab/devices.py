"""Choosing where to compute."""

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
