import io

import numpy as np
import pytest
import torch
from PIL import Image

from camolab import InputError
from camolab.evaluation import destruction_rate
from camolab.evaluation.destruction import Answer, Tally, grade
from camolab.images import to_picture
from camolab.scenarios.distortions import KINDS, parse_distortions
from camolab.scenarios.print_photo import PrintPhoto
from tests.helpers import TextureClassifier, blobs


def test_the_papers_formula_on_counted_cases():
    tally = Tally()
    for clean, attacked, after, confidence in [
        (0, 9, 0, 0.9),  # Destroyed, by both measures; prefiltered.
        (0, 9, 3, 0.9),  # By top-5 alone; prefiltered.
        (0, 9, 9, 0.5),
        (0, 2, 0, 0.9),  # No top-5 success to destroy.
        (2, 9, 0, 0.9),  # Wrong when clean, by top-1.
        (0, 0, 0, 0.9),
    ]:
        tally.add(Answer(clean, 0, 1), Answer(attacked, 0, confidence), Answer(after, 0, 1))
    figures = tally.figures()
    cases = figures, figures["top5"], figures["prefiltered"], figures["prefiltered"]["top5"]
    assert [(c["destroyed"], c["eligible"]) for c in cases] == [(2, 4), (3, 4), (1, 2), (2, 2)]
    assert figures["interval"] == pytest.approx([0.15, 0.85], abs=0.01)


def test_a_tie_is_not_a_right_answer_for_every_class():
    assert [answer.rank for answer in grade(torch.zeros(2, 9), torch.tensor([0, 7]))] == [0, 7]


def test_any_attack_and_any_transform():
    model, images = TextureClassifier(), blobs(6)
    labels = model(images).argmax(1)

    def rate(attack, transform):
        return destruction_rate(model, images, labels, attack=attack, transform=transform)

    def invert(images, labels=None):
        return 1 - images

    assert rate(invert, invert)["destruction_rate"] == 1
    assert rate(invert, lambda x: x)["destruction_rate"] == 0
    nothing = rate(lambda x, _: x, invert)
    assert (nothing["eligible"], nothing["destruction_rate"], nothing["interval"]) == (
        0,
        None,
        None,
    )
    with pytest.raises(InputError, match="outside"):
        rate(lambda x, _: 255 * x, invert)


def test_the_transforms_do_what_they_say():
    grey, random = torch.full((1, 3, 64, 64), 100 / 255), np.random.default_rng(0)
    spot = torch.zeros(1, 3, 21, 21)
    spot[..., 10, 10] = 1

    def apply(name, images):
        return parse_distortions([name])[0].picture(images, random)

    assert apply("Brightness:-30", grey).mean() * 255 == pytest.approx(70, abs=1e-3)
    assert apply("contrast:1.3", grey).mean() * 255 == pytest.approx(130, abs=1e-3)
    assert apply("noise:10", grey).std() * 255 == pytest.approx(10, rel=0.03)
    spread = apply("blur:2", spot)[0, 0].sum(0) @ (torch.arange(21.0) - 10).square()
    assert spread.sqrt() == pytest.approx(2, rel=0.02)
    file = io.BytesIO()
    Image.fromarray(to_picture(blobs(1)[0])).save(file, "JPEG", quality=20)
    assert np.array_equal(to_picture(apply("jpeg:20", blobs(1))[0]), Image.open(file))


@pytest.mark.parametrize("kind", KINDS)
def test_every_transform_passes_gradients(kind, device):
    images = blobs(2).to(device).requires_grad_()
    changed = parse_distortions([kind])[-1].picture(images, np.random.default_rng(0))
    (gradient,) = torch.autograd.grad(changed.sum(), images)
    assert changed.shape == images.shape and 0 <= changed.min() <= changed.max() <= 1
    assert gradient.isfinite().all() and gradient.mean() > 0.2


def test_print_photo_keeps_the_picture_in_place_and_worsens_with_strength():
    images = blobs(1, size=96)
    errors = [
        (PrintPhoto(strength=s)(images, np.random.default_rng(0)) - images).abs().mean()
        for s in (0, 1, 2)
    ]
    assert errors[0] < 0.015 < errors[1] < errors[2]


@pytest.mark.parametrize("name", ["sepia:2", "blur:much", "jpeg:0", "noise:nan"])
def test_bad_transforms_are_named(name):
    with pytest.raises(InputError, match="--transform"):
        parse_distortions([name])
