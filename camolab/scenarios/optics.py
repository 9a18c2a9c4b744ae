"""Blur, noise, perspective and JPEG on ``(B, 3, H, W)`` images in [0, 1]. All pass gradients."""

import io
import math
from functools import cache
from typing import Any

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from camolab.devices import constant
from camolab.images import to_picture, to_tensor

_NOISE_STARTS = 2**19


def blur(images: Tensor, deviation: float) -> Tensor:
    """A Gaussian whose deviation is in pixels."""
    if deviation < 0.1:
        return images
    reach = math.ceil(3 * deviation)
    bell = np.exp(-0.5 * (np.arange(-reach, reach + 1) / deviation) ** 2)
    return _Smear.apply(F.pad(images, [reach] * 4, "replicate"), (bell / bell.sum()).tolist())


class _Smear(torch.autograd.Function):
    """A symmetric filter down and across. Convolution is five times slower on three channels."""

    @staticmethod
    def forward(ctx: Any, images: Tensor, weights: list[float]) -> Tensor:
        ctx.weights = weights
        for axis in (2, 3):
            first, *rest = images.unfold(axis, len(weights), 1).unbind(-1)
            images = first * weights[0]
            for shifted, weight in zip(rest, weights[1:], strict=True):
                images.add_(shifted, alpha=weight)
        return images

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return _Smear.apply(F.pad(gradients[0], [len(ctx.weights) - 1] * 4), ctx.weights), None


def warp(images: Tensor, source: np.ndarray, target: np.ndarray, size: tuple[int, int]) -> Tensor:
    """The perspective that takes four points to four others, in a picture of ``size``.

    The matrix is worked out on the host, because inverting one on a GPU waits for the result.
    """
    to_source = cv2.getPerspectiveTransform(target.astype(np.float32), source.astype(np.float32))
    height, width = images.shape[2:]
    to_grid = np.array([[2 / (width - 1), 0, -1], [0, 2 / (height - 1), -1], [0, 0, 1]])
    across, down, origin = constant(to_grid @ to_source, images).T
    rows, columns = (torch.arange(side, device=images.device) for side in size)
    points = columns[:, None] * across + rows[:, None, None] * down + origin
    grid = (points[..., :2] / points[..., 2:]).expand(len(images), -1, -1, -1)
    return F.grid_sample(images, grid, padding_mode="border", align_corners=True)


def grain(like: Tensor, random: np.random.Generator) -> Tensor:
    """Standard normal noise in the shape of ``like``, the same on every device."""
    return constant(random.standard_normal(like.shape, np.float32), like)


def reused_grain(like: Tensor, random: np.random.Generator) -> Tensor:
    """A random stretch of one long :func:`grain`. It costs nothing, but calls may overlap."""
    start, count = int(random.integers(_NOISE_STARTS)), like.numel()
    table = _noise_table(1 << (_NOISE_STARTS + count).bit_length(), like.device)
    return table[start : start + count].view(like.shape).to(like.dtype)


@cache
def _noise_table(length: int, device: torch.device) -> Tensor:
    return grain(torch.empty(length, device=device), np.random.default_rng(0))


def jpeg(images: Tensor, quality: float) -> Tensor:
    """Real libjpeg with 4:2:0 colour going forward, and the identity going back."""
    decoded = []
    for picture in to_picture(images):
        file = io.BytesIO()
        Image.fromarray(picture).save(file, "JPEG", quality=round(quality))
        decoded.append(np.asarray(Image.open(file)))
    return to_tensor(np.stack(decoded)).to(images) + (images - images.detach())
