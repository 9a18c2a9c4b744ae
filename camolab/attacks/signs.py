"""FGSM, BIM and least-likely (Kurakin, Goodfellow and Bengio, 2016), on one loop.

Images are held as whole levels from 0 to 255, so what is optimised is exactly what is saved.
"""

import math
from collections.abc import Callable, Collection, Iterator, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from camolab.errors import InputError, check_choice

SIGN_METHODS = "fgsm", "bim", "least-likely"


def step_count(eps: int) -> int:
    """The paper's min(ε + 4, 1.25·ε), rounded up."""
    return math.ceil(min(eps + 4, 1.25 * eps))


def sign_attacks(
    logits: Callable[[Tensor, int], Tensor],
    images: Tensor,
    labels: Tensor,
    least_likely: Tensor,
    *,
    methods: Collection[str],
    eps: Sequence[int],
) -> Iterator[tuple[str, int, Tensor]]:
    """Each method and ε with its ``(B, 3, H, W)`` images in [0, 1], which 8 bits hold exactly.

    Work is shared: FGSM is BIM's first gradient at every ε, and with α = 1 an ε's iterates are
    those of any larger ε until they first need clipping.

    Args:
        logits: the victim, given images and the number of the step.
        labels, least_likely: ``(B,)`` classes to move away from, and toward.
    """
    for method in methods:
        check_choice("--method", method, SIGN_METHODS)
    clean = (images * 255).round()

    def ascent(levels: Tensor, classes: Tensor, step: int) -> Tensor:
        with torch.enable_grad():
            inputs = (levels / 255).requires_grad_()
            loss = F.cross_entropy(logits(inputs, step), classes, reduction="sum")
            if not loss.requires_grad:
                return torch.zeros_like(levels)
            return torch.autograd.grad(loss, inputs, materialize_grads=True)[0].sign()

    def iterate(method: str, classes: Tensor, sign: int, first: Tensor) -> Iterator:
        current = dict.fromkeys(eps, clean)
        for step in range(step_count(max(eps))):
            shared = ascent(current[max(eps)], classes, step) if step else first
            for radius, levels in list(current.items()):
                is_shared = step <= radius or radius == max(eps)
                moved = levels + sign * (shared if is_shared else ascent(levels, classes, step))
                current[radius] = moved.clamp_(clean - radius, clean + radius).clamp_(0, 255)
                if step + 1 == step_count(radius):
                    yield method, radius, current.pop(radius) / 255

    if "fgsm" in methods or "bim" in methods:
        first = _checked(ascent(clean, labels, 0))
        if "fgsm" in methods:
            yield from (("fgsm", e, (clean + e * first).clamp_(0, 255) / 255) for e in eps)
        if "bim" in methods:
            yield from iterate("bim", labels, 1, first)
    if "least-likely" in methods:
        first = _checked(ascent(clean, least_likely, 0))
        yield from iterate("least-likely", least_likely, -1, first)


def _checked(signs: Tensor) -> Tensor:
    """The sign of NaN is 0, so an attack on a broken victim would quietly change nothing."""
    if not signs.any():
        raise InputError(
            "The victim's gradient is zero or NaN; remove any no_grad, detach or rounding from "
            "--victim, and check that it takes RGB images in [0, 1]."
        )
    return signs
