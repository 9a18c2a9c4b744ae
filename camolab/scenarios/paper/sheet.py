"""What a sheet holds and where, in millimetres from the top left of its printed area.

The area is the same on A4 and Letter. Each corner has a marker, which locates the sheet in a
photograph, and a QR code, which says all that is needed to cut it up.
"""

import re
from dataclasses import dataclass

import cv2
import numpy as np

from camolab.errors import InputError

FORMAT = 1
AREA = 190.0, 252.0
PAIRS = 3
MARKERS = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_APRILTAG_36h11)
_MARK, _GAP, _PICTURE, _PATCH = 24.0, 4.0, 63.5, 12.0

Box = tuple[float, float, float, float]

_CORNERS = [(x, y) for y in (0, AREA[1] - _MARK) for x in (0, AREA[0] - _MARK)]
MARKER_BOXES: dict[int, Box] = {571 + i: (x, y, _MARK, _MARK) for i, (x, y) in enumerate(_CORNERS)}
CODE_BOXES: list[Box] = [(x + (_MARK + 5) * (-1 if x else 1), y, _MARK, _MARK) for x, y in _CORNERS]
_COLOURS = [(level,) * 3 for level in (0, 51, 102, 153, 204, 255)] + [
    *((200, 40, 40), (40, 160, 70), (40, 70, 190), (40, 180, 200), (190, 60, 170), (235, 210, 40)),
]
PATCHES: list[tuple[Box, tuple[int, ...]]] = [
    ((6 if i < 6 else AREA[0] - 6 - _PATCH, 60 + i % 6 * 2 * _PATCH, _PATCH, _PATCH), colour)
    for i, colour in enumerate(_COLOURS)
]


@dataclass(frozen=True)
class SheetCode:
    """Attributes:
    run: the run's id.
    attack: the attack's row in the run's metrics.
    chosen: its pairs were picked as prefiltered successes.
    images: the numbers of its images in the run.
    """

    run: str
    attack: int
    number: int
    chosen: bool
    dpi: int
    images: tuple[int, ...]

    def __str__(self) -> str:
        numbers = self.attack, self.number, int(self.chosen), self.dpi, *self.images
        return f"CAMOLAB{FORMAT}:{self.run}:{'.'.join(map(str, numbers))}"

    @classmethod
    def parse(cls, text: str) -> "SheetCode | None":
        match = re.fullmatch(rf"CAMOLAB{FORMAT}:([0-9A-F]+):(\d+(?:\.\d+){{4,{3 + PAIRS}}})", text)
        if match is None:
            return None
        attack, number, chosen, dpi, *images = map(int, match[2].split("."))
        return cls(match[1], attack, number, bool(chosen), dpi, tuple(images))


def dots_per_pixel(size: tuple[int, int], dpi: int) -> int:
    """A whole number, so that the printer resamples nothing."""
    dots = int(_PICTURE / 25.4 * dpi / max(size) + 1e-9)
    if not dots:
        raise InputError(
            f"At --dpi {dpi}, {max(size)} pixels do not fit in {_PICTURE} mm; raise --dpi."
        )
    return dots


def picture_boxes(size: tuple[int, int], dpi: int) -> list[tuple[Box, Box]]:
    """Left, top, width and height of each pair's clean and adversarial picture."""
    height, width = np.multiply(size, dots_per_pixel(size, dpi) * 25.4 / dpi).tolist()
    tops = (AREA[1] / 2 - height / 2 + row * (_PICTURE + 2) for row in (-1, 0, 1))
    lefts = AREA[0] / 2 - _GAP / 2 - width, AREA[0] / 2 + _GAP / 2
    return [((lefts[0], top, width, height), (lefts[1], top, width, height)) for top in tops]


def corners(box: Box) -> np.ndarray:
    """``(4, 2)`` clockwise from the top left."""
    return np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * box[2:] + box[:2]
