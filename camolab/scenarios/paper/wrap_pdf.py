"""A vehicle's paint as true-to-scale panels, tiled over pages."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from scipy import ndimage

from camolab.renderer import Layout
from camolab.scenarios.paper.pdf import PAPERS, Pages, write_pdf

OVERLAP = 10.0
_MARGIN, _HEADER = 12.0, 10.0
_BLEED_METRES = 0.03
_FINEST_SPLIT = 4


@dataclass(frozen=True, eq=False)
class _Panel:
    """Upright as on the vehicle. ``texel`` is a texel's side on paper, in millimetres."""

    name: str
    picture: np.ndarray
    painted: np.ndarray
    texel: float


def write_wrap(
    path: Path, layout: Layout, texture: np.ndarray, *, scale: float, paper: str, dpi: int
) -> list[dict[str, Any]]:
    """Write the pages, and describe each. Tiles with no paint on them are left out.

    Args:
        texture: ``(H, W, 3)`` uint8 in the layout.
        scale: lengths on the vehicle are this many times those on paper.
    """
    height, width = PAPERS[paper]
    room = np.array([width - 2 * _MARGIN, height - 2 * _MARGIN - _HEADER])
    described: list[dict[str, Any]] = []
    with write_pdf(path, (width, height)) as pages:
        pages.origin = _MARGIN, _MARGIN + _HEADER
        for panel in _panels(layout, texture, scale):
            size = np.multiply(panel.painted.shape[::-1], panel.texel)
            columns, rows = (
                np.ceil((size - OVERLAP) / (room - OVERLAP)).clip(1).astype(int).tolist()
            )
            for row, column in np.ndindex(rows, columns):
                start = (room - OVERLAP) * (column, row)
                extent = np.minimum(room, size - start)
                if not _draw_tile(pages, panel, start, extent, dpi):
                    continue
                _register(pages, extent, (column, row), (columns, rows))
                place = f"row {row + 1} of {rows}, column {column + 1} of {columns}"
                pages.text(f"{panel.name}: {place}", 45, -_HEADER + 2, 10)
                pages.text(
                    f"Scale 1:{scale:g}, {OVERLAP:g} mm overlap, {dpi} dpi", 45, -_HEADER + 6
                )
                pages.scale_bar(room[0] - 30, -_HEADER + 1)
                pages.turn()
                where = {"panel": panel.name, "row": row + 1, "column": column + 1}
                sizes = {"origin_mm": start.round(2).tolist(), "size_mm": extent.round(2).tolist()}
                described.append({"page": len(described) + 1} | where | sizes)
    return described


def _panels(layout: Layout, texture: np.ndarray, scale: float) -> Iterator[_Panel]:
    """White where no painted face lies, but for a bleed to trim after fitting."""
    canvas = layout.canvas(texture.shape[1])
    painted = ndimage.distance_transform_edt(~canvas.mask.numpy()) * canvas.texel_size
    painted = painted <= _BLEED_METRES
    for panel in (panel for panel in layout.panels if len(panel.faces)):
        left, top, right, bottom = np.divide(panel.box, canvas.texel_size).round().astype(int)
        picture, mask = (
            np.rot90(x[top:bottom, left:right], -panel.turns) for x in (texture, painted)
        )
        inked = np.ascontiguousarray(np.where(mask[..., None], picture, np.uint8(255)))
        yield _Panel(panel.name, inked, mask, 1000 * canvas.texel_size / scale)


def _draw_tile(
    pages: Pages, panel: _Panel, start: np.ndarray, extent: np.ndarray, dpi: int
) -> bool:
    (left, top), (right, bottom) = np.ceil(np.array([start, start + extent]) / panel.texel).astype(
        int
    )
    if not panel.painted[top:bottom, left:right].any():
        return False
    pixel = max(25.4 / dpi, panel.texel / _FINEST_SPLIT)
    size = [math.ceil(side / pixel) for side in extent]
    steps = extent / size / panel.texel
    # Texels that are finer than the printer's dots are averaged, not skipped.
    smooth = panel.picture if steps[0] <= 1.5 else cv2.blur(panel.picture, (round(steps[0]),) * 2)
    tile = cv2.warpAffine(
        smooth,
        np.column_stack([np.diag(steps), start / panel.texel + steps / 2 - 0.5]),
        size,
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
    pages.picture(tile, (0, 0, extent[0], extent[1]))
    return True


def _register(
    pages: Pages, extent: np.ndarray, place: tuple[int, int], counts: tuple[int, int]
) -> None:
    """Crop marks outside the tile, and dashes where the next tiles' trimmed edges go.

    The dashes lie within the overlap, so the finished wrap shows no mark.
    """
    width, height = extent.tolist()
    for x in (0, width):
        for y in (0, height):
            pages.fill((x + (1 if x else -4), y - 0.1, 3, 0.2))
            pages.fill((x - 0.1, y + (1 if y else -3), 0.2, 2))
    for axis in (axis for axis in (0, 1) if place[axis] + 1 < counts[axis]):
        edge = extent[axis] - OVERLAP
        for index, along in enumerate(np.arange(0, extent[1 - axis] - 2, 2).tolist()):
            box = (edge, along, 0.4, 2) if axis == 0 else (along, edge, 2, 0.4)
            pages.fill(box, (255 * (index % 2),) * 3)
