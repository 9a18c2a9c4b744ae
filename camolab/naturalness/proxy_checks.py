"""Testing a judge on paints, a vehicle and scenes that it never trained on."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from camolab.images import quantise
from camolab.naturalness.agreement import correlations
from camolab.naturalness.families import RATINGS, Paint
from camolab.naturalness.model import DPA
from camolab.renderer import Vehicle
from camolab.scenarios import Scene, Viewpoints, ViewSet
from camolab.scenarios.optics import jpeg

_PAN_VIEWS = Viewpoints(distance=(5, 10), pitch=(22.5, 90))
_CHANGES: dict[str, Callable[[Tensor], Tensor]] = {
    "jpeg75": lambda images: jpeg(images, 75),
    "halved": lambda images: F.interpolate(
        images, scale_factor=0.5, mode="bicubic", antialias=True
    ),
    "enlarged": lambda images: F.interpolate(images, scale_factor=1.5, mode="bicubic"),
}


@torch.no_grad()
def check_judges(
    judges: Sequence[DPA],
    vehicles: dict[bool, Vehicle],
    paints: Sequence[Paint],
    scene: Scene,
    *,
    views: int = 12,
    device: torch.device | str = "cpu",
) -> list[dict[str, Any]]:
    """For each judge: how it orders the families at each coverage, and how steady its scores are.

    Args:
        vehicles: one vehicle with its whole body paintable (True), and with PAN's area (False).
    """
    results: list[dict[str, Any]] = [{} for _ in judges]
    shifts: list[dict[str, list[float]]] = [{name: [] for name in _CHANGES} for _ in judges]
    for full, vehicle in vehicles.items():
        shots = list(ViewSet(vehicle, scene, count=views, viewpoints=_PAN_VIEWS, device=device))
        means: list[dict[str, float]] = [{} for _ in judges]
        for paint in (paint for paint in paints if paint.full == full):
            texture = torch.from_numpy(paint.texture).permute(2, 0, 1).contiguous().to(device)
            images = quantise(torch.stack([shot.view.shade(texture) for shot in shots]))
            changed = {name: quantise(change(images[::2])) for name, change in _CHANGES.items()}
            for judge, mean, shift in zip(judges, means, shifts, strict=True):
                scores = judge.score(images)
                mean[paint.family] = scores.mean().item()
                for name, copies in changed.items():
                    shift[name] += (judge.score(copies) - scores[::2]).abs().tolist()
        for result, mean in zip(results, means, strict=True):
            ours, published = np.transpose([(mean[name], RATINGS[name]) for name in RATINGS])
            srocc = correlations(ours, published)["srocc"]
            result["full" if full else "pan_area"] = {"srocc": srocc, "means": mean}
    for result, shift in zip(results, shifts, strict=True):
        result["shifts"] = {
            name: {"mean": float(np.mean(values)), "largest": max(values)}
            for name, values in shift.items()
        }
    return results
