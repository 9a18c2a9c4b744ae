import copy

import pytest
import torch
from torch import nn

from camolab.attacks import NaturalnessFloor, Optimisation
from camolab.attacks.checkpoint import restore_checkpoint, save_checkpoint
from camolab.attacks.method import method_options
from camolab.errors import InputError
from camolab.scenarios.distortions import parse_turns
from camolab.tools.settings import CompareSettings, GenerateSettings
from tests.attacks.harness import accuracy, finish, prepare, unseen
from tests.helpers import GreenClassifier, tiny_judge

NAMES = ["eot", "livery"]


@pytest.mark.parametrize("name", NAMES)
def test_a_method_fools_the_victim_on_unseen_views(sedan, name, device):
    run = prepare(sedan, name, device=device, steps=GenerateSettings.steps)
    assert accuracy(sedan, run.method.texture().detach()) >= 0.75
    texture = finish(run)
    assert accuracy(sedan, texture) == 0 and texture.min() >= 0 and texture.max() <= 1


def test_an_ensemble_is_fooled_together(sedan):
    class BlueClassifier(GreenClassifier):
        def forward(self, images):
            return super().forward(images[:, [0, 2, 1]])

    assert accuracy(sedan, finish(prepare(sedan, "eot")), BlueClassifier()) == 1
    texture = finish(prepare(sedan, "eot", GreenClassifier(), BlueClassifier(), steps=40))
    assert accuracy(sedan, texture) <= 0.25 and accuracy(sedan, texture, BlueClassifier()) <= 0.25


def test_the_victims_weights_buffers_gradients_and_modes_are_untouched(sedan):
    module = GreenClassifier()
    module.spare = nn.Dropout().eval()
    before = copy.deepcopy(module.state_dict())
    finish(prepare(sedan, "eot", module, steps=3))
    assert all(torch.equal(value, before[name]) for name, value in module.state_dict().items())
    assert [part.training for part in module.modules()] == [True, True, False]
    assert all(p.requires_grad and p.grad is None for p in module.parameters())


@pytest.mark.parametrize("name", CompareSettings().method)
def test_resuming_matches_an_unbroken_run(sedan, tmp_path, name, tiny_features):
    first, second, unbroken = (prepare(sedan, name, floor=3.9, steps=8) for _ in range(3))
    for _ in range(3):
        first.advance()
    save_checkpoint(first, tmp_path / "checkpoint")
    restore_checkpoint(second, tmp_path / "checkpoint")
    assert torch.equal(finish(second), finish(unbroken)) and second.history == unbroken.history


# The tiny judge rates colour alone, which wood's palette is made slow to change.
@pytest.mark.parametrize(("name", "options"), [("eot", {}), ("livery", {"style": "flow"})])
def test_a_floor_is_held_by_adapting_its_weight(sedan, name, options):
    def score(texture):
        return float(tiny_judge().score(unseen(sedan, texture)[0]).mean())

    floor = score(finish(prepare(sedan, name, steps=50, **options))) + 0.25
    run = prepare(sedan, name, floor=floor, steps=90, **options)
    assert score(finish(run)) > floor - 0.1
    assert len({record.weight for record in run.history}) > 5


@pytest.mark.parametrize(
    ("name", "options", "is_smoothed"),
    [("livery", {}, False), ("livery", {"style": "mural"}, True), ("eot", {}, True)],
)
def test_only_free_paint_gets_the_judges_smoothed_gradient(
    sedan, name, options, is_smoothed, monkeypatch
):
    def paint():
        judge, method = tiny_judge(), prepare(sedan, name, steps=5, **options).method
        judge.backbone.register_forward_pre_hook(lambda _, x: nn.functional.relu(x[0] - 0.3))
        return finish(Optimisation(method, floor=NaturalnessFloor(judge, 5)))

    first = paint()
    monkeypatch.setattr("camolab.attacks.gradients._SOFTNESS", 5.0)
    assert torch.equal(paint(), first) != is_smoothed


def test_transforms_take_turns(sedan):
    victim, darkest = GreenClassifier(), []
    method = prepare(sedan, "eot", victim, steps=4).method
    victim.register_forward_pre_hook(lambda _, images: darkest.append(images[0].min().item()))
    finish(Optimisation(method, through=parse_turns("None, brightness:160")))
    assert [value > 0.4 for value in darkest] == [False, True, False, True]


@pytest.mark.parametrize("through", ["print-photo,", "none,blur", "print-photo,sepia"])
def test_a_bad_turn_is_refused(through):
    with pytest.raises(InputError, match="--through"):
        parse_turns(through)


def test_a_floor_that_never_binds_costs_nothing(sedan):
    assert torch.equal(
        finish(prepare(sedan, "eot", floor=1, steps=5)), finish(prepare(sedan, "eot", steps=5))
    )


@pytest.mark.parametrize(
    ("name", "option", "value"),
    [
        ("livery", "cell", 0.5),
        ("livery", "stretch", 2),
        ("livery", "fade", 0.1),
        ("livery", "colours", 2),
        ("livery", "palette", "scene"),
        ("livery", "symmetric", "no"),
        ("livery", "learning_rate", 0.01),
        ("eot", "learning_rate", 0.01),
    ],
)
def test_each_option_changes_the_result(sedan, name, option, value):
    usual, changed = (finish(prepare(sedan, name, steps=2, **o)) for o in ({}, {option: value}))
    assert not torch.equal(usual, changed)


@pytest.mark.parametrize(
    "options",
    [
        {"colors": 3},
        {"colours": "many"},
        {"colours": 1},
        {"colours": 2.5},
        {"style": "plaid"},
        {"palette": "black,mauvish"},
        {"palette": "red"},
        {"picture": "a.png"},
        {"goal": "cow"},
        {"goal": "anything", "target": "cow"},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(InputError, match="--option"):
        method_options("livery", options)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [(torch.Tensor.detach, "no gradient"), (lambda x: x + (x * 0).sqrt(), "not finite")],
)
def test_useless_gradients_stop_the_run(sedan, spoil, cause):
    class Spoilt(GreenClassifier):
        def forward(self, images):
            return super().forward(spoil(images))

    with pytest.raises(InputError, match=cause):
        finish(prepare(sedan, "eot", Spoilt()))
