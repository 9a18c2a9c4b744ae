"""Lighting our paint as a stored frame is lit."""

import cv2
import numpy as np
import torch
from torch import Tensor

from camolab.renderer import Light, View
from camolab.renderer.colour import to_linear
from camolab.renderer.compositing import modulate, relight
from camolab.scenarios.carla.frames import DARK, LIGHT
from camolab.scenarios.environment import LUMA, decode, encode, shrink

_FRINGE = 1 / 240


def widen(mask: np.ndarray) -> np.ndarray:
    """An ``(H, W)`` bool mask with room for a frame's soft, slightly misplaced edge."""
    return (
        cv2.dilate(
            (mask > 0).view(np.uint8),
            np.ones((3, 3)),
            iterations=max(round(len(mask) * _FRINGE), 1),
        )
        > 0
    )


def erase(picture: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The surroundings drawn in over the vehicle, whose colour would otherwise show at edges."""
    inside = widen(mask)
    if inside.all():
        return picture
    _, nearest = cv2.distanceTransformWithLabels(
        inside.view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
    )
    return picture[~inside][nearest - 1]


def shows_paint(picture: np.ndarray, body: np.ndarray) -> np.ndarray:
    """``(H, W)`` bool: pixels in or beside the hue that fills ``body``. None are, if it is grey."""
    chroma = picture - picture.mean(2, keepdims=True)
    hue = np.median(chroma[body], 0) if body.any() else np.zeros(3)
    is_alike = (chroma @ hue > 0.2 * hue @ hue) & (hue @ hue > 15**2)
    return cv2.dilate(is_alike.view(np.uint8), np.ones((2, 2))) > 0


def estimate_light(backdrop: np.ndarray) -> Light:
    """An even sky as bright as the picture suggests, with the picture's colours to reflect."""
    surroundings = decode(shrink(np.hstack([backdrop, backdrop[:, ::-1]])))
    level = float(np.clip(4 * (surroundings @ LUMA).mean(), 0.05, 1))
    environment = 0.6 * surroundings
    environment[: len(environment) // 2] += 0.9 * level
    return Light(np.array([0.0, 0.0, 1.0]), np.zeros(3), environment)


def match_shading(view: View, picture: np.ndarray, mask: np.ndarray) -> View:
    """Carry the broad light and shade of the frame's own paint over to ours."""
    weights = view.paint_mask.numpy() * (mask > 0.9)
    if not weights.any():
        return view
    ours = to_linear(view.shade(view.gain.new_full((3, 4, 4), 0.7)).detach()).mean(0).numpy()
    theirs = decode(picture).mean(2)
    theirs = np.minimum(theirs, np.quantile(theirs[weights > 0], 0.9))  # Highlights are not shade.
    reach = max(0.06 * np.sqrt(weights.sum()), 1)
    seen, drawn = (cv2.GaussianBlur(x * weights, (0, 0), reach) + 1e-6 for x in (theirs, ours))
    ratio = seen / drawn / max(np.quantile((seen / drawn)[weights > 0], 0.7), 1e-6)
    shading = np.where(drawn > 1e-4, ratio.clip(0.35, 1.3), 1)
    return modulate(view, view.gain.new_tensor(shading))


def measured_light(view: View, dark: np.ndarray, light: np.ndarray, mask: np.ndarray) -> View:
    """Each pixel's gain and offset, from the same pose in two known greys."""
    low, high = decode(match_exposure(dark, light, mask)), decode(light)
    least, most = to_linear(torch.tensor([DARK, LIGHT]) / 255).tolist()
    gain = ((high - low) / (most - least)).clip(0)
    offset = high - gain * most
    return relight(view, *(as_planes(x) for x in (gain, offset, light)))


def match_exposure(picture: np.ndarray, target: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Undo what the camera's automatic exposure did between two pictures of one background."""
    ours, theirs = (decode(x) @ LUMA for x in (picture, target))
    usable = ~widen(mask) & (np.minimum(ours, theirs) > 0.02) & (np.maximum(ours, theirs) < 0.9)
    return (
        encode(decode(picture) * np.median(theirs[usable] / ours[usable]))
        if usable.any()
        else picture
    )


def as_planes(picture: np.ndarray) -> Tensor:
    return torch.from_numpy(picture).permute(2, 0, 1).contiguous()
