import copy
import hashlib

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import camolab
from camolab.errors import InputError
from camolab.evaluation.controls import control_paint
from camolab.naturalness import Rating, load_dpa, load_judges
from camolab.naturalness.backbones import blank_encoder
from camolab.naturalness.families import RATINGS, proxy_label
from camolab.naturalness.losses import Examples, dpa_loss
from camolab.naturalness.model import Head, rating_distribution
from camolab.naturalness.storage import BUNDLED, PROXY_FILE
from camolab.scenarios import Viewpoints, ViewSet, load_scene
from tests.helpers import MapClassifier, tiny_backbone, tiny_judge
from tests.naturalness.planted import slow_attention


def noise(*shape, seed=0):
    return torch.rand(shape, generator=torch.Generator().manual_seed(seed))


def test_the_frozen_judge_passes_input_gradients_and_never_changes():
    judge = tiny_judge()
    before = copy.deepcopy(judge.state_dict())
    images = noise(2, 3, 50, 70).requires_grad_()
    judge.train().score(images).sum().backward()
    assert images.grad.any() and all(parameter.grad is None for parameter in judge.parameters())
    assert all(torch.equal(value, before[name]) for name, value in judge.state_dict().items())


def test_attention_equals_one_backward_pass_for_each_level():
    torch.manual_seed(0)
    backbone = blank_encoder("test_resnet").double()
    network = torch.nn.Sequential(backbone, Head(backbone.channels, width=0).double())
    images, human = noise(3, 3, 224, 224).double(), noise(3, 5).double().softmax(1)
    rating = network(images)
    heat = slow_attention(rating, rating.distribution, rating.distribution)
    assert heat.any()
    assert torch.allclose(
        rating.attention(), heat / heat.amax((1, 2), keepdim=True).clamp_min(1e-12)
    )
    heat = F.interpolate(slow_attention(rating, rating.cosines, human)[None], 224, mode="bilinear")[
        0
    ]
    assert torch.allclose(
        rating.released_attention(human), (heat - heat.min()) / (heat - heat.min()).max()
    )


def test_both_forms_of_the_loss_by_hand():
    p, r = torch.tensor([[0.1, 0.2, 0.4, 0.2, 0.1]]), torch.tensor([[0, 0, 0.5, 0.5, 0]])
    rating, truth = Rating(p, None, None, p.log()), Examples(None, torch.tensor([3.5]), r)
    paper = 0.25 + 8 * (p * (p / (0.98 * r + 0.004)).log()).sum()
    code = 0.25 + 3 * (0.5 * np.log(0.5 / 0.4) + 0.5 * np.log(0.5 / 0.2)) / 5
    assert dpa_loss(rating, truth, released=False) == pytest.approx(paper)
    assert dpa_loss(rating, truth, released=True) == pytest.approx(code)
    assert dpa_loss(rating, truth, ablation="regression", released=False) == pytest.approx(0.25)


def test_proxy_labels_are_the_published_means_at_pans_usual_view():
    usual = {"full": False, "distance": 7.7, "pitch": 40}
    labels = [proxy_label(name, opacity=1, **usual) for name in RATINGS]
    assert labels == pytest.approx([3.93, 2.85, 2.77, 2.48, 2.44, 2.30, 2.13])
    assert proxy_label("camou", opacity=0, **usual) == 3.93
    means = rating_distribution(torch.tensor(labels)) @ torch.arange(1.0, 6)
    assert means.tolist() == pytest.approx(labels, abs=0.01)


def interrupt(*_, **__):
    raise KeyboardInterrupt


def test_the_proxy_builds_resumes_and_loads(tmp_path, monkeypatch, tiny_features):
    for module in ("proxy", "storage"):
        monkeypatch.setattr(f"camolab.naturalness.{module}.load_backbone", tiny_backbone)
    monkeypatch.setattr("camolab.tools.proxy_building._STYLES", ("sedan",))
    options = {"images": 32, "runs": 1, "steps": 1, "views": 1, "victim": MapClassifier()}
    with monkeypatch.context() as broken, pytest.raises(KeyboardInterrupt):
        broken.setattr("camolab.tools.proxy_building.check_judges", interrupt)
        camolab.rebuild_proxy(tmp_path, **options, device="cpu")
    for finished in ("_attack", "train_judge"):
        monkeypatch.delattr(f"camolab.tools.proxy_building.{finished}")
    tests = camolab.rebuild_proxy(tmp_path, **options, resume=True, device="cpu").metrics["tests"]
    model = load_dpa(tmp_path / PROXY_FILE)
    assert model.labels == "proxy" and model.provenance["test"] == tests[model.backbone.name]
    assert model.provenance["test"]["pan_area"]["means"].keys() == RATINGS.keys()


def test_a_pickle_is_not_loaded(tmp_path):
    torch.save({"a": 1}, tmp_path / "model.pth")
    with pytest.raises(InputError, match="not a camolab DPA model"):
        load_dpa(tmp_path / "model.pth")


def test_the_bundled_judges_are_frozen_and_small():
    """Published figures depend on these exact weights."""
    digests = {p.name: hashlib.sha256(p.read_bytes()).hexdigest()[:16] for p in BUNDLED.iterdir()}
    assert digests == {
        "proxy.safetensors": "30a27f3cbcf60dfb",
        "proxy_held_out.safetensors": "30a938405b27c4bc",
    }
    assert 0 < sum(path.stat().st_size for path in BUNDLED.iterdir()) <= 5_000_000


@pytest.mark.real_models
def test_both_judges_rank_paints_on_a_car_and_scenes_they_never_saw(audi, data):
    views = list(
        ViewSet(
            audi,
            load_scene(data / "hdri"),
            count=4,
            size=224,
            viewpoints=Viewpoints(distance=(5, 10)),
        )
    )
    judges, random = load_judges(), np.random.default_rng(0)

    def pictures(name):
        return torch.stack([shot.view.shade(control_paint(name, audi, random)) for shot in views])

    sets = [pictures(name) for name in ("clean", "painting", "random")]
    for judge in (judges.in_loop, judges.held_out):
        clean, painting, mosaic = (judge.score(images).mean() for images in sets)
        assert judge.labels == "proxy" and clean > painting + 0.3 > mosaic + 0.5
