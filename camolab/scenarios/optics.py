"""Blur, noise and JPEG on ``(B, 3, H, W)`` images in [0, 1]. All pass gradients."""

import io
import math

import numpy as np
import torch
from kornia.filters import gaussian_blur2d
from PIL import Image
from torch import Tensor

from camolab.images import to_picture, to_tensor


def blur(images: Tensor, deviation: float) -> Tensor:
    """A Gaussian whose deviation is in pixels."""
    if deviation < 0.1:
        return images
    return gaussian_blur2d(images, 2 * math.ceil(3 * deviation) + 1, (deviation,) * 2, "replicate")


def grain(like: Tensor, random: np.random.Generator) -> Tensor:
    """Standard normal noise in the shape of ``like``, the same on every device."""
    return torch.from_numpy(random.standard_normal(like.shape, np.float32)).to(like)


def jpeg(images: Tensor, quality: float) -> Tensor:
    """Real libjpeg with 4:2:0 colour going forward, and the identity going back."""
    decoded = []
    for picture in to_picture(images):
        file = io.BytesIO()
        Image.fromarray(picture).save(file, "JPEG", quality=round(quality))
        decoded.append(np.asarray(Image.open(file)))
    return to_tensor(np.stack(decoded)).to(images) + (images - images.detach())
