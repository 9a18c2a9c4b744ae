"""Views of a vehicle whose vertices have moved, differentiable in the movement.

A vertex changes a picture in two ways. It turns normals, which autograd follows through the
lighting. And it carries what is drawn there across the image, silhouettes included: to first
order a pixel changes by minus the image's slope times that flow. Shadows get no gradient.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from kornia.filters import spatial_gradient
from torch import Tensor

from camolab.renderer.camera import Camera
from camolab.renderer.lighting import Light
from camolab.renderer.mesh import unit
from camolab.renderer.mipmap import Mipmap
from camolab.renderer.vehicle import Vehicle
from camolab.renderer.view import View, capture_with_points


@dataclass(frozen=True, eq=False)
class _FlowingView(View):
    """``flow`` is ``(2, H, W)`` in pixels: zero in value, but a function of the vertices."""

    flow: Tensor

    def shade(self, paint: Tensor | Mipmap | None = None) -> Tensor:
        image, backdrop, mask = super().shade(paint), self.backdrop / 255, self.mask[None]
        # The vehicle's own layer moves; the backdrop that it uncovers stays where it is.
        layers = torch.cat([image.detach() - (1 - mask) * backdrop, mask])
        slopes = spatial_gradient(layers[None], mode="diff")[0]
        return image - ((slopes[:3] - backdrop[:, None] * slopes[3]) * self.flow).sum(1)


def deform(vehicle: Vehicle, displacement: Tensor) -> Vehicle:
    """The vehicle with its vertices moved by ``(V, 3)`` metres, and its normals turned to match."""
    mesh, displacement = vehicle.mesh, displacement.cpu()
    faces = torch.from_numpy(mesh.faces)
    corners, rest = (
        displacement.new_tensor(mesh.corners),
        displacement.new_tensor(mesh.area_vectors),
    )

    def at_corners(values: Tensor) -> Tensor:
        # Plain indexing would sum its gradient in a different order each time.
        return values.index_select(0, faces.flatten()).view(-1, 3, 3)

    offsets = at_corners(displacement)
    side = (rest * displacement.new_tensor(mesh.normals).sum(1)).sum(1, keepdim=True).sign()
    a, b, c = (corners + offsets).unbind(1)
    tilt = (torch.linalg.cross(b - a, c - a) / 2 - rest) * side
    shares = torch.cat([tilt, rest.norm(dim=1, keepdim=True)], 1).repeat_interleave(3, 0)
    sums = displacement.new_zeros(len(displacement), 4).index_add(0, faces.flatten(), shares)
    turn = at_corners(sums[:, :3] / (sums[:, 3:] + 1e-12))
    moved = replace(
        mesh,
        vertices=mesh.vertices + displacement.detach().numpy(),
        normals=unit(mesh.normals + turn.detach().numpy()),
    )
    surface = vehicle.surface.shifted(offsets, turn, tilt[:, None].expand(-1, 3, -1))
    return vehicle.reshaped(moved, surface)


def capture_deformed(
    vehicle: Vehicle,
    displacement: Tensor,
    camera: Camera,
    light: Light,
    backdrop: np.ndarray,
    *,
    ground_shadow: bool = True,
) -> View:
    view, fragments, positions = capture_with_points(
        deform(vehicle, displacement), camera, light, backdrop, ground_shadow=ground_shadow
    )
    if not positions.requires_grad:
        return view
    pixels = torch.from_numpy(fragments.pixels)
    matrix = positions.new_tensor(camera.matrix)
    projected = matrix[:, :3] @ positions + matrix[:, 3:]
    places = projected[:2] / projected[2]
    samples = F.pad(places - places.detach(), (0, 0, 0, 1), value=1)
    sums = samples.new_zeros(3, camera.height * camera.width).scatter_add(
        1, pixels.expand(3, -1), samples
    )
    # Averaging over neighbours carries the flow one pixel past the silhouette, as the slope goes.
    spread = F.avg_pool2d(sums.view(3, camera.height, camera.width), 3, 1, 1)
    return _FlowingView(**vars(view), flow=spread[:2] / (spread[2].detach() + 1e-9))
