"""Fitting a view into a picture that another renderer or a camera made."""

from dataclasses import replace

import torch
from torch import Tensor

from camolab.renderer.colour import to_linear
from camolab.renderer.view import View


def modulate(view: View, shading: Tensor) -> View:
    """Scale the light on the paint by an ``(H, W)`` map."""
    return replace(view, gain=view.gain * shading.flatten()[view.pixels[view.slots]])


def occlude(view: View, hidden: Tensor, picture: Tensor) -> View:
    """Let a ``(3, H, W)`` uint8 picture show where an ``(H, W)`` bool map is set."""
    kept = ~hidden.flatten()[view.pixels]
    front = to_linear(picture.flatten(1)[:, view.pixels] / 255)
    shown = view.pixels[kept] if kept.any() else view.pixels
    rows, columns = shown // picture.shape[2], shown % picture.shape[2]
    return replace(
        view,
        backdrop=torch.where(hidden, picture, view.backdrop),
        box=torch.stack([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]).float(),
        offset=torch.where(kept, view.offset, front),
        gain=view.gain * kept[view.slots],
    )


def relight(view: View, gain: Tensor, offset: Tensor, picture: Tensor) -> View:
    """Replace our lighting by a measured one: a pixel is gain × reflectance + offset.

    Args:
        gain, offset: ``(3, H, W)`` in linear light.
        picture: ``(3, H, W)`` uint8, shown wherever the view has no paint.
    """
    weights = view.gain.detach().sum(0) + 1e-9
    totals = weights.new_zeros(len(view.pixels)).index_add(0, view.slots, weights)
    gains, offsets, levels = (x.flatten(1)[:, view.pixels] for x in (gain, offset, picture))
    return replace(
        view,
        backdrop=picture,
        offset=torch.where(totals > 0, offsets, to_linear(levels / 255)),
        gain=gains[:, view.slots] * (weights / totals[view.slots]),
    )
