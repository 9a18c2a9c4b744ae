"""MeshAdv (Xiao et al., CVPR 2019): small changes to a mesh's texture, or to its shape."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor, nn

from camolab.attacks.method import Method, Task
from camolab.attacks.pixels import PixelMethod, render_roughness, unlikelihood
from camolab.attacks.step import Step
from camolab.errors import InputError
from camolab.renderer.baking import own_paint
from camolab.victims import Sighting

_PANEL_GAP = 0.025


class MeshAdv(PixelMethod):
    """Texture mode: L = L_adv + λ·TV² of the render, from the vehicle's own paint."""

    name = "meshadv"

    @dataclass(frozen=True, kw_only=True)
    class Options(Method.Options):
        learning_rate: float = 0.05
        smoothness: float = 2e-3
        target: str = ""

    def __init__(self, task: Task, options: Options, random: np.random.Generator) -> None:
        super().__init__(task, options, random)
        self.pixels = nn.Parameter(own_paint(task.views.vehicle, self.canvas))

    def loss(self, step: Step, texture: Tensor, frames: Tensor) -> Tensor:
        attack = _adversarial_loss(step.sightings(frames), self.options.target)
        return attack + self.options.smoothness * render_roughness(frames, step)


class MeshAdvShape(Method):
    """Shape mode: L = L_adv + λ·Σ ‖Δv_i - Δv_q‖² over neighbours. The paint stays as it is.

    The paintable area's vertices move. Vertices that a file splits are one vertex here, so the
    surface cannot tear between them.
    """

    name = "meshadv-shape"

    @dataclass(frozen=True, kw_only=True)
    class Options(Method.Options):
        learning_rate: float = 0.008
        smoothness: float = 0.1
        limit: float = 0.1
        target: str = ""

    def __init__(self, task: Task, options: Options, random: np.random.Generator) -> None:
        super().__init__(task, options, random)
        vehicle = task.views.vehicle
        faces = vehicle.mesh.faces
        if not options.limit:
            raise InputError(
                "--option limit is 0; give the farthest that a vertex may move, in metres."
            )
        self.offsets = nn.Parameter(torch.zeros(len(vehicle.mesh.vertices), 3))
        movable = np.isin(np.arange(len(self.offsets)), faces[vehicle.painted])
        self.movable: Tensor = nn.Buffer(torch.from_numpy(movable)[:, None], persistent=False)
        edges = mesh_edges(faces, _close_pairs(vehicle.mesh.vertices))
        self.edges: Tensor = nn.Buffer(edges, persistent=False)
        self.paint: Tensor = nn.Buffer(own_paint(vehicle, self.canvas), persistent=False)

    def texture(self) -> Tensor:
        return self.paint

    def final_texture(self) -> Tensor:
        return own_paint(self.task.views.vehicle, self.canvas.layout.canvas(1024))

    def displacement(self) -> Tensor:
        return self.offsets * self.movable

    def loss(self, step: Step, texture: Tensor, frames: Tensor) -> Tensor:
        attack = _adversarial_loss(step.sightings(frames), self.options.target)
        return attack + self.options.smoothness * roughness(self.displacement(), self.edges)

    def project(self, progress: float) -> None:
        self.offsets.renorm_(2, 0, self.options.limit)


def _close_pairs(vertices: np.ndarray) -> np.ndarray:
    """Panels that only meet, as a door meets a wing, share no edge but should move together."""
    distances, nearest = KDTree(vertices).query(vertices, 8, distance_upper_bound=_PANEL_GAP)
    rows, columns = np.nonzero((distances > 0) & np.isfinite(distances))
    return np.stack([rows, nearest[rows, columns]], 1)


def mesh_edges(faces: np.ndarray, *more: np.ndarray) -> Tensor:
    """``(2, E)``: each edge of the faces once, with any more ``(N, 2)`` pairs."""
    pairs = np.sort(np.vstack([faces[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2), *more]), axis=1)
    return torch.from_numpy(np.unique(pairs, axis=0).T.copy())


def roughness(displacement: Tensor, edges: Tensor) -> Tensor:
    """Of the displacement, not the surface; each edge counts from both of its ends."""
    ends = [displacement.index_select(0, end) for end in edges]
    return 2 * (ends[0] - ends[1]).square().sum()


def _adversarial_loss(sightings: list[Sighting], target: str) -> Tensor:
    losses = [
        seen.cross_entropy(target)[seen.best] if target else unlikelihood(seen.vehicle[seen.best])
        for seen in sightings
    ]
    return torch.stack(losses).mean()
