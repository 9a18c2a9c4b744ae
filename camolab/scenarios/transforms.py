"""Random, differentiable changes of the kind that cameras make."""

from dataclasses import dataclass

import numpy as np
import torch
from kornia.geometry.transform import resize
from torch import Tensor

from camolab.devices import constant
from camolab.scenarios.optics import blur, reused_grain

_SIZE_STEP = 32
_SURROUNDINGS = 28, 60
_SMALLEST_CROP = 96


@dataclass(frozen=True, kw_only=True)
class CameraJitter:
    """Each field is the largest change; 0 turns that change off.

    Attributes:
        exposure, colour: stops of gain on all channels, and on each.
        blur: deviation of a Gaussian, in pixels.
        noise: deviation of sensor noise, in [0, 1] units.
        scale: octaves of zoom.
    """

    exposure: float = 0.3
    colour: float = 0.1
    blur: float = 0.6
    noise: float = 0.01
    scale: float = 0.2

    def develop(self, images: Tensor, random: np.random.Generator) -> Tensor:
        """Exposure, colour, blur and noise on ``(B, 3, H, W)`` images."""
        count = len(images)
        stops = random.uniform(-1, 1, (count, 1)) * self.exposure
        stops = stops + random.uniform(-1, 1, (count, 3)) * self.colour
        images = images * constant(2 ** (stops / 2.2), images)[..., None, None]
        if self.blur:
            deviations = random.uniform(0.05, 1, count) * self.blur
            images = torch.cat(list(map(blur, images.split(1), deviations)))
        if self.noise:
            images = images.add(reused_grain(images, random), alpha=self.noise * random.random())
        return images.clamp(0, 1)

    def crop(
        self,
        images: Tensor,
        boxes: Tensor,
        random: np.random.Generator,
        *,
        limit: int,
        rows: slice = slice(None),
    ) -> tuple[Tensor, Tensor]:
        """Zoom ``(B, 3, H, W)`` images a little, and cut out each vehicle with some surroundings.

        A network's cost follows the pixels it is given, and most of a frame is background. A
        vehicle keeps its size in pixels unless the crop would pass ``limit`` on a side.

        Args:
            rows: which of the ``boxes`` the images have, if they are only part of a batch.

        Returns:
            Crops of one size, its sides multiples of 32, and the ``(B, 4)`` boxes within them.
        """
        frame = np.array(images.shape[:1:-1])
        corners = boxes.cpu().numpy().reshape(-1, 2, 2)
        extents = corners[:, 1] - corners[:, 0]
        zooms = 2 ** (random.uniform(-1, 1, (len(boxes), 1)) * self.scale)
        zooms = np.minimum(zooms, 0.94 * limit / extents.max(1, keepdims=True))
        wanted = (extents * zooms).max(0) + random.uniform(*_SURROUNDINGS, 2)
        size = (np.round(wanted / _SIZE_STEP) * _SIZE_STEP).clip(min(_SMALLEST_CROP, limit), limit)
        windows = np.minimum(np.round(size / zooms), frame)
        starts = corners[:, 0] - (windows - extents) * random.uniform(0.2, 0.8, extents.shape)
        starts = np.round(starts).clip(0, frame - windows)
        crops = [
            resize(image[:, top : top + height, left : left + width], (int(size[1]), int(size[0])))
            for image, (left, top, width, height) in zip(
                images, np.hstack([starts, windows]).astype(int)[rows], strict=True
            )
        ]
        moved = (corners - starts[:, None]) * (size / windows)[:, None]
        return torch.stack(crops), boxes.new_tensor(moved.reshape(-1, 4)[rows])
