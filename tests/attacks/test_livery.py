import numpy as np
import pytest
import torch

from camolab.attacks.goals import seen_as_anything
from camolab.attacks.method import method_options
from camolab.attacks.styles import STYLES
from camolab.errors import InputError
from camolab.images import save_image
from camolab.victims import Detections, Detector, load_victim
from tests.attacks.harness import finish, prepare, unseen
from tests.helpers import FixedDetector, MapClassifier, tiny_detector


def drawn(sedan, width=256, **options):
    """A method whose field is as wild as the optimiser could make it."""
    method = prepare(sedan, "livery", width=width, **options).method
    noise = torch.randn(method.field.shape, generator=torch.Generator().manual_seed(0))
    method.field.data = 0.6 * noise.sign()
    return method.requires_grad_(False)


def scores(sedan, texture, victim):
    return torch.stack([s.scores[0] for s in load_victim(victim).observe(*unseen(sedan, texture))])


@pytest.mark.parametrize("style", STYLES)
def test_each_style_lowers_the_score_and_saves_what_it_optimised(sedan, style):
    run = prepare(sedan, "livery", MapClassifier(), style=style, steps=10, width=256)
    before = scores(sedan, run.method.texture().detach(), MapClassifier())[:, 1].mean()
    textures = finish(run), run.method.final_texture().detach()
    assert scores(sedan, textures[1], MapClassifier())[:, 1].mean() < before - 0.01
    optimised, saved = (unseen(sedan, texture)[0] for texture in textures)
    assert textures[1].shape[2] == 2048 and (optimised - saved).abs().mean() < 0.003


@pytest.mark.parametrize("style", ["wood", "flow", "camo", "facets", "mural"])
def test_the_two_sides_mirror_each_other_unless_asked_not_to(sedan, style):
    def difference(symmetric):
        method = drawn(sedan, 512, style=style, symmetric=symmetric, cell=0.2)
        panels = {panel.name: panel for panel in sedan.layout.panels}
        texture, colours = method.texture(), []
        for name in ("left", "right"):
            doors = np.stack([np.linspace(-0.8, 0.8, 50), np.zeros(50), np.full(50, 0.6)], 1)
            x, y, _ = (panels[name].project(doors) / method.canvas.texel_size).astype(int).T
            colours.append(texture[:, y, x])
        return (colours[0] - colours[1]).abs().mean()

    assert difference(True) < 0.4 * difference(False)


@pytest.mark.parametrize(
    ("options", "is_streaked"), [({"style": "flow"}, True), ({"grain": 0}, True), ({}, False)]
)
def test_streaks_run_along_the_body_and_grain_crosses_them(sedan, options, is_streaked):
    method = drawn(sedan, 512, **options)
    left, top, right, bottom = (
        np.array(sedan.layout.panels[1].box) / method.canvas.texel_size
    ).astype(int)
    doors = method.texture()[:, (top + bottom) // 2 : bottom - 25, left + 110 : right - 110]
    assert (doors.diff(dim=1).abs().mean() > 3 * doors.diff(dim=2).abs().mean()) == is_streaked


def test_grain_that_is_not_renewed_vanishes_before_the_streaks(sedan):
    method = drawn(sedan)
    for _ in range(60):
        method.project(0)
    streaks, grain = method.field.split(method.style.sizes)
    assert not grain.any() and streaks.abs().min() > 0.3


def test_camo_has_the_users_colours_and_no_others(sedan):
    run = prepare(sedan, "livery", style="camo", palette="white, #102030,red", steps=2)
    finish(run)
    levels = (run.method.final_texture().detach().flatten(1)[:, ::7].T * 255).round()
    colours, counts = levels.unique(dim=0, return_counts=True)
    main = counts.topk(3)
    assert sorted(colours[main.indices].tolist()) == [[16, 32, 48], [255, 0, 0], [255, 255, 255]]
    assert main.values.sum() > 0.95 * len(levels)


def test_facets_are_flat(sedan):
    texture = drawn(sedan, 1024, style="facets").texture()
    assert 0.8 < (texture.diff(dim=2) == 0).float().mean() < 0.99


def test_weathering_and_artwork_keep_what_lies_beneath(sedan, tmp_path):
    worn = drawn(sedan, style="weathered")
    worn.field.fill_(-0.6)
    assert worn.texture().median() > 0.85
    save_image(tmp_path / "art.png", np.full((8, 8, 3), (40, 90, 200), np.uint8))
    red, green, blue = drawn(sedan, style="artwork", picture=tmp_path / "art.png").texture()
    assert (red < green).all() and (green < blue).all() and blue.std() > 0.02


def test_a_target_decides_the_wrong_answer(sedan):
    def preference(**options):
        texture = finish(prepare(sedan, "eot", MapClassifier(), steps=12, **options))
        bush, _, lake = scores(sedan, texture, MapClassifier()).mean(0)
        return lake - bush

    assert preference(target="lake") > 0 > preference(target="bush")


def test_hiding_shrinks_the_box_that_fits_and_rewards_small_ones():
    boxes = torch.tensor([[0.0, 0, 14, 14], [2, 2, 6, 6], [20, 20, 24, 24]], requires_grad=True)
    scores = torch.full((3, 1), 0.6, requires_grad=True)
    victim = Detector(
        module=torch.nn.Identity(),
        vehicle_classes=[0],
        decode=lambda *_: [Detections(boxes, scores)],
    )
    (seen,) = victim.observe(torch.zeros(1, 3, 32, 32), torch.tensor([[0, 0, 16, 16]]))
    (late,) = torch.autograd.grad(seen_as_anything(seen, progress=1), scores, retain_graph=True)
    seen_as_anything(seen).backward()
    whole, part, elsewhere = scores.grad[:, 0]
    assert part < -1 and whole > 1 and abs(elsewhere) < 0.01
    assert (boxes.grad[0, 2:] > 0).all()
    assert late[0] > 2 * whole and part < late[1] < 0


@pytest.mark.parametrize(
    ("options", "style"),
    [
        ({}, "wood"),
        ({"goal": "anything"}, "mural"),
        ({"goal": "anything", "style": "camo"}, "camo"),
    ],
)
def test_the_goal_picks_the_style_unless_one_is_named(options, style):
    assert method_options("livery", options).style == style


def test_the_record_and_the_choice_of_views_follow_the_goal(sedan):
    def belief(goal):
        run = prepare(sedan, "eot", tiny_detector(), goal=goal)
        run.method.pixels.data = mistaken.clone()
        run.advance()
        return run.history[0].belief

    run = prepare(sedan, "eot", tiny_detector())
    finish(run)
    mistaken = run.method.pixels.data
    assert belief("vehicle") < 0.5 < belief("anything")


def test_hiding_from_every_class(sedan):
    def odds(box, score):
        victim = load_victim(FixedDetector([(box, 3, score)]))
        sighting = victim.observe(torch.zeros(1, 3, 16, 16), torch.tensor([[0, 0, 16, 16]]))[0]
        return seen_as_anything(sighting)

    assert odds((0, 0, 16, 16), 0.9) > max(odds((0, 0, 16, 4), 0.9), odds((0, 0, 16, 16), 0.1))
    mistaken, hidden = (
        scores(sedan, finish(prepare(sedan, "eot", tiny_detector(), goal=goal)), tiny_detector())
        for goal in ("vehicle", "anything")
    )
    assert hidden.sum(1).mean() < 0.5 < mistaken.sum(1).mean()
    with pytest.raises(InputError, match="always names a class"):
        prepare(sedan, "eot", goal="anything")
