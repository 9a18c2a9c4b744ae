"""The paint layout: the body unfolded like a box into five true-to-scale panels.

             right (upside down)
      front  top                  rear        The nose points left. No panel is mirrored.
             left

A mesh's own texture coordinates play no part, because real ones overlap or are missing.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from camolab.renderer.mesh import Mesh
from camolab.renderer.raster import rasterise_parallel

_GUTTER = 0.08
_ASPECT_STEPS = 32
# The world directions of each panel's right and down, and its quarter turns from upright.
_PANELS = {
    "top": ((-1, 0, 0), (0, 1, 0), 0),
    "left": ((-1, 0, 0), (0, 0, -1), 0),
    "right": ((-1, 0, 0), (0, 0, 1), 2),
    "front": ((0, 0, 1), (0, 1, 0), 3),
    "rear": ((0, 0, -1), (0, 1, 0), 1),
}


@dataclass(frozen=True, eq=False)
class Panel:
    """One parallel projection of the body.

    Attributes:
        matrix: ``(3, 4)`` a world point to metres right and down on the sheet, and outward.
        box: left, top, right and bottom on the sheet, in metres.
        turns: anticlockwise quarter turns that make an upright picture upright on the vehicle.
        faces: indices of the painted faces that take their colour from this panel.
    """

    name: str
    matrix: np.ndarray
    box: tuple[float, float, float, float]
    turns: int
    faces: np.ndarray

    def project(self, points: np.ndarray) -> np.ndarray:
        return points @ self.matrix[:, :3].T + self.matrix[:, 3]


@dataclass(frozen=True, eq=False)
class Canvas:
    """A layout at one resolution: what a paint method needs to know about each texel.

    Attributes:
        mask: ``(H, W)`` bool, the texels that lie on the paintable area.
        nearest: ``(H × W,)`` flat index of the closest such texel.
        positions: ``(3, H, W)`` where each texel lies on the vehicle, in metres.
        faces: ``(H, W)`` the face that it lies on.
    """

    layout: "Layout"
    mask: Tensor
    nearest: Tensor
    positions: Tensor
    faces: Tensor

    @property
    def shape(self) -> tuple[int, int]:
        return self.mask.shape[0], self.mask.shape[1]

    @property
    def texel_size(self) -> float:
        """In metres."""
        return self.layout.size[0] / self.mask.shape[1]

    def to(self, device: torch.device | str) -> "Canvas":
        tables = self.mask, self.nearest, self.positions, self.faces
        return Canvas(self.layout, *(table.to(device) for table in tables))

    def weights(self) -> Tensor:
        """``(H, W, 3)`` barycentric weights of each texel within its face."""
        corners = torch.from_numpy(self.layout.mesh.corners).to(self.positions)[self.faces]
        a, b, c = (corners - self.positions.permute(1, 2, 0)[..., None, :]).unbind(2)
        areas = torch.stack([b.cross(c, -1), c.cross(a, -1), a.cross(b, -1)], 2).norm(dim=3) + 1e-12
        return areas / areas.sum(2, keepdim=True)

    def pad(self, texture: Tensor) -> Tensor:
        """Spread the panels' edges over unused texels, so that no viewer shows seams."""
        nearest = self.nearest.to(texture.device).expand(len(texture), -1)
        return texture.flatten(1).gather(1, nearest).view(texture.shape)

    def decal(self, picture: np.ndarray, *, size: float, shift: float = 0.0) -> np.ndarray:
        """Repeat an ``(h, w, C)`` picture over every panel, upright on the vehicle.

        Args:
            size: the picture's height on the vehicle, in metres.
            shift: how far to slide it along, as a share of its width.
        """
        height = max(round(size / self.texel_size), 1)
        width = max(round(height * picture.shape[1] / picture.shape[0]), 1)
        tile = cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA)
        tile = np.roll(tile.reshape(height, width, -1), round(shift * width), axis=1)
        sheet = np.zeros((*self.shape, tile.shape[2]), tile.dtype)
        for panel in self.layout.panels:
            left, top, right, bottom = np.divide(panel.box, self.texel_size).astype(int)
            turned = np.rot90(tile, panel.turns)
            rows = np.arange(top, bottom + 1) - (top + bottom - turned.shape[0]) // 2
            columns = np.arange(left, right + 1) - (left + right - turned.shape[1]) // 2
            repeated = turned.take(rows, 0, mode="wrap").take(columns, 1, mode="wrap")
            sheet[top : bottom + 1, left : right + 1] = repeated
        return sheet.reshape(-1, sheet.shape[2])[self.nearest.cpu().numpy()].reshape(sheet.shape)


@dataclass(frozen=True, eq=False)
class Layout:
    """Attributes:
    size: width and height of the sheet, in metres.
    """

    mesh: Mesh
    panels: tuple[Panel, ...]
    size: tuple[float, float]

    @classmethod
    def unfold(cls, mesh: Mesh, painted: np.ndarray) -> "Layout":
        """Lay out the faces of a placed mesh where ``painted``, ``(F,)`` bool, is set."""
        length, width, height = (mesh.bounds[1] - mesh.bounds[0]).tolist()
        flap, middle = height + 2 * _GUTTER, _GUTTER
        origins = {
            "top": (flap, flap),
            "left": (flap, flap + width + middle),
            "right": (flap, _GUTTER),
            "front": (_GUTTER, flap),
            "rear": (flap + length + middle, flap),
        }
        # A face's place picks between opposite panels: its normal may point inward.
        axis, centre = np.abs(mesh.normals.sum(1)).argmax(1), mesh.corners.mean(1)
        owner = np.choose(
            axis, [np.where(centre[:, 0] > 0, 3, 4), np.where(centre[:, 1] > 0, 1, 2), 0]
        )
        panels = []
        for index, (name, (right, down, turns)) in enumerate(_PANELS.items()):
            axes = np.array([right, down, np.cross(down, right)], float)
            low, high = np.sort(mesh.bounds @ axes.T, axis=0)
            left, top = origins[name]
            matrix = np.column_stack([axes, (left, top, 0) - low])
            box = (left, top, left + float(high[0] - low[0]), top + float(high[1] - low[1]))
            panels.append(
                Panel(name, matrix, box, turns, np.flatnonzero(painted & (owner == index)))
            )
        sheet_width = length + 2 * flap
        steps = math.ceil((width + 2 * flap) / sheet_width * _ASPECT_STEPS)
        return cls(mesh, tuple(panels), (sheet_width, sheet_width * steps / _ASPECT_STEPS))

    @cached_property
    def uv(self) -> np.ndarray:
        """``(F, 3, 2)`` texture coordinates, zero for faces that are not painted."""
        uv = np.zeros_like(self.mesh.uv)
        for panel in self.panels:
            uv[panel.faces] = panel.project(self.mesh.corners[panel.faces])[..., :2] / self.size
        return uv

    def texture_shape(self, width: int) -> tuple[int, int]:
        """Height and width of a texture with square texels."""
        return round(width * self.size[1] / self.size[0]), width

    def canvas(self, width: int) -> Canvas:
        shape, scale = self.texture_shape(width), width / self.size[0]
        faces, positions = np.full(shape, -1), np.zeros((3, *shape), np.float32)
        for panel in self.panels:
            points = panel.project(self.mesh.vertices) * (scale, scale, 1)
            seen, outward = rasterise_parallel(points, self.mesh.faces[panel.faces], *shape[::-1])
            rows, columns = np.nonzero(seen >= 0)
            faces[rows, columns] = panel.faces[seen[rows, columns]]
            sheet = np.stack(
                [(columns + 0.5) / scale, (rows + 0.5) / scale, outward[rows, columns]]
            )
            positions[:, rows, columns] = panel.matrix[:, :3].T @ (sheet - panel.matrix[:, 3:])
        rows, columns = ndimage.distance_transform_edt(
            faces < 0, return_distances=False, return_indices=True
        )
        nearest = (rows.astype(np.int64) * width + columns).ravel()
        padded = positions.reshape(3, -1).take(nearest, 1).reshape(3, *shape)
        arrays = faces >= 0, nearest, padded, faces.take(nearest).reshape(shape)
        return Canvas(self, *map(torch.from_numpy, arrays))

    def describe(self) -> dict[str, object]:
        """The sheet and the panels in use, in millimetres from the sheet's top left."""
        return {
            "sheet_mm": [round(side * 1000) for side in self.size],
            "panels": {
                panel.name: {
                    "origin_mm": [round(side * 1000) for side in panel.box[:2]],
                    "size_mm": [round((panel.box[i + 2] - panel.box[i]) * 1000) for i in (0, 1)],
                }
                for panel in self.panels
                if len(panel.faces)
            },
        }
