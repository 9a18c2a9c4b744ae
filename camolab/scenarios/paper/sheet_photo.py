"""Finding a sheet in a photograph, and cutting out what it holds."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from camolab.scenarios.paper import sheet
from camolab.scenarios.paper.sheet import Box, SheetCode

_SEARCH_SIDES = 2400, 1000
_WORST_FIT_MM = 0.8
_LEAST_DETAIL = 0.6
_LEAST_LIKENESS = 0.6
_CODE_PIXELS, _QUIET_MM = (290, 190), 3.0


class UnusablePhoto(Exception):
    """Its message is the reason."""


@dataclass(frozen=True, eq=False)
class SheetPhoto:
    """Attributes:
    photo: ``(H, W, 3)`` uint8.
    homography: from the sheet's millimetres to the photograph, whose top left corner is (0, 0).
    """

    photo: np.ndarray
    homography: np.ndarray

    @classmethod
    def find(cls, photo: np.ndarray) -> "SheetPhoto":
        """Any three of the four markers are enough."""
        grey = cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY)
        found: dict[int, np.ndarray] = {}
        for side in _SEARCH_SIDES:
            if len(found) < len(sheet.MARKER_BOXES):
                found = _find_markers(grey, side) | found
        if not found:
            raise UnusablePhoto("it shows none of a camolab sheet's corner markers")
        if len(found) < 3:
            raise UnusablePhoto(f"only {len(found)} of the 4 corner markers can be seen")
        places = np.vstack([sheet.corners(sheet.MARKER_BOXES[number]) for number in found])
        seen = np.vstack(list(found.values()))
        homography = cv2.findHomography(places, seen)[0]
        if homography is None or (
            np.abs(_apply(np.linalg.pinv(homography), seen) - places).mean() > _WORST_FIT_MM
        ):
            raise UnusablePhoto("its markers do not lie on one flat sheet")
        return cls(photo, homography)

    def code(self) -> SheetCode:
        """From whichever corner's code can be read."""
        detector = cv2.QRCodeDetector()
        for pixels in _CODE_PIXELS:
            for left, top, side, _ in sheet.CODE_BOXES:
                wider = side + 2 * _QUIET_MM
                box = left - _QUIET_MM, top - _QUIET_MM, wider, wider
                grey = cv2.cvtColor(self._cut(box, (pixels, pixels)), cv2.COLOR_RGB2GRAY)
                inner = sheet.corners((_QUIET_MM, _QUIET_MM, side, side)) * pixels / wider - 0.5
                text = detector.decode(grey, inner[None].astype(np.float32))[0]
                if code := SheetCode.parse(text or detector.detectAndDecode(grey)[0]):
                    return code
        raise UnusablePhoto("its QR codes cannot be read; it may be blurred or too far away")

    def picture(self, box: Box, source: np.ndarray) -> np.ndarray:
        """The printed copy of an ``(H, W, 3)`` picture, at that picture's size."""
        size = source.shape[0], source.shape[1]
        outline = _apply(self.homography, sheet.corners(box))
        if (outline < 0).any() or (outline > self.photo.shape[1::-1]).any():
            raise UnusablePhoto("a picture is partly out of frame")
        if self._detail(box, size) < _LEAST_DETAIL:
            raise UnusablePhoto("the sheet is too small in it; come closer")
        crop = self._cut(box, size)
        ours, theirs = (
            cv2.resize(one, (24, 24), interpolation=cv2.INTER_AREA).mean(2).ravel()
            for one in (crop, source)
        )
        if theirs.std() > 12 and np.cov(ours, theirs)[0, 1] <= (
            _LEAST_LIKENESS * ours.std() * theirs.std()
        ):
            raise UnusablePhoto("a picture is covered, or lost in glare")
        return crop

    def sharpness(self) -> float:
        """Of the codes, which look alike on every photograph of one sheet."""
        greys = (self._cut(box, (120, 120)).mean(2) for box in sheet.CODE_BOXES)
        slopes = [np.square(np.diff(grey)).mean() / (grey.var() + 25) for grey in greys]
        return float(np.median(slopes))

    def colour_error(self) -> float:
        """The mean difference in levels between the patches as photographed and as sent."""
        gaps = [
            self._cut(box, (12, 12))[3:9, 3:9].mean((0, 1)) - colour
            for box, colour in sheet.PATCHES
        ]
        return float(np.abs(gaps).mean())

    def _detail(self, box: Box, size: tuple[int, int]) -> float:
        """The photograph's pixels along one pixel of a picture."""
        outline = _apply(self.homography, sheet.corners(box)).astype(np.float32)
        return math.sqrt(cv2.contourArea(outline) / math.prod(size))

    def _cut(self, box: Box, size: tuple[int, int]) -> np.ndarray:
        """Warp at the photograph's own resolution, then average down, so that nothing aliases."""
        fine = np.multiply(size[::-1], min(max(math.ceil(self._detail(box, size)), 1), 8))
        across, down = np.divide(box[2:], fine)
        # OpenCV's pixel centres are at whole numbers.
        to_sheet = [[across, 0, box[0] + across / 2], [0, down, box[1] + down / 2], [0, 0, 1]]
        matrix = np.array([[1, 0, -0.5], [0, 1, -0.5], [0, 0, 1]]) @ self.homography @ to_sheet
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        warped = cv2.warpPerspective(self.photo, matrix, fine.tolist(), flags=flags)
        return cv2.resize(warped, size[::-1], interpolation=cv2.INTER_AREA)


def _find_markers(grey: np.ndarray, side: int) -> dict[int, np.ndarray]:
    """``(4, 2)`` corners of each of our markers, found in a copy at most ``side`` pixels long."""
    size = np.maximum(np.multiply(grey.shape[::-1], min(side / max(grey.shape), 1)), 1).astype(int)
    options = cv2.aruco.DetectorParameters()
    options.cornerRefinementMethod = cv2.aruco.CORNER_REFINE_SUBPIX
    options.adaptiveThreshWinSizeMin, options.adaptiveThreshWinSizeMax = 13, 53
    options.adaptiveThreshWinSizeStep = 40
    small = cv2.resize(grey, size.tolist(), interpolation=cv2.INTER_AREA)
    outlines, numbers, _ = cv2.aruco.ArucoDetector(sheet.MARKERS, options).detectMarkers(small)
    ours = [
        (int(number), (outline.reshape(4, 2) + 0.5) * grey.shape[::-1] / size)
        for number, outline in zip(np.ravel(numbers) if outlines else (), outlines, strict=True)
        if number in sheet.MARKER_BOXES
    ]
    if len(dict(ours)) < len(ours):
        raise UnusablePhoto("it shows more than one sheet")
    return dict(ours)


def _apply(homography: np.ndarray, points: np.ndarray) -> np.ndarray:
    return cv2.perspectiveTransform(points[None].astype(float), homography)[0]
