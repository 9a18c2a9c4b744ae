"""Other ways to score a picture, to set beside DPA. A higher score means more natural."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from kornia.metrics import ssim
from torch import Tensor, nn

from camolab import hub
from camolab.errors import InputError, check_choice, first_line
from camolab.networks import Normalise
from camolab.user_code import import_reference, is_python_reference

_PYIQA, _STAND_IN = "pyiqa:", "timm/resnet18.a1_in1k"


@dataclass(frozen=True)
class Scorer:
    """Attributes:
    score: from ``(B, 3, H, W)`` images in [0, 1], and their clean views if needed, to ``(B,)``.
    """

    name: str
    score: Callable[..., Tensor]
    needs_reference: bool = True


def load_scorer(source: str | Callable[..., Tensor], device: torch.device) -> Scorer:
    """``psnr``, ``ssim``, ``lpips``, ``pyiqa:NAME``, ``FILE.py:NAME`` or a callable.

    A callable takes images alone, and is negated if it has pyiqa's ``lower_better`` set.
    """
    if callable(source):
        return _plug_in(getattr(source, "__name__", type(source).__name__), source)
    if source.startswith(_PYIQA):
        try:
            import pyiqa

            return _plug_in(source, pyiqa.create_metric(source.removeprefix(_PYIQA), device=device))
        except Exception as error:
            raise InputError(
                f"Cannot load --baseline {source} ({first_line(error)}); install pyiqa, and check "
                "the name."
            ) from error
    if is_python_reference(source):
        return _plug_in(source, import_reference(source, "--baseline"))
    check_choice("--baseline", source.lower(), ("psnr", "ssim", "lpips"))
    if source.lower() == "lpips":
        return _lpips(device)
    return Scorer(source.upper(), _psnr if source.lower() == "psnr" else _ssim)


def _plug_in(name: str, function: Any) -> Scorer:
    sign = -1 if getattr(function, "lower_better", False) else 1

    def score(*images: Tensor) -> Tensor:
        values = torch.as_tensor(function(*images)).flatten().float()
        if len(values) != len(images[0]) or not values.isfinite().all():
            raise InputError(f"--baseline {name} must return one finite number for each image.")
        return sign * values

    return Scorer(name, score, getattr(function, "metric_mode", None) == "FR")


def _psnr(images: Tensor, references: Tensor) -> Tensor:
    return -10 * (images - references).square().mean((1, 2, 3)).clamp_min(1e-6).log10()


def _ssim(images: Tensor, references: Tensor) -> Tensor:
    return ssim(images, references, 11, padding="valid").mean((1, 2, 3))


def _lpips(device: torch.device) -> Scorer:
    """The authors' package if it can be had; otherwise their formula with equal weights."""
    try:
        with hub.fetching("LPIPS"), warnings.catch_warnings(action="ignore"):
            import lpips

            official = lpips.LPIPS(net="alex", verbose=False).to(device)
    except InputError:
        stages = hub.load_timm(_STAND_IN, features_only=True)
        network = nn.Sequential(Normalise(), stages).eval().to(device)

        def distance(images: Tensor, references: Tensor) -> Tensor:
            pairs = zip(network(images), network(references), strict=True)
            gaps = [
                (F.normalize(a) - F.normalize(b)).square().sum(1).mean((1, 2)) for a, b in pairs
            ]
            return -torch.stack(gaps).sum(0)

        return Scorer("LPIPS (uncalibrated, ResNet-18)", distance)
    return Scorer("LPIPS", lambda *pair: -official(*pair, normalize=True).flatten())
