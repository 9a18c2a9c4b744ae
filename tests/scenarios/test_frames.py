import shutil

import numpy as np
import pytest
import torch

import camolab
from camolab.images import read_image, to_picture
from camolab.renderer import Camera
from camolab.scenarios import Split, load_scene
from camolab.scenarios.carla.coordinates import axes, from_camera, to_camera
from camolab.scenarios.carla.views import FrameViews


def test_carlas_rotation_matrix():
    known = [
        (0.92542, -0.21461, -0.31232),
        (0.33682, 0.84349, 0.41841),
        (0.17365, -0.4924, 0.85287),
    ]
    assert np.allclose(axes(np.array([[0, 0, 0], [10, 20, 30]])), known, atol=1e-5)


def test_cameras_go_to_carla_and_back():
    random = np.random.default_rng(0)
    for pitch in (0, 90, *random.uniform(0, 90, 20)):
        vehicle = random.uniform(-180, 180, (2, 3)) * [[1], [pitch != 90]]
        camera = Camera.orbit(distance=7, pitch=pitch, yaw=random.uniform(0, 360))
        again = to_camera(from_camera(camera, vehicle), vehicle, 60, 480, 480)
        assert np.allclose(again.matrix, camera.matrix, atol=1e-4)
    left_of_it = from_camera(Camera.orbit(distance=7, pitch=0, yaw=90), np.zeros((2, 3)))
    assert np.allclose(left_of_it, [[0, -7, 0], [0, 90, 0]])


def test_real_frames_line_up_and_keep_their_colours(data, tmp_path):
    options = {"vehicle": data / "meshes/audi_etron", "scene": data / "carla", "size": 608}
    result = camolab.render(out=tmp_path, **options)
    assert (
        len(result.metrics["alignment"]) == 6 and min(result.metrics["alignment"].values()) > 0.98
    )
    for path in (data / "carla/masks").iterdir():
        ours, theirs = (read_image(p)[..., 0] > 127 for p in (tmp_path / "masks" / path.name, path))
        assert (ours & theirs).sum() / (ours | theirs).sum() > 0.98
    for frame in load_scene(data / "carla").test:
        pixels = frame.pixels().square(200)
        red, _, blue = pixels.pictures["light"][pixels.mask == 1].mean(0)
        assert blue > red + 15


def test_paint_is_composited_and_the_rest_of_the_frame_is_kept(data, audi):
    views = FrameViews(audi, load_scene(data / "carla"), count=2, size=200)
    red = torch.tensor([0.9, 0.1, 0.1])[:, None, None].repeat(1, 8, 8)
    drawn, pixels = to_picture(views[0].view.shade(red)), views.frames[0].pixels().square(200)
    red, _, blue = drawn[pixels.mask == 1].T.astype(int)
    assert red.mean() > blue.mean() + 20 and (blue > red + 50).mean() < 0.002
    assert (drawn != pixels.pictures["light"]).any(2).mean() < 1.2 * (pixels.mask > 0).mean()


def test_the_wrong_vehicle_stops_with_an_overlay(data, tmp_path, quick):
    with pytest.raises(camolab.InputError, match="does not line up"):
        camolab.generate(tmp_path, **quick | {"scene": data / "carla", "size": 128})
    assert read_image(tmp_path / "alignment.png").shape == (608, 608, 3)


def test_the_folders_of_das_decide_the_splits(data, tmp_path):
    shutil.copytree(data / "carla/test", tmp_path / "phy_attack/train")
    (tmp_path / "phy_attack/test").mkdir()
    shutil.move(tmp_path / "phy_attack/train/data12501.npz", tmp_path / "phy_attack/test")
    scene = load_scene(tmp_path)
    assert [len(scene.frames(split)) for split in Split] == [5, 1]
    with pytest.raises(camolab.InputError, match="has no mask"):
        scene.test[0].pixels()


def test_a_carla_scene_as_the_transform(data, tmp_path, winning):
    run = camolab.generate(
        tmp_path / "run", **winning | {"vehicle": data / "meshes/audi_etron", "size": 128}
    )
    options = {"victim": winning["victim"], "transform": f"carla:{data / 'carla'}"}
    (row,) = camolab.destruction(run.folder, tmp_path / "d", **options).metrics["rows"]
    assert row["eligible"] == 6 and row["destruction_rate"] == row["seen_after"] <= 0.5


def test_a_frame_cannot_hold_a_pickle(tmp_path, sedan):
    np.savez(tmp_path / "data1.npz", img=[{}], cam_trans=[{}], veh_trans=[{}])
    with pytest.raises(camolab.InputError, match="not a CARLA frame"):
        FrameViews(sedan, load_scene(tmp_path), count=1)[0]
