"""Showing a heat map over a picture."""

import cv2
import numpy as np


def overlay(picture: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """An ``(H, W, 3)`` uint8 picture under an ``(h, w)`` map in [0, 1]."""
    fine = cv2.resize(heat.astype(np.float32), picture.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    fine = fine.clip(0, 1)
    colours = cv2.applyColorMap((fine * 255).astype(np.uint8), cv2.COLORMAP_INFERNO)[..., ::-1]
    share = 0.2 + 0.45 * fine[..., None]
    return (picture * (1 - share) + colours * share).astype(np.uint8)
