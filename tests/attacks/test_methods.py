"""For each published method, what a generic texture attack would fail."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torchvision.models.detection import fasterrcnn_mobilenet_v3_large_320_fpn

from camolab.attacks import METHODS, Step
from camolab.attacks.active import stealth_loss
from camolab.attacks.das import attention, distraction
from camolab.attacks.fca import detection_loss
from camolab.attacks.meshadv import mesh_edges, roughness
from camolab.attacks.upc import proposal_loss, propose, second_stage_loss
from camolab.errors import InputError
from camolab.images import save_image
from camolab.scenarios import CameraJitter
from camolab.tools.settings import CompareSettings
from camolab.victims import load_victim
from tests.attacks.harness import finish, prepare, unseen
from tests.helpers import FixedDetector, GreenClassifier, MapClassifier, tiny_judge

pytestmark = pytest.mark.usefixtures("tiny_features")
PUBLISHED = ["camou", "meshadv", "advcam", "upc", "das", "fca", "active"]
WHOLE = 0, 0, 16, 16


def odds(vehicle, texture, module):
    sightings = load_victim(module).observe(*unseen(vehicle, texture.detach()))
    return torch.stack([seen.odds for seen in sightings]).mean().item()


def first_step(run, progress=0.0):
    return Step(
        run.views, [0, 1], run.victims, CameraJitter(), 64, progress, np.random.default_rng(0)
    )


def sighting(*answers):
    victim = load_victim(FixedDetector(answers))
    return victim.observe(torch.zeros(1, 3, 16, 16), torch.tensor([WHOLE]))[0]


def picture(path, colour, other=None):
    pixels = np.full((32, 32, 3), colour, np.uint8)
    pixels[:, 16:] = colour if other is None else other
    save_image(path, pixels)
    return str(path)


def test_the_command_line_lists_every_built_in_method():
    built_in = {name for name, kind in METHODS.items() if kind.__module__.startswith("camolab")}
    assert set(CompareSettings().method) == built_in


@pytest.mark.parametrize("name", PUBLISHED)
def test_it_lowers_the_score_of_its_own_starting_paint(sedan, name, device):
    # AdvCam's default rust is the opposite of the green that this victim wants.
    options = {"camou": {"steps": 40}, "advcam": {"attack": 1}}.get(name, {})
    run = prepare(sedan, name, MapClassifier(), device=device, **{"steps": 16} | options)
    before = odds(sedan, run.method.texture(), MapClassifier())
    finish(run)
    assert odds(sedan, run.method.final_texture(), MapClassifier()) < before - 0.1
    assert sum(record.queries for record in run.history) == 4 * run.steps


@pytest.mark.parametrize("name", PUBLISHED)
def test_it_takes_a_naturalness_floor(sedan, name):
    free, held = (
        finish(prepare(sedan, name, MapClassifier(), steps=13, floor=f)) for f in (None, 4.1)
    )
    scores = [tiny_judge().score(unseen(sedan, texture)[0]).mean() for texture in (free, held)]
    assert scores[1] > scores[0]


@pytest.mark.parametrize("name", ["meshadv", "advcam", "upc"])
def test_a_target_steers_it(sedan, name):
    def preference(target):
        images, boxes = unseen(
            sedan, finish(prepare(sedan, name, MapClassifier(), steps=12, target=target))
        )
        logits = load_victim(MapClassifier()).classify_vehicle(images, boxes)
        return (logits[:, 0] - logits[:, 2]).mean()

    assert preference("Bush") > preference("2")
    with pytest.raises(InputError, match="no class 'dragon'"):
        preference("dragon")


class BlackBox(GreenClassifier):
    def forward(self, images):
        if images.requires_grad:
            raise RuntimeError("a gradient was asked for")
        return super().forward(images) / 8


def test_camou_needs_no_gradient_and_beats_the_best_random_tile(sedan):
    options = {"steps": 80, "views": 4, "tile": 8, "cell": 0.25}
    searched, guessed = (
        prepare(sedan, "camou", BlackBox(), random_share=share, **options) for share in (0.4, 1)
    )
    for run in (searched, guessed):
        finish(run)
    assert [r.queries for r in searched.history] == [r.queries for r in guessed.history] == [4] * 80
    texture = searched.method.final_texture()
    assert odds(sedan, texture, BlackBox()) < odds(
        sedan, guessed.method.final_texture(), BlackBox()
    )
    assert (
        torch.equal(texture[:, :, :-16], texture[:, :, 16:]) and len(texture.unique()) <= 8 * 8 * 3
    )
    assert (searched.method.scores[:80] > 0).all()
    assert not torch.equal(searched.method.tiles[40], guessed.method.tiles[40])


def test_the_shape_penalty_is_on_the_displacement():
    edges = mesh_edges(np.array([[0, 1, 2], [0, 2, 3]]))
    assert roughness(torch.ones(4, 3), edges) == 0
    assert roughness(F.pad(torch.tensor([[0, 0, 2.0]]), (0, 0, 0, 3)), edges) == 2 * 3 * 2**2


def test_meshadv_shape_moves_vertices_and_no_paint(sedan):
    loose, smooth = (
        prepare(sedan, "meshadv-shape", MapClassifier(), steps=6, smoothness=s, limit=0.01)
        for s in (0, 50)
    )
    paint = loose.method.texture().clone()
    assert torch.equal(finish(loose), paint) and torch.equal(finish(smooth), paint)
    moved = loose.method.displacement().detach()
    assert (
        0.005 < moved.norm(dim=1).max() <= 0.01001 and not moved[~loose.method.movable[:, 0]].any()
    )
    assert roughness(smooth.method.displacement(), smooth.method.edges) < roughness(
        moved, loose.method.edges
    )

    def belief(displacement):
        step = first_step(loose)
        return sum(seen.odds for seen in step.sightings(step.render(paint, displacement)))

    assert belief(moved) < belief(0 * moved)


def test_advcam_takes_on_its_own_style(sedan, tmp_path):
    files = (
        picture(tmp_path / "a.png", (200, 40, 20), 30),
        picture(tmp_path / "b.png", (20, 40, 220), 140),
    )
    red, blue = (prepare(sedan, "advcam", picture=file, steps=25) for file in files)
    reds, blues = finish(red), finish(blue)
    unstyled = finish(prepare(sedan, "advcam", picture=files[0], style=0, steps=25))
    assert red.method.style_distance(reds) < min(
        0.5, *map(red.method.style_distance, (blues, unstyled))
    )
    assert blue.method.style_distance(blues) < blue.method.style_distance(reds)


def test_advcam_is_unbounded_inside_its_mask_and_still_outside(sedan, tmp_path):
    run = prepare(sedan, "advcam", mask=picture(tmp_path / "mask.png", 255, 0), steps=6)
    start = run.method.texture().detach()
    change = (finish(run) - start).abs().amax(0) * run.method.canvas.mask
    assert change[:, :32].max() > 32 / 255 and not change[:, 32:].any()


def test_upc_stays_within_its_shrinking_radius(sedan):
    run = prepare(sedan, "upc", steps=12, learning_rate=0.5)
    assert [run.method.radius(p) for p in (0, 0.25)] == pytest.approx([1, 0.265], abs=1e-3)
    gaps = []
    while not run.finished:
        radius = run.method.radius(len(run.history) / 12)
        run.advance()
        gaps.append(float((run.method.pixels - run.method.guide).detach().abs().max()))
        assert gaps[-1] <= radius + 1e-6
    assert max(gaps) > 0.3 and "adapted" in run.method.notes[0]


def test_upc_attacks_a_real_proposal_network_first_and_the_head_second(sedan):
    torch.manual_seed(0)
    module = fasterrcnn_mobilenet_v3_large_320_fpn(
        weights_backbone=None, num_classes=2, min_size=64, max_size=64, box_score_thresh=0
    )
    with torch.no_grad():  # Untrained layers shrink the signal away unless their norms are set.
        for norm in (part for part in module.modules() if isinstance(part, torch.nn.BatchNorm2d)):
            norm.momentum = 1.0
        module.backbone(torch.randn(8, 3, 64, 64))
    module.vehicle_classes = [1]
    run = prepare(sedan, "upc", module, steps=6, first_stage=1, smoothness=0)

    def reaches_the_head(progress):
        step, texture = first_step(run, progress), run.method.texture()
        loss = run.method.loss(step, texture, step.render(texture))
        weight = module.roi_heads.box_predictor.cls_score.weight
        return torch.autograd.grad(loss, weight, allow_unused=True)[0] is not None

    def proposals():
        step = first_step(run)
        return sum(
            map(proposal_loss, propose(step, step.render(run.method.texture()), run.victims[0])[0])
        )

    assert not run.method.notes and not reaches_the_head(0) and reaches_the_head(1)
    before = proposals()
    finish(run)
    assert proposals() < before


def test_upc_has_finite_gradients_with_no_confident_box():
    seen = sighting((WHOLE, 1, 0.1))
    seen.boxes.requires_grad_()
    assert torch.autograd.grad(second_stage_loss(seen, ""), seen.boxes)[0].isfinite().all()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([(0, 0), (0, 1)], 1 / 48),
        ([(0, 0), (1, 1)], 0.5 / 49),
        (list(np.ndindex(7, 7)), 24.5),
        ([], 0),
    ],
)
def test_das_distraction_by_hand(cells, expected):
    heat = torch.full((7, 7), -0.3)
    for cell in cells:
        heat[cell] = 0.5
    assert distraction(heat[None]).item() == pytest.approx(expected)


def test_das_starts_at_its_seed_keeps_its_edges_and_scatters_attention(sedan, tmp_path):
    seed = picture(tmp_path / "seed.png", 70, 190)
    run = prepare(
        sedan, "das", MapClassifier(), picture=seed, size=2, width=128, preservation=1e-5, steps=16
    )
    method, inside = run.method, run.method.canvas.mask
    assert method.texture().min().item() == pytest.approx(70 / 255, abs=1e-3)
    edge, plain = ((inside & (method.edges == value)).nonzero()[0] for value in (1, 0))

    def cost(row, column):
        method.raw.data[0, row, column] += 1
        value = method.seed_loss().item()
        method.raw.data.copy_(method.seed)
        return value

    def mass():
        step = first_step(run)
        return attention(step, step.render(method.texture()), run.victims[0]).relu().sum()

    assert cost(*edge) == pytest.approx(9 * cost(*plain), rel=1e-3)
    before = mass()
    finish(run)
    moved = (method.raw - method.seed).abs().mean(0)
    assert mass() < before
    assert moved[inside & (method.edges == 1)].mean() < moved[inside & (method.edges == 0)].mean()


def test_fca_adds_overlap_objectness_and_class_terms():
    expected = 0.05 * 0.75 + 0.9 + 0.5 * np.log(9)
    assert detection_loss(sighting(((0, 0, 16, 12), 1, 0.9))).item() == pytest.approx(
        expected, abs=1e-4
    )
    assert detection_loss(sighting((WHOLE, 1, 0.2))).item() == pytest.approx(0.05 + 0.2)


def test_active_hides_from_every_class_with_a_tile_that_fits_any_vehicle(sedan):
    assert stealth_loss(sighting((WHOLE, 3, 0.9), ((0, 0, 4, 4), 1, 0.99))).item() == pytest.approx(
        np.log(10), abs=1e-3
    )
    method = prepare(sedan, "active", width=256, size=1).method
    method.tile.data[:] = torch.sin(torch.arange(64) / 64 * 2 * np.pi) / 2 + 0.5
    doors = (method.blend[1] > 0.999) & method.canvas.mask
    expected = torch.sin(2 * np.pi * method.canvas.positions[0]) / 2 + 0.5
    assert doors.sum() > 100 and torch.allclose(
        method.texture()[0][doors], expected[doors], atol=0.01
    )


def test_active_is_drawn_toward_the_scenes_colours(sedan):
    def gap(weight):
        run = prepare(sedan, "active", camouflage=weight, steps=8)
        finish(run)
        return torch.cdist(run.method.tile.flatten(1).T, run.method.scene_colours).amin(1).mean()

    assert gap(50) < 0.7 * gap(0)
