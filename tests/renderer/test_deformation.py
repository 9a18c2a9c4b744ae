import numpy as np
import pytest
import torch
import trimesh

from camolab.errors import InputError
from camolab.renderer import Camera, Mesh, Vehicle, capture
from camolab.renderer.baking import own_paint, read_face_cubes, to_face_cubes
from camolab.renderer.deformation import capture_deformed, deform
from tests.helpers import even_light, look

CAMERA = Camera.orbit(distance=4, pitch=20, yaw=0, target=(0, 0, 1), width=192)
BACKDROP = np.zeros((192, 192, 3), np.uint8)


@pytest.fixture(scope="module")
def ball():
    """A sphere whose file repeats every vertex for each face."""
    corners = trimesh.creation.icosphere(3).triangles.reshape(-1, 3) + np.array([0, 0, 1])
    return Vehicle.from_mesh(Mesh.build(corners, np.arange(len(corners)).reshape(-1, 3)))


def slopes(ball, field, light, step):
    """Of a weighted sum of the picture along a movement: by autograd, and by finite differences."""
    weights = torch.linspace(0.2, 1, 192)

    def value(amount):
        return (
            capture_deformed(ball, amount * field, CAMERA, light, BACKDROP).shade() * weights
        ).sum()

    amount = torch.zeros((), requires_grad=True)
    difference = (value(torch.tensor(step)) - value(torch.tensor(-step))) / (2 * step)
    return torch.autograd.grad(value(amount), amount)[0].item(), difference.item()


@pytest.mark.parametrize("movement", ["sideways", "swell"])
def test_gradients_cross_the_silhouette(ball, movement):
    outward = torch.from_numpy(ball.mesh.vertices) - torch.tensor([0, 0, 1])
    field = outward if movement == "swell" else torch.tensor([0, 1.0, 0]).expand_as(outward)
    ours, expected = slopes(ball, field, even_light(sky=0.5), 0.05)
    assert expected > 100 and ours == pytest.approx(expected, rel=0.05)


def test_gradients_follow_the_shading(ball):
    x, y, z = torch.from_numpy(ball.mesh.vertices).T
    tilt = (y * (x > 0) * (-(y**2 + (z - 1.2) ** 2) / 0.1).exp())[:, None] * torch.tensor(
        [1.0, 0, 0]
    )
    light = even_light(sun=0.5, direction=(0.6, -0.8, 0), sky=0.1)
    ours, expected = slopes(ball, tilt + tilt.abs(), light, 0.03)
    assert abs(expected) > 10 and ours == pytest.approx(expected, rel=0.15)


def test_no_movement_is_the_plain_view(ball):
    still = torch.zeros(len(ball.mesh.vertices), 3, requires_grad=True)
    moved = capture_deformed(ball, still, CAMERA, even_light(), BACKDROP)
    assert torch.allclose(
        moved.shade(), capture(ball, CAMERA, even_light(), BACKDROP).shade(), atol=1e-4
    )


def test_split_vertices_do_not_tear(ball):
    shake = 0.02 * torch.randn(
        len(ball.mesh.vertices), 3, generator=torch.Generator().manual_seed(0)
    )
    corners = deform(ball, shake).mesh.corners.reshape(-1, 3)
    assert trimesh.Trimesh(corners, np.arange(len(corners)).reshape(-1, 3)).is_watertight


def test_a_baked_paint_looks_like_the_vehicles_own(sedan):
    view = look(sedan)
    assert torch.allclose(
        view.shade(own_paint(sedan, sedan.layout.canvas(128))), view.shade(), atol=1e-3
    )


@pytest.mark.parametrize("before_tanh", [False, True])
def test_face_cubes_round_trip_with_corner_k_on_axis_k(ball, tmp_path, before_tanh):
    texture = ball.layout.canvas(256).positions / 4 + 0.3
    cubes = to_face_cubes(ball, texture)
    tips = np.stack([cubes[:, 5, 0, 0], cubes[:, 0, 5, 0], cubes[:, 0, 0, 5]], 1)
    assert np.median(np.abs(tips - (ball.mesh.corners / 4 + 0.3))) < 0.004
    np.save(tmp_path / "faces.npy", np.arctanh(2 * cubes - 1)[None] if before_tanh else cubes)
    view = look(ball, distance=4)
    assert (
        view.shade(read_face_cubes(tmp_path / "faces.npy", ball)) - view.shade(texture)
    ).abs().mean() < 1e-3


@pytest.mark.parametrize("array", [np.zeros((5, 6, 6, 6, 3)), np.zeros(3), np.array([{}])])
def test_other_arrays_are_refused(ball, tmp_path, array):
    np.save(tmp_path / "faces.npy", array)
    with pytest.raises(InputError, match=r"faces\.npy"):
        read_face_cubes(tmp_path / "faces.npy", ball)
