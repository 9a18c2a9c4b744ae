import copy
import socket
import ssl

import pytest
import timm
import torch
from torch import nn
from torchvision.models.detection import fasterrcnn_mobilenet_v3_large_320_fpn

from camolab.errors import InputError
from camolab.naturalness import load_judges
from camolab.networks import freeze
from camolab.victims import Classifier, Detector, load_victim
from tests.helpers import FixedDetector, GreenClassifier

IMAGES = torch.rand(2, 3, 64, 96, generator=torch.Generator().manual_seed(0))
BOXES = torch.tensor([[0.0, 0, 96, 64]] * 2)


def odds_of(victim, images, boxes):
    return torch.stack([sighting.odds for sighting in victim.observe(images, boxes)])


@pytest.mark.parametrize("name", ["test_resnet", "test_efficientnet", "resnetv2_18"])
def test_freezing_keeps_a_networks_output(name):
    torch.manual_seed(0)
    network = timm.create_model(name).eval()
    norms = [part for part in network.modules() if isinstance(part, nn.BatchNorm2d)]
    for norm in norms:
        for values in (norm.running_mean, norm.running_var, norm.weight.data):
            values.uniform_(0.5, 1.5)
    frozen = freeze(copy.deepcopy(network), IMAGES)
    assert torch.allclose(frozen(IMAGES), network(IMAGES), atol=1e-4, rtol=1e-4)
    assert sum(isinstance(part, nn.BatchNorm2d) for part in frozen.modules()) < len(norms)


def test_a_torchvision_detector_gives_gradients():
    torch.manual_seed(0)
    module = fasterrcnn_mobilenet_v3_large_320_fpn(
        weights_backbone=None, num_classes=3, min_size=64, max_size=96, box_score_thresh=0
    )
    victim, images = load_victim(module, vehicle_classes=[1, 2]), IMAGES.clone().requires_grad_()
    assert isinstance(victim, Detector) and not victim.takes_crops
    odds = odds_of(victim, images, torch.stack([found.boxes[0] for found in victim.detect(IMAGES)]))
    assert torch.autograd.grad(odds.sum(), images)[0].any() and module.training


def test_torchvision_detectors_load_by_name(monkeypatch):
    def untrained(name, weights):
        return fasterrcnn_mobilenet_v3_large_320_fpn(weights_backbone=None)

    monkeypatch.setattr("torchvision.models.get_model", untrained)
    victim = load_victim("torchvision/fasterrcnn_mobilenet_v3_large_320_fpn", device="cpu")
    assert [victim.class_name(index) for index in victim.vehicle_classes] == ["car", "bus", "truck"]


def test_boxes_come_back_in_the_callers_pixels():
    module = FixedDetector([((0, 0, 16, 32), 1, 0.9)])
    module.input_size = 32
    assert load_victim(module).detect(IMAGES)[0].boxes.tolist() == [[0, 0, 48, 64]]


def test_only_vehicle_boxes_on_the_vehicle_count_toward_the_odds():
    answers = [((0, 0, 96, 64), 1, 0.5), ((0, 0, 9, 9), 1, 0.99), ((0, 0, 96, 64), 3, 0.99)]
    odds = odds_of(load_victim(FixedDetector(answers)), IMAGES, BOXES)
    assert odds.tolist() == pytest.approx([0, 0], abs=1e-3)
    assert (odds_of(load_victim(FixedDetector([])), IMAGES, BOXES) < -10).all()


def test_a_model_loads_from_a_python_file_with_its_neighbours(tmp_path):
    (tmp_path / "neighbour_parts.py").write_text("from tests.helpers import GreenClassifier\n")
    (tmp_path / "mine.py").write_text(
        "import neighbour_parts\nbuild = neighbour_parts.GreenClassifier\n"
    )
    victim = load_victim(f"{tmp_path}/mine.py:build", device="cpu")
    assert isinstance(victim, Classifier) and victim.vehicle_classes == (1,)
    with pytest.raises(InputError, match="does not define other"):
        load_victim(f"{tmp_path}/mine.py:other")


def test_a_timm_folder_loads_with_its_own_normalisation(tmp_path):
    network = timm.create_model("test_resnet").eval()
    timm.models._hub.save_for_hf(network, tmp_path, safe_serialization=True)
    config, images = network.pretrained_cfg, torch.rand(1, *network.pretrained_cfg["input_size"])
    mean, deviation = (torch.tensor(config[key]).view(3, 1, 1) for key in ("mean", "std"))
    logits = load_victim(str(tmp_path), device="cpu").logits(images)
    assert torch.allclose(logits, network((images - mean) / deviation), atol=1e-4)


@pytest.mark.parametrize(
    ("module", "options", "cause"),
    [
        (nn.Sequential(GreenClassifier(), nn.Softmax(1)), {}, "softmax"),
        (nn.Sequential(GreenClassifier()), {}, "--vehicle-classes"),
        (GreenClassifier(), {"vehicle_classes": [2]}, "--vehicle-classes"),
        (nn.Identity(), {}, "logits"),
        (nn.Linear(5, 2), {}, "input_size"),
    ],
)
def test_unusable_models_name_the_cause(module, options, cause):
    with pytest.raises(InputError, match=cause):
        load_victim(module, **options)


@pytest.mark.real_models
def test_detr_agrees_with_transformers_own_pipeline():
    from transformers import AutoImageProcessor, AutoModelForObjectDetection

    name = "facebook/detr-resnet-50"
    processor = AutoImageProcessor.from_pretrained(name, do_resize=False, do_rescale=False)
    with torch.no_grad():
        output = AutoModelForObjectDetection.from_pretrained(name)(
            **processor(IMAGES[0], return_tensors="pt")
        )
    (theirs,) = processor.post_process_object_detection(output, 0, [(64, 96)])
    (ours,) = load_victim(name, device="cpu").detect(IMAGES[:1])
    assert torch.allclose(ours.scores.amax(1), theirs["scores"], atol=1e-3)
    assert torch.allclose(
        ours.boxes, theirs["boxes"].clamp(0 * BOXES[0], BOXES[0, [2, 3, 2, 3]]), atol=0.1
    )


@pytest.mark.real_models
def test_cached_models_need_no_network(monkeypatch):
    def load():
        return load_victim("facebook/detr-resnet-50"), load_judges()

    def refuse(*arguments):
        attempts.append(arguments)
        pytest.fail("the network was used")

    attempts = []
    load()
    for name in ("connect", "send", "sendall"):
        monkeypatch.setattr(socket.socket, name, refuse)
    monkeypatch.setattr(ssl.SSLSocket, "send", refuse)
    assert load()[0].class_name(3) == "car" and not attempts


@pytest.mark.real_models
def test_detr_reads_nothing_back_from_its_device():
    victim = load_victim("facebook/detr-resnet-50", device="meta")
    images = torch.empty(1, 3, 64, 64, device="meta")
    assert victim.observe(images, torch.tensor([[0.0, 0, 50, 50]]))[0].odds.is_meta


def test_a_model_that_cannot_be_downloaded_is_named(monkeypatch):
    def fail(*_):
        raise ConnectionError("no route")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", fail)
    with pytest.raises(InputError, match=r"someone/model \(no route\).*connection"):
        load_victim("someone/model")
