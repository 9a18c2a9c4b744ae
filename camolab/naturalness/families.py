"""The seven kinds of paint in the PAN study, and the labels that the proxy gives them.

No person rated the proxy's images. A formula labels them, from PAN's published mean for each kind
of paint and the directions in which PAN found distance and pitch to move a rating.
"""

from dataclasses import dataclass

import numpy as np

RATINGS = {
    "clean": 3.93,
    "painting": 2.85,
    "meshadv": 2.77,
    "upc": 2.48,
    "advcam": 2.44,
    "das": 2.30,
    "camou": 2.13,
}
ATTACKS = tuple(RATINGS)[2:]
PAN_AREA = "bonnet,roof,doors"


@dataclass(frozen=True, eq=False)
class Paint:
    """Attributes:
    texture: ``(H, W, 3)`` float32 sRGB in its vehicle's layout.
    full: whether it was made for the whole body, or for PAN's area alone.
    base: ``(3,)`` the sRGB colour of the body that it was made on.
    """

    family: str
    texture: np.ndarray
    full: bool
    base: np.ndarray


def proxy_label(family: str, *, opacity: float, full: bool, distance: float, pitch: float) -> float:
    """A clean car's rating, less the family's published gap, scaled by how much paint shows."""
    view = 1 - 0.012 * (distance - 7.7) + 0.001 * (pitch - 40)
    gap = RATINGS["clean"] - RATINGS[family]
    return RATINGS["clean"] - gap * opacity * (1.04 if full else 1.0) * view
