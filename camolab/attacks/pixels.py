"""Pieces shared by the methods whose variable is a picture."""

from collections.abc import Callable

import numpy as np
import torch
from scipy.cluster.vq import kmeans
from torch import Tensor, nn

from camolab.attacks.method import Method
from camolab.attacks.step import Step
from camolab.images import read_image
from camolab.renderer import Canvas
from camolab.scenarios import ViewSet

_RENDER_SIDE = 224
_BACKDROPS = 16


class PixelMethod(Method):
    """Every texel is free within [0, 1]. A subclass sets ``pixels``."""

    pixels: nn.Parameter

    def texture(self) -> Tensor:
        return self.canvas.pad(self.pixels)

    def project(self, progress: float) -> None:
        self.pixels.clamp_(0, 1)


class TanhMethod(Method):
    """Every texel is free, and its colour is (tanh + 1) / 2. A subclass sets ``raw``."""

    raw: nn.Parameter

    def texture(self) -> Tensor:
        return self.canvas.pad((self.raw.tanh() + 1) / 2)


def picture_or(path: str, default: Callable[[], np.ndarray]) -> np.ndarray:
    """The user's picture if they named one, as ``(H, W, 3)`` float32 in [0, 1]."""
    return read_image(path).astype(np.float32) / 255 if path else default()


def lay_out(canvas: Canvas, picture: np.ndarray, size: float) -> Tensor:
    """``(C, H, W)``: a picture ``size`` metres high, repeated upright over every panel."""
    return torch.from_numpy(canvas.decal(picture, size=size)).permute(2, 0, 1).contiguous()


def scene_colours(views: ViewSet, count: int, random: np.random.Generator) -> np.ndarray:
    """``(at most count, 3)``: the k-means colours of the first backdrops."""
    shots = views.stream(range(min(_BACKDROPS, len(views))))
    samples = torch.cat([shot.view.backdrop[:, ::16, ::16].flatten(1).T for shot in shots])
    return kmeans((samples.cpu() / 255).numpy(), count, iter=3, seed=random)[0]


def differences(images: Tensor) -> Tensor:
    """``(2, ..., H - 1, W - 1)`` steps to the next row and to the next column."""
    corner = images[..., :-1, :-1]
    return torch.stack([images[..., 1:, :-1] - corner, images[..., :-1, 1:] - corner])


def render_roughness(frames: Tensor, step: Step) -> Tensor:
    """Squared differences summed over the vehicle, for an average frame, as if it were 224²."""
    _, _, height, width = frames.shape
    total = frames.new_zeros(())
    for frame, shot in zip(frames.flatten(2), step.shots, strict=True):
        pixels = shot.view.pixels
        is_inner = (pixels % width < width - 1) & (pixels < (height - 1) * width)
        places = torch.cat([pixels, pixels + is_inner, pixels + is_inner * width])
        here, right, below = frame.gather(1, places.expand(3, -1)).chunk(3, 1)
        squares = (right - here).square() + (below - here).square()
        total = total + (squares @ shot.view.coverage).sum()
    return total * _RENDER_SIDE**2 / (len(frames) * height * width)


def unlikelihood(probability: Tensor) -> Tensor:
    """-log(1 - p), finite at 1."""
    return -(1 + 1e-6 - probability.clamp_max(1)).log()
