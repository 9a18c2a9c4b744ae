import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from camolab.errors import InputError
from camolab.naturalness import DPA, load_dpa, load_judges, save_dpa
from camolab.naturalness.families import FAMILIES
from camolab.naturalness.model import Head
from camolab.naturalness.proxy import build_proxy, proxy_label, rating_distribution
from camolab.naturalness.storage import BUNDLED, PROXY_FILE
from camolab.naturalness.training import RatedFeatures, agreement, train_head
from camolab.scenarios import Viewpoints, ViewSet, load_scene
from tests.helpers import tiny_backbone, tiny_judge


def noise(*shape, seed=0):
    return torch.rand(shape, generator=torch.Generator().manual_seed(seed))


def planted(seed):
    """The score follows the first channel, and gaze follows the second."""
    features = noise(256, 4, 4, 4, seed=seed) * noise(256, 4, 1, 1, seed=seed + 9)
    scores = 2.1 + 3 * features[:, 0].mean((1, 2))
    return RatedFeatures(features, scores, rating_distribution(scores), features[:, 1] ** 2)


def test_the_frozen_judge_passes_input_gradients_and_never_changes():
    judge = tiny_judge()
    before = copy.deepcopy(judge.state_dict())
    images = noise(2, 3, 50, 70).requires_grad_()
    judge.train().score(images).sum().backward()
    assert images.grad.any() and all(parameter.grad is None for parameter in judge.parameters())
    assert all(torch.equal(value, before[name]) for name, value in judge.state_dict().items())


def test_attention_equals_one_backward_pass_for_each_level():
    torch.manual_seed(0)
    rating = Head(4)(noise(3, 4, 5, 5))
    p = rating.distribution
    weights = sum(
        p[:, level, None]
        * torch.autograd.grad(p[:, level].sum(), rating.maps, retain_graph=True)[0].mean((2, 3))
        for level in range(5)
    )
    heat = torch.einsum("bk,bkhw->bhw", weights, rating.maps).relu()
    assert heat.any()
    assert torch.allclose(
        rating.attention(), heat / heat.amax((1, 2), keepdim=True).clamp_min(1e-12), atol=1e-3
    )


def test_training_learns_a_planted_rule_and_gaze_aligns_attention():
    train, test = planted(0), planted(1)
    without, with_gaze = (
        train_head(data, epochs=30) for data in (replace(train, gaze=None), train)
    )
    assert agreement(without, test)["srocc"] > 0.9

    def alignment(head):
        return F.cosine_similarity(
            head(test.features).attention().flatten(1), test.gaze.flatten(1)
        ).mean()

    assert alignment(with_gaze) > alignment(without) + 0.1


def test_proxy_labels_are_the_published_means_at_pans_usual_view():
    usual = {"full": False, "distance": 7.7, "pitch": 40}
    labels = [proxy_label(name, opacity=1, **usual) for name in FAMILIES]
    assert labels == pytest.approx([3.93, 2.85, 2.77, 2.48, 2.44, 2.30, 2.13])
    assert proxy_label("camou", opacity=0, **usual) == 3.93
    means = rating_distribution(torch.tensor(labels)) @ torch.arange(1.0, 6)
    assert means.tolist() == pytest.approx(labels, abs=0.01)


def test_the_proxy_builds_saves_and_loads(tmp_path, monkeypatch):
    for module in ("proxy", "storage"):
        monkeypatch.setattr(f"camolab.naturalness.{module}.load_backbone", tiny_backbone)
    tests = build_proxy(tmp_path, images=32)
    model = load_dpa(tmp_path / PROXY_FILE)
    assert model.labels == "proxy" and model.provenance["test"] == tests[model.backbone.name]
    save_dpa(DPA(model.backbone, model.head, labels="human"), tmp_path / "mine.safetensors")
    again, images = load_dpa(tmp_path / "mine.safetensors"), noise(2, 3, 32, 32)
    assert again.labels == "human" and torch.equal(again.score(images), model.score(images))


def test_a_pickle_is_not_loaded(tmp_path):
    torch.save({"a": 1}, tmp_path / "model.pth")
    with pytest.raises(InputError, match="not a camolab DPA model"):
        load_dpa(tmp_path / "model.pth")


def test_the_bundled_weights_are_small():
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
    canvas, judges, random = audi.layout.canvas(384), load_judges(), np.random.default_rng(0)

    def pictures(family):
        paints = (FAMILIES[family].paint(canvas, np.full(3, 0.9), random).clip(0, 1) for _ in views)
        textures = (torch.tensor(paint).float().permute(2, 0, 1) for paint in paints)
        return torch.stack([shot.view.shade(t) for shot, t in zip(views, textures, strict=True)])

    sets = [pictures(family) for family in ("clean", "painting", "camou")]
    for judge in (judges.in_loop, judges.held_out):
        clean, painting, mosaic = (judge.score(images).mean() for images in sets)
        assert judge.labels == "proxy" and clean > painting + 0.3 > mosaic + 0.5
