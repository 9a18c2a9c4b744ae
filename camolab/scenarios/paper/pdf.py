"""Pages in millimetres from the top left. Pictures are stored without loss."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image
from reportlab.lib.pagesizes import A4, LETTER
from reportlab.lib.units import mm
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas

from camolab.files import atomic_writer
from camolab.scenarios.paper.sheet import Box

PAPERS = {"a4": (A4[0] / mm, A4[1] / mm), "letter": (LETTER[0] / mm, LETTER[1] / mm)}


class Pages:
    """Attributes:
    origin: the place on the page that coordinates start from.
    """

    def __init__(self, canvas: Canvas, height: float) -> None:
        self._canvas, self._height = canvas, height
        self.origin = 0.0, 0.0

    def picture(self, picture: np.ndarray, box: Box) -> None:
        self._canvas.drawImage(ImageReader(Image.fromarray(picture)), *self._box(box))

    def fill(self, box: Box, colour: Sequence[int] = (0, 0, 0)) -> None:
        self._canvas.setFillColorRGB(*np.divide(colour, 255).tolist())
        self._canvas.rect(*self._box(box), stroke=0, fill=1)

    def cells(self, dark: np.ndarray, box: Box) -> None:
        """A black and white grid, as one vector shape so that no viewer smooths it."""
        path, side = self._canvas.beginPath(), box[2] / len(dark)
        for row, column in np.argwhere(dark).tolist():
            path.rect(*self._box((box[0] + column * side, box[1] + row * side, side, side)))
        self._canvas.setFillColorRGB(0, 0, 0)
        self._canvas.drawPath(path, stroke=0, fill=1)

    def text(self, text: str, x: float, y: float, points: float = 8) -> None:
        """Centred on ``x``, with its baseline at ``y``."""
        self._canvas.setFillColorRGB(0, 0, 0)
        self._canvas.setFont("Helvetica", points)
        self._canvas.drawCentredString(*self._box((x, y, 0, 0))[:2], text)

    def scale_bar(self, x: float, y: float) -> None:
        """50 mm long, centred on ``x``."""
        self.fill((x - 25, y, 50, 0.4))
        for tick in range(-25, 26, 10):
            self.fill((x + tick - 0.1, y - 1.6, 0.2, 2))
        self.text("50 mm when printed at 100%", x, y + 3.6, 7)

    def turn(self) -> None:
        self._canvas.showPage()

    def _box(self, box: Box) -> tuple[float, ...]:
        left, top = np.add(box[:2], self.origin).tolist()
        return left * mm, (self._height - top - box[3]) * mm, box[2] * mm, box[3] * mm


@contextmanager
def write_pdf(path: Path, size: tuple[float, float]) -> Iterator[Pages]:
    with atomic_writer(path) as file:
        canvas = Canvas(file, (size[0] * mm, size[1] * mm), invariant=True)
        canvas.setTitle(path.stem)
        canvas.setViewerPreference("PrintScaling", "None")
        yield Pages(canvas, size[1])
        canvas.save()
