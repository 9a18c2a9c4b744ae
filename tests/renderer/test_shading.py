import numpy as np
import pytest
import torch
import torch.nn.functional as F
from kornia.color import linear_rgb_to_rgb, rgb_to_linear_rgb
from torch.autograd import gradcheck

from camolab.errors import InputError
from camolab.renderer import Camera, Mipmap, capture
from camolab.renderer.colour import to_linear, to_srgb
from tests.helpers import even_light, look


def flat(*colour):
    return torch.tensor(colour)[:, None, None].repeat(1, 8, 8)


def noise(*shape, dtype=torch.float32):
    return torch.rand(shape, generator=torch.Generator().manual_seed(0), dtype=dtype)


@pytest.mark.parametrize(
    ("ours", "reference"), [(to_linear, rgb_to_linear_rgb), (to_srgb, linear_rgb_to_rgb)]
)
def test_the_srgb_curve_matches_kornia_in_value_and_gradient(ours, reference):
    values = (noise(3, 20, 20, dtype=torch.float64) ** 4).requires_grad_()
    assert torch.allclose(ours(values), reference(values), atol=1e-6)
    gradients = [torch.autograd.grad(f(values).sum(), values)[0] for f in (ours, reference)]
    assert torch.allclose(*gradients, atol=1e-6)


def test_shading_passes_gradcheck(sedan):
    view = look(sedan, size=16, light=even_light(sun=0.3, sky=0.5)).to(torch.float64)
    texture = (0.2 + 0.6 * noise(3, 10, 16, dtype=torch.float64)).requires_grad_()
    assert torch.autograd.grad(view.shade(texture).sum(), texture)[0].count_nonzero() > 50
    assert gradcheck(view.shade, texture)


def test_far_stripes_average_in_linear_light_and_do_not_shimmer(sedan):
    stripes = (torch.arange(512) // 2 % 2).float().expand(3, 320, 512)
    grey = to_srgb(flat(0.5, 0.5, 0.5))
    for distance in (20, 20.3):
        view = look(sedan, yaw=90, pitch=0, distance=distance)
        assert (view.shade(stripes) - view.shade(grey)).abs().mean() < 1e-3
        assert (view.shade(stripes) - view.shade(grey)).abs().max() < 0.12


def test_a_near_view_keeps_the_detail_of_a_supersampled_one(sedan):
    texture = F.interpolate(noise(1, 3, 20, 32), scale_factor=16)[0]
    small, large = (to_linear(look(sedan, size=size).shade(texture)) for size in (128, 512))
    on_car = look(sedan, size=128).mask == 1
    assert (small - F.avg_pool2d(large, 4))[:, on_car].abs().mean() < 0.025


@pytest.mark.parametrize("shape", [(1, 1), (5, 3), (37, 101)])
def test_every_mip_level_of_an_odd_texture_keeps_a_flat_colour(shape):
    mipmap = Mipmap.from_texture(torch.ones(3, *shape))
    assert torch.allclose(
        mipmap.sample(noise(2, 500), noise(2, 500) ** 8), torch.ones(3, 500), atol=1e-4
    )


def test_paint_changes_the_body_and_nothing_else(sedan):
    view = look(sedan)
    red, blue = view.shade(flat(1.0, 0, 0)), view.shade(flat(0, 0, 1.0))
    changed = (red != blue).any(0)
    assert not changed[view.mask == 0].any()
    assert 0.5 < changed[view.mask > 0].float().mean() < 0.95
    assert red[0][changed].mean() > 0.5 > red[2][changed].mean()


def test_the_box_is_the_silhouettes(sedan):
    view = look(sedan)
    rows, columns = view.mask.nonzero().T
    assert view.box.tolist() == [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]


def test_the_ground_shadow_falls_away_from_the_sun(sedan):
    light = even_light(sun=1.0, direction=(0, 0.7071, 0.7071), sky=0.2)
    image = look(sedan, yaw=0, pitch=90, distance=10, size=200, light=light).shade()[0]
    sunward, shaded = image[100, 100 + 24], image[100, 100 - 24]
    assert sunward == pytest.approx(128 / 255, abs=0.02) and shaded < 0.6 * sunward
    assert image[2, 2] == 128 / 255


def test_black_paint_shows_the_suns_highlight(sedan):
    image = look(sedan, pitch=90, light=even_light(sun=1.0, sky=0.0), backdrop=0).shade(
        flat(0.0, 0, 0)
    )
    assert image.max() > 0.9


def test_a_vehicle_out_of_frame_is_refused(sedan):
    camera = Camera.orbit(distance=5, pitch=0, yaw=0, target=(0, 50, 0), width=32)
    with pytest.raises(InputError, match="out of frame"):
        capture(sedan, camera, even_light(), np.zeros((32, 32, 3), np.uint8))


def test_devices_agree(sedan, device):
    camera, texture = Camera.orbit(distance=7, pitch=20, yaw=30, width=64), noise(3, 40, 64)
    scene = even_light(sun=0.5, sky=0.5), np.full((64, 64, 3), 99, np.uint8)
    there = capture(sedan, camera, *scene, device=device).shade(texture.to(device))
    assert torch.allclose(there.cpu(), capture(sedan, camera, *scene).shade(texture), atol=5e-3)
