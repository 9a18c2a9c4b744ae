from dataclasses import fields

import cv2
import numpy as np
import pytest
import torch
from kornia.filters import gaussian_blur2d

from camolab.errors import InputError
from camolab.images import save_image
from camolab.renderer import Camera
from camolab.renderer.camera import direction
from camolab.renderer.lighting import panorama_directions
from camolab.scenarios import CameraJitter, Split, Street, Viewpoints, ViewSet, load_scene
from camolab.scenarios.optics import blur, reused_grain


def views(vehicle, scene=None, **options):
    return ViewSet(vehicle, scene or Street(), **{"count": 8, "size": 48} | options)


def test_a_view_depends_on_its_seed_and_index_alone(sedan):
    first = views(sedan)[3].view.shade()
    assert torch.equal(first, views(sedan, count=50)[3].view.shade())
    assert not torch.equal(first, views(sedan, seed=1)[3].view.shade())


def test_the_splits_share_no_yaw_whatever_the_seed(sedan):
    for seed in range(2):
        for split in Split:
            assert {int(shot.yaw * 2) % 2 for shot in views(sedan, split=split, seed=seed)} == {
                split
            }


def test_views_spread_over_the_ranges(sedan):
    shots = list(views(sedan, count=16, viewpoints=Viewpoints(distance=(6, 10), pitch=(20, 40))))
    assert {int(shot.yaw // 45) for shot in shots} == set(range(8))
    assert {int(shot.distance) for shot in shots} == {6, 7, 8, 9}
    assert {int(shot.pitch // 10) for shot in shots} == {2, 3}
    assert len({shot.scene for shot in shots}) >= 3


def test_the_cache_keeps_to_its_budget(sedan):
    budget = sum(shot.view.nbytes for shot in views(sedan, count=3))
    cached = views(sedan, cache_bytes=budget)
    assert [shot is cached[i] for i, shot in enumerate(list(cached))] == [True] * 3 + [False] * 5


def test_a_camera_inside_the_vehicle_is_refused(sedan):
    with pytest.raises(InputError, match="--distance"):
        views(sedan, viewpoints=Viewpoints(distance=(1, 5)))


def test_a_panoramas_sun_lights_the_car_from_where_it_shows(tmp_path):
    directions, _ = panorama_directions(128, 256)
    radiance = np.full((128, 256, 3), 0.2, np.float32)
    radiance[directions @ direction(azimuth=70, elevation=30) > 0.998] = 100, 300, 900  # BGR
    cv2.imwrite(str(tmp_path / "sky.hdr"), radiance)
    scene = load_scene(tmp_path / "sky.hdr")
    for seed in range(3):
        camera = Camera.orbit(distance=1, pitch=0, yaw=0, target=(0, 0, 3), width=65)
        light = scene.stage(camera, np.random.default_rng(seed), Split.TEST).light
        x, y, z = light.sun_direction
        at_sun = Camera.orbit(
            distance=0.01,
            pitch=-30,
            yaw=np.degrees(np.arctan2(y, x)) + 180,
            target=(0, 0, 3),
            width=65,
        )
        backdrop = scene.stage(at_sun, np.random.default_rng(seed), Split.TEST).backdrop
        assert z == pytest.approx(0.5, abs=0.02) and light.sun_colour[0] > 2 * light.sun_colour[2]
        assert backdrop[32, 32].min() == 255 and backdrop[32, 2].max() < 200


def test_some_photographs_are_kept_for_testing(sedan, tmp_path):
    ramp = np.linspace(0, 255, 80).astype(np.uint8)[None, :, None].repeat(40, 0).repeat(3, 2)
    for index in range(4):
        save_image(tmp_path / f"{index}.jpg", ramp)
    scene = load_scene(tmp_path)
    train, test = ({shot.scene for shot in views(sedan, scene, split=split)} for split in Split)
    assert test == {"3.jpg"} and "3.jpg" not in train
    assert type(scene.test[0]).__name__ == "Photograph"  # 2:1, but its edges do not meet.


def test_real_panoramas_are_well_exposed(audi, data):
    for shot in views(audi, load_scene(data / "hdri")):
        assert 0.15 < shot.view.shade().mean() < 0.7


@pytest.mark.parametrize("source", ["street:midnight", "no/such/folder"])
def test_unknown_scenes_are_named(source):
    with pytest.raises(InputError, match=source.removeprefix("street:")):
        load_scene(source)


@pytest.mark.parametrize("name", ["exposure", "colour", "blur", "noise"])
def test_each_camera_transform_acts_and_passes_gradients(name):
    images = torch.rand(2, 3, 16, 16, generator=torch.Generator().manual_seed(0)).requires_grad_()
    off = {field.name: 0 for field in fields(CameraJitter)}
    assert torch.equal(CameraJitter(**off).develop(images, np.random.default_rng(0)), images)
    changed = CameraJitter(**off | {name: 0.8}).develop(images, np.random.default_rng(0))
    assert (changed - images).abs().max() > 0.01
    assert torch.autograd.grad(changed.sum(), images)[0].any()


@pytest.mark.parametrize(("deviation", "width"), [(0.3, 3), (1.2, 9), (5.0, 31)])
def test_blur_matches_kornia_in_value_and_gradient(deviation, width):
    images, weights = torch.rand(2, 2, 3, 9, 14, generator=torch.Generator().manual_seed(0))
    images.requires_grad_()
    both = blur(images, deviation), gaussian_blur2d(images, width, (deviation,) * 2, "replicate")
    torch.testing.assert_close(*both)
    torch.testing.assert_close(*(torch.autograd.grad(one, images, weights) for one in both))


@pytest.mark.parametrize("side", [64, 700])
def test_reused_grain_is_normal_seeded_and_varied(side):
    like = torch.empty(3, side, side)
    first, again, other = (reused_grain(like, np.random.default_rng(seed)) for seed in (0, 0, 1))
    assert torch.equal(first, again) and abs((first * other).mean()) < 0.04
    assert abs(first.mean()) < 0.04 and first.std() == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("box", [(10, 20, 110, 70), (5, 100, 470, 300), (400, 440, 480, 480)])
def test_a_crop_holds_the_vehicle_where_its_box_says(box):
    image = torch.zeros(1, 3, 480, 480)
    image[..., box[1] : box[3], box[0] : box[2]] = 1
    crop, moved = CameraJitter().crop(
        image, torch.tensor([box]).float(), np.random.default_rng(0), limit=320
    )
    rows, columns = (crop[0, 0] > 0.5).nonzero().T
    found = np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
    assert max(crop.shape[2:]) <= 320 and moved[0].tolist() == pytest.approx(found, abs=1)
