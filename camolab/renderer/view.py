"""Rendering in two stages: ``capture`` does all that paint cannot change, ``shade`` the rest."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from camolab.devices import send
from camolab.errors import InputError
from camolab.renderer.camera import Camera
from camolab.renderer.colour import to_linear, to_srgb
from camolab.renderer.lighting import Light
from camolab.renderer.mipmap import Mipmap, Taps
from camolab.renderer.raster import Fragments, rasterise
from camolab.renderer.shadow import Shadow
from camolab.renderer.vehicle import Vehicle


@dataclass(frozen=True, eq=False)
class View:
    """One picture of a vehicle, finished but for its paint.

    The vehicle covers C pixels, and P of its fragments are paintable.

    Attributes:
        backdrop: ``(3, H, W)`` uint8, with the ground shadow.
        box: ``(4,)`` left, top, right and bottom of the vehicle, in pixels. It is always on
            the CPU, where crops are worked out.
        pixels: ``(C,)`` flat indices of the covered pixels.
        coverage: ``(C,)`` share of each that the vehicle covers.
        offset: ``(3, C)`` linear light from everything but the paint.
        slots: ``(P,)`` each paintable fragment's index into ``pixels``.
        gain: ``(3, P)`` linear light that it adds for each unit of reflectance.
        own_colour: ``(3, P)`` its reflectance on the vehicle as loaded.
        uv, footprint: ``(2, P)`` arguments of :meth:`Mipmap.sample`.
    """

    backdrop: Tensor
    box: Tensor
    pixels: Tensor
    coverage: Tensor
    offset: Tensor
    slots: Tensor
    gain: Tensor
    own_colour: Tensor
    uv: Tensor
    footprint: Tensor

    def shade(self, paint: Tensor | Mipmap | None = None) -> Tensor:
        """The ``(3, H, W)`` sRGB picture in [0, 1], differentiable in the paint.

        Args:
            paint: a ``(3, h, w)`` sRGB texture in the vehicle's layout, at any resolution; its
                mipmap, when several views share it; or None for the vehicle's own look.
        """
        if isinstance(paint, Tensor):
            paint = Mipmap.from_texture(paint)
        colour = self.own_colour if paint is None else paint.read(self._taps(paint))
        light = self.offset.scatter_add(1, self.slots.expand(3, -1), self.gain * colour)
        image = self.backdrop.flatten(1).to(light.dtype).div_(255)
        return image.scatter_(1, self.pixels.expand(3, -1), to_srgb(light)).view(
            self.backdrop.shape
        )

    @property
    def mask(self) -> Tensor:
        """``(H, W)`` antialiased silhouette in [0, 1]."""
        return self._spread(self.coverage)

    @property
    def paint_mask(self) -> Tensor:
        """``(H, W)`` 1 where the vehicle fills a pixel and some of that is paint, else 0."""
        painted = torch.zeros_like(self.coverage).index_fill_(0, self.slots, 1)
        return self._spread(painted * (self.coverage == 1))

    def _spread(self, values: Tensor) -> Tensor:
        empty = values.new_zeros(self.backdrop[0].numel())
        return empty.scatter_(0, self.pixels, values).view(self.backdrop.shape[1:])

    @property
    def nbytes(self) -> int:
        taps = 3 * self.uv.nbytes
        return taps + sum(getattr(self, field.name).nbytes for field in fields(self))

    def to(self, target: torch.dtype | torch.device | str) -> "View":
        """The same view on another device, or in another floating-point precision."""
        tensors = {field.name: getattr(self, field.name) for field in fields(self)}
        if isinstance(target, torch.dtype):
            changed = {k: v.to(target) for k, v in tensors.items() if v.is_floating_point()}
        else:
            changed = {k: send(v, target) for k, v in tensors.items() if k != "box"}
        return replace(self, **changed)

    @cached_property
    def _last_taps(self) -> dict[tuple[int, ...], Taps]:
        return {}

    def _taps(self, paint: Mipmap) -> Taps:
        size = paint.places[0]
        if size not in self._last_taps:
            self._last_taps.clear()
            self._last_taps[size] = paint.locate(self.uv, self.footprint)
        return self._last_taps[size]


def capture(
    vehicle: Vehicle,
    camera: Camera,
    light: Light,
    backdrop: np.ndarray,
    *,
    device: torch.device | str = "cpu",
) -> View:
    """Work out visibility, lighting and shadows for one view on the CPU, and send it to a device.

    Args:
        backdrop: ``(H, W, 3)`` uint8 sRGB picture of the scene without the vehicle.
    """
    return capture_with_points(vehicle, camera, light, backdrop)[0].to(device)


def capture_with_points(
    vehicle: Vehicle,
    camera: Camera,
    light: Light,
    backdrop: np.ndarray,
    *,
    ground_shadow: bool = True,
) -> tuple[View, Fragments, Tensor]:
    """A view, with its fragments and their ``(3, N)`` positions.

    Args:
        ground_shadow: False for a backdrop that already shows the vehicle's shadow.
    """
    fragments = rasterise(vehicle.mesh.vertices, vehicle.mesh.faces, camera)
    if not len(fragments.pixels):
        raise InputError("The vehicle is out of frame; check --distance and --units.")
    shadow = Shadow.cast(vehicle.mesh, light)
    faces, coverage, fragment_pixels, weights, slopes = (
        torch.from_numpy(array)
        for array in (
            fragments.faces,
            fragments.coverage,
            fragments.pixels,
            fragments.barycentric,
            fragments.slopes,
        )
    )
    points = vehicle.surface.interpolate(faces, weights, slopes)

    to_eye = _unit(points.positions.new_tensor(camera.position)[:, None] - points.positions)
    normals = _unit(points.normals) * (points.face_normals * to_eye).sum(0).sign()
    sunlit = shadow.sunlit(points.positions, normals)
    gain, offset = light.reflect(normals, to_eye, sunlit, points.openness, points.gloss)
    gain = gain * coverage
    offset = offset * coverage + gain * points.colour * (1 - points.painted)

    picture = torch.from_numpy(
        shadow.darken(backdrop, camera, light) if ground_shadow else backdrop
    )
    picture = picture.permute(2, 0, 1).contiguous()
    pixels, slots = fragment_pixels.unique_consecutive(return_inverse=True)
    covered = coverage.new_zeros(len(pixels)).scatter_add_(0, slots, coverage)
    behind = to_linear(picture.flatten(1).gather(1, pixels.expand(3, -1)) / 255) * (1 - covered)
    chosen = points.painted.nonzero()[:, 0]
    view = View(
        picture,
        torch.tensor(_box(fragments, camera), dtype=torch.float32),
        pixels,
        covered,
        behind.scatter_add_(1, slots.expand(3, -1), offset),
        slots[chosen],
        *(
            rows.gather(1, chosen.expand(len(rows), -1))
            for rows in (gain, points.colour, points.paint_uv, points.paint_footprint)
        ),
    )
    return view, fragments, points.positions


def _unit(vectors: Tensor) -> Tensor:
    return vectors * (vectors.square().sum(0) + 1e-20).rsqrt()


def _box(fragments: Fragments, camera: Camera) -> list[int]:
    columns = fragments.pixels % camera.width
    top, bottom = fragments.pixels[[0, -1]] // camera.width
    return [columns.min(), top, columns.max() + 1, bottom + 1]
