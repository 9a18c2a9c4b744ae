import os
from pathlib import Path

import pytest
import timm
import torch

from camolab.images import save_image, to_picture
from camolab.naturalness import Judges
from camolab.renderer import load_vehicle
from tests.helpers import GreenClassifier, TextureClassifier, blobs, tiny_judge


@pytest.fixture(autouse=True)
def own_home(tmp_path_factory, monkeypatch):
    """The user's default model must not reach the tests, nor theirs the user."""
    monkeypatch.setenv("CAMOLAB_HOME", str(tmp_path_factory.mktemp("home")))


@pytest.fixture(scope="session")
def data():
    """Real meshes, panoramas and photographs, which are not part of the repository."""
    if not os.environ.get("CAMOLAB_TEST_DATA"):
        pytest.skip("set CAMOLAB_TEST_DATA to the folder of real test files")
    return Path(os.environ["CAMOLAB_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def sedan():
    return load_vehicle("sedan")


@pytest.fixture(scope="session")
def audi(data):
    return load_vehicle(data / "meshes/audi_etron")


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("no CUDA device")
    return torch.device(request.param)


@pytest.fixture
def tiny_judges(monkeypatch):
    """Commands get tiny naturalness models instead of hub backbones."""

    def load(dpa=None, *, device="cpu"):
        return Judges(tiny_judge().to(device), tiny_judge().to(device))

    monkeypatch.setattr("camolab.tools.inputs.load_judges", load)
    monkeypatch.setattr("camolab.tools.scoring.load_dpa", lambda *_, **__: tiny_judge())


@pytest.fixture
def tiny_features(monkeypatch):
    """A small untrained network stands for every timm network on the hub."""

    def load(name, **options):
        torch.manual_seed(0)
        return timm.create_model("test_resnet", zero_init_last=False, **options)

    monkeypatch.setattr("camolab.hub.load_timm", load)
    monkeypatch.setattr("camolab.hub.read_config", lambda name: {"pretrained_cfg": {}})


@pytest.fixture
def quick(tiny_judges):
    """Settings for a run of about a second."""
    return {
        "victim": GreenClassifier(),
        "scene": "street:overcast",
        "naturalness": None,
        "steps": 50,
        "views": 6,
        "train_views": 8,
        "size": 64,
        "texture_size": 64,
        "distance": (5, 7),
        "device": "cpu",
    }


@pytest.fixture
def winning(quick):
    """The same for a livery that must win. The victim wants green, which wood reaches slowly."""
    return quick | {"option": {"style": "flow"}}


@pytest.fixture
def pictures(tmp_path):
    """A folder of eight small images, and ``TextureClassifier``'s class for each."""
    images = blobs(8)
    for index, picture in enumerate(to_picture(images)):
        save_image(tmp_path / "pictures" / f"image{index}.png", picture)
    return tmp_path / "pictures", TextureClassifier()(images).argmax(1).tolist()
