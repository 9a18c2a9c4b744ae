"""Sheets of clean and adversarial pairs."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import cv2
import numpy as np

from camolab.scenarios.paper import sheet
from camolab.scenarios.paper.pdf import PAPERS, write_pdf
from camolab.scenarios.paper.sheet import SheetCode

Pair = tuple[np.ndarray, np.ndarray]


def write_sheets(
    path: Path, title: str, paper: str, sheets: Iterable[tuple[SheetCode, Sequence[Pair]]]
) -> None:
    """One page for each code and its pairs of ``(H, W, 3)`` uint8 pictures."""
    size, middle = PAPERS[paper], sheet.AREA[0] / 2
    with write_pdf(path, size) as pages:
        pages.origin = (size[0] - sheet.AREA[0]) / 2, (size[1] - sheet.AREA[1]) / 2
        for code, pairs in sheets:
            for number, box in sheet.MARKER_BOXES.items():
                pages.cells(sheet.MARKERS.generateImageMarker(number, 8) == 0, box)
            modules = _qr_code(str(code))
            for box in sheet.CODE_BOXES:
                pages.cells(modules, box)
            for box, colour in sheet.PATCHES:
                pages.fill(box, colour)
            shape = pairs[0][0].shape[0], pairs[0][0].shape[1]
            for pair, boxes in zip(pairs, sheet.picture_boxes(shape, code.dpi), strict=False):
                for picture, box in zip(pair, boxes, strict=True):
                    pages.picture(picture, box)
            dots = sheet.dots_per_pixel(shape, code.dpi)
            pages.text(f"{title}, sheet {code.number}", middle, 6, 10)
            pages.text(f"camolab run {code.run}", middle, 11)
            pages.text(f"{code.dpi} dpi, {dots} dots a pixel", middle, 15.5)
            pages.text("clean", middle - 25, 25)
            pages.text("adversarial", middle + 25, 25)
            pages.scale_bar(middle, sheet.AREA[1] - 12)
            pages.turn()


def _qr_code(text: str) -> np.ndarray:
    options = cv2.QRCodeEncoder.Params()
    options.correction_level = cv2.QRCODE_ENCODER_CORRECT_LEVEL_M
    dark = cv2.QRCodeEncoder.create(options).encode(text) == 0
    rows, columns = np.nonzero(dark)
    return dark[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
