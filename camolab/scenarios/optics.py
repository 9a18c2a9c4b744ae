"""Blur, noise, perspective and JPEG on ``(B, 3, H, W)`` images in [0, 1]. All pass gradients."""

import io
import math

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from kornia.filters import filter2d_separable
from PIL import Image
from torch import Tensor

from camolab.devices import constant
from camolab.images import to_picture, to_tensor


def blur(images: Tensor, deviation: float) -> Tensor:
    """A Gaussian whose deviation is in pixels."""
    if deviation < 0.1:
        return images
    reach = math.ceil(3 * deviation)
    bell = np.exp(-0.5 * (np.arange(-reach, reach + 1) / deviation) ** 2)
    kernel = constant(bell / bell.sum(), images)[None]
    return filter2d_separable(images, kernel, kernel, "replicate")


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


def jpeg(images: Tensor, quality: float) -> Tensor:
    """Real libjpeg with 4:2:0 colour going forward, and the identity going back."""
    decoded = []
    for picture in to_picture(images):
        file = io.BytesIO()
        Image.fromarray(picture).save(file, "JPEG", quality=round(quality))
        decoded.append(np.asarray(Image.open(file)))
    return to_tensor(np.stack(decoded)).to(images) + (images - images.detach())
