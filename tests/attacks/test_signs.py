import pytest
import torch
import torch.nn.functional as F

from camolab import InputError
from camolab.attacks.signs import SIGN_METHODS, SignAttacks, step_count
from tests.helpers import TextureClassifier, blobs

EPS = 1, 2, 4, 8, 16, 20


def attack(model, images, eps=EPS, methods=SIGN_METHODS):
    attacks = SignAttacks(lambda x, _: model(x), images)
    logits = attacks.first_logits
    found = attacks.run(logits.argmax(1), logits.argmin(1), methods=methods, eps=eps)
    return {(method, radius): result for method, radius, result in found}


def as_in_the_paper(model, images, method, eps):
    logits = model(images)
    classes, sign = (logits.argmin(1), -1) if method == "least-likely" else (logits.argmax(1), 1)
    clean = current = (images * 255).round()
    alpha, steps = (eps, 1) if method == "fgsm" else (1, step_count(eps))
    for _ in range(steps):
        inputs = (current / 255).requires_grad_()
        (gradient,) = torch.autograd.grad(F.cross_entropy(model(inputs), classes), inputs)
        current = (current + sign * alpha * gradient.sign()).clamp(clean - eps, clean + eps)
        current = current.clamp(0, 255)
    return current / 255


def test_the_step_rule():
    assert [step_count(eps) for eps in (2, 4, 8, 16, 32)] == [3, 5, 10, 20, 36]


def test_shared_work_gives_each_attacks_own_images(device):
    model, images = TextureClassifier().double().to(device), blobs(3).double().to(device)
    results = attack(model, images)
    assert len(results) == 3 * len(EPS)
    for (method, eps), result in results.items():
        assert torch.equal(result, as_in_the_paper(model, images, method, eps))
        assert ((result - images).abs().max() * 255).round() == eps


def test_the_sweeps_42_gradients_take_41_forward_passes():
    model = TextureClassifier()
    attack(model, blobs(1), eps=(2, 4, 8, 16))
    assert model.calls == 41


def test_least_likely_reaches_the_clean_images_last_class():
    model, images = TextureClassifier(), blobs(4)
    result = attack(model, images, (16,), ["least-likely"])["least-likely", 16]
    assert torch.equal(model(result).argmax(1), model(images).argmin(1))


@pytest.mark.parametrize("spoil", [torch.Tensor.detach, lambda x: (x * 255).round() / 255])
def test_a_victim_without_gradients_is_refused(spoil):
    model = TextureClassifier()
    with pytest.raises(InputError, match="zero or NaN"):
        attack(lambda x: model(spoil(x)), blobs(2))


def test_the_images_are_torchattacks():
    torchattacks = pytest.importorskip("torchattacks")
    model, images = TextureClassifier().double(), (blobs(3).double() * 255).round() / 255
    labels, ours = model(images).argmax(1), attack(model, images, (4, 8))
    for (method, eps), result in ours.items():
        peer = torchattacks.BIM(model, eps / 255, 1 / 255, step_count(eps))
        if method == "fgsm":
            peer = torchattacks.FGSM(model, eps / 255)
        if method == "least-likely":
            peer.set_mode_targeted_least_likely(quiet=True)
        assert torch.allclose(result, peer(images, labels), atol=1e-9)
