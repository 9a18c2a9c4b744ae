"""A vehicle's surface as tables, and its values at fragments."""

import copy
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from camolab.images import to_tensor
from camolab.renderer.mesh import Mesh
from camolab.renderer.mipmap import Mipmap

_GLASS_TINT = 0.12


@dataclass(frozen=True, eq=False)
class SurfacePoints:
    """The surface at N fragments. Vectors and colours are ``(3, N)``, scalars ``(N,)``.

    Attributes:
        normals, face_normals: smooth and flat, on the same side, not of unit length.
        colour: linear reflectance on the vehicle as loaded.
        painted: 1 on the paintable area, else 0.
        paint_uv, paint_footprint: ``(2, N)`` arguments of :meth:`Mipmap.sample`.
    """

    positions: Tensor
    normals: Tensor
    face_normals: Tensor
    colour: Tensor
    openness: Tensor
    gloss: Tensor
    painted: Tensor
    paint_uv: Tensor
    paint_footprint: Tensor


class Surface:
    """Per-corner attributes, packed so that one pass interpolates them all."""

    def __init__(
        self,
        mesh: Mesh,
        painted: np.ndarray,
        paint_uv: np.ndarray,
        openness: np.ndarray,
    ) -> None:
        looks = np.array(
            [
                [*np.multiply(m.colour, _GLASS_TINT if m.glass else 1), m.gloss]
                for m in mesh.materials
            ],
            np.float32,
        )[mesh.material_ids]
        side = np.where((mesh.area_vectors * mesh.normals.sum(1)).sum(1) < 0, -1, 1)[:, None]
        per_face = np.column_stack(
            [mesh.area_vectors * side, np.where(painted, 1, looks[:, 3]), painted]
        ).astype(np.float32)
        columns = [
            mesh.corners,
            mesh.normals,
            mesh.tints * looks[:, None, :3],
            openness[..., None],
            np.repeat(per_face[:, None], 3, axis=1),
        ]
        self._corners = torch.from_numpy(np.concatenate(columns, 2)).flatten(0, 1)
        self._paint_uv, self._own_uv, self._material_ids = map(
            torch.from_numpy, (paint_uv, mesh.uv, mesh.material_ids)
        )
        self._textures = {
            index: Mipmap.from_texture(to_tensor(material.texture).contiguous())
            for index, material in enumerate(mesh.materials)
            if material.texture is not None
        }

    def shifted(self, offsets: Tensor, normals: Tensor, face_normals: Tensor) -> "Surface":
        """A copy with ``(F, 3, 3)`` changes added to its corners, differentiable in them."""
        change = torch.cat(
            [offsets, normals, offsets.new_zeros(len(offsets), 3, 4), face_normals], 2
        )
        shifted = copy.copy(self)
        shifted._corners = self._corners + F.pad(change.flatten(0, 1), (0, 2))
        return shifted

    def interpolate(self, faces: Tensor, weights: Tensor, slopes: Tensor) -> SurfacePoints:
        """Arguments are the fields of :class:`~camolab.renderer.raster.Fragments`."""
        corners = faces[:, None] * 3 + torch.arange(3)
        values = F.embedding_bag(corners, self._corners, per_sample_weights=weights, mode="sum")
        positions, normals, colour, openness, flat, gloss, painted = values.T.contiguous().split(
            [3, 3, 3, 1, 3, 1, 1]
        )
        stencils = torch.cat([weights[None], slopes])
        for index, texture in self._textures.items():
            chosen = (self._material_ids[faces] == index).nonzero()[:, 0]
            uv, footprint = _look_up_points(self._own_uv, corners[chosen], stencils[:, chosen])
            uv = torch.where((uv < -1e-4) | (uv > 1 + 1e-4), uv % 1, uv)
            colour = colour.index_copy(1, chosen, colour[:, chosen] * texture.sample(uv, footprint))
        return SurfacePoints(
            positions,
            normals,
            flat,
            colour,
            openness[0],
            gloss[0],
            painted[0].round(),
            *_look_up_points(self._paint_uv, corners, stencils),
        )


def _look_up_points(uv: Tensor, corners: Tensor, stencils: Tensor) -> tuple[Tensor, Tensor]:
    """Texture coordinates and footprints, from ``(3, N, 3)`` weights and their two slopes."""
    table = uv.flatten(0, 1)
    centre, across, down = (
        F.embedding_bag(corners, table, per_sample_weights=stencil, mode="sum")
        for stencil in stencils
    )
    return centre.T, ((across.square() + down.square()) / 2).T
