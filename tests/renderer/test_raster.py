import numpy as np
import pytest

from camolab.renderer import Camera
from camolab.renderer.raster import NEAR, rasterise, visible_faces
from tests.helpers import quad

# Five metres in front of the origin, looking along -x: the world's +y is to the right.
FRONT = Camera.orbit(distance=5, pitch=0, yaw=0, fov=90, width=80, height=40)


def coverage(mesh, camera, samples=2):
    fragments = rasterise(mesh.vertices, mesh.faces, camera, samples=samples)
    flat = np.bincount(fragments.pixels, fragments.coverage, camera.width * camera.height)
    return flat.reshape(camera.height, camera.width)


def test_an_off_centre_rectangle_lands_on_its_pixels_in_a_wide_image():
    # The focal length is 40 px, so a metre is 8 px.
    expected = np.zeros((40, 80))
    expected[4:16, 48:64] = 1
    mesh = quad([(0, 1, 0.5), (0, 3, 0.5), (0, 3, 2), (0, 1, 2)])
    assert np.array_equal(coverage(mesh, FRONT), expected)


def test_an_edge_through_a_pixel_covers_its_share():
    mesh = quad([(0, 0, 0), (0, 1 + 1 / 16, 0), (0, 1 + 1 / 16, 1), (0, 0, 1)])
    assert coverage(mesh, FRONT)[15, 47:50].tolist() == [1, 0.5, 0]


@pytest.mark.parametrize(("yaw", "nose_is_left"), [(90, True), (270, False)])
def test_yaw_90_shows_the_left_side(yaw, nose_is_left):
    camera = Camera.orbit(distance=5, pitch=30, yaw=yaw, width=100)
    assert (camera.project(np.array([[2.0, 0, 0]]))[0, 0] < 50) == nose_is_left
    assert np.linalg.det(camera.rotation) == pytest.approx(1)


def test_interpolated_points_project_back_to_their_pixel_centres():
    mesh = quad([(3, -1, -1), (-20, 6, -1), (-20, 6, 3), (3, -1, 1)])
    fragments = rasterise(mesh.vertices, mesh.faces, FRONT, samples=1)
    corners = mesh.corners[fragments.faces]
    centres = np.stack([fragments.pixels % 80, fragments.pixels // 80], 1) + 0.5
    points = np.einsum("nc,ncd->nd", fragments.barycentric, corners)
    assert np.allclose(FRONT.project(points), centres, atol=1e-3)
    for axis, step in enumerate(np.eye(2)):
        nudged = points + 0.01 * np.einsum("nc,ncd->nd", fragments.slopes[axis], corners)
        assert np.allclose((FRONT.project(nudged) - FRONT.project(points)) * 100, step, atol=0.01)


def test_a_floor_that_passes_behind_the_camera_fills_exactly_the_lower_half():
    floor = quad([(1e3, -1e3, -1), (1e3, 1e3, -1), (-1e3, 1e3, -1), (-1e3, -1e3, -1)])
    covered = coverage(floor, FRONT)
    assert (covered[:20] == 0).all() and (covered[20:] == 1).all()


def test_the_near_plane_cuts_a_triangle():
    height = NEAR / 4  # This floor meets the near plane 10 px below the horizon.
    floor = quad([(9, -9, -height), (9, 9, -height), (-9, 9, -height), (-9, -9, -height)])
    assert np.flatnonzero(coverage(floor, FRONT)[:, 40]).tolist() == list(range(20, 30))


@pytest.mark.parametrize("seed", range(5))
def test_random_triangles_agree_with_ray_casting(seed):
    random = np.random.default_rng(seed)
    vertices, faces = random.uniform(-4, 4, (60, 3)), np.arange(60).reshape(20, 3)
    camera = Camera.orbit(distance=3, pitch=20, yaw=72 * seed, width=40, height=30)
    rays = camera.rays().reshape(3, -1).T.astype(float)
    depths = np.full((21, len(rays)), np.inf)
    depths[0] = 1e9
    for face, (a, b, c) in enumerate(vertices[faces], 1):
        system = np.stack(np.broadcast_arrays(b - a, c - a, -rays), 2)
        u, v, reach = np.linalg.solve(system, camera.position - a).T
        hit = (u >= 0) & (v >= 0) & (u + v <= 1) & (reach * (rays @ camera.rotation[2]) >= NEAR)
        depths[face, hit] = reach[hit]
    seen = visible_faces(vertices, faces, camera, samples=1)
    assert np.array_equal(seen.ravel(), depths.argmin(0) - 1)
