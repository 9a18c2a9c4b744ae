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


class SignAttacks:
    """All three attacks on one batch of ``(B, 3, H, W)`` images in [0, 1].

    Work is shared. One forward pass starts them all, FGSM is BIM's first gradient at every ε, and
    with α = 1 an ε's iterates are those of any larger ε until they first need clipping.

    Args:
        logits: the victim, given images and the number of the step.

    Attributes:
        first_logits: its answer at step 0.
    """

    def __init__(self, logits: Callable[[Tensor, int], Tensor], images: Tensor) -> None:
        self._logits, self._clean = logits, (images * 255).round()
        self._start = [self._forward(self._clean, 0)]
        self.first_logits = self._start[0][1].detach()

    def run(
        self, labels: Tensor, least_likely: Tensor, *, methods: Collection[str], eps: Sequence[int]
    ) -> Iterator[tuple[str, int, Tensor]]:
        """Each method and ε with its images, which 8 bits hold exactly. Call it once.

        Args:
            labels, least_likely: ``(B,)`` classes to move away from, and toward.
        """
        for method in methods:
            check_choice("--method", method, SIGN_METHODS)
        aims = {"bim": (labels, 1), "least-likely": (least_likely, -1)}
        wanted = {"bim" if method == "fgsm" else method for method in methods}
        firsts = {name: _checked(_ascent(*self._start[0], aims[name][0])) for name in wanted}
        self._start.clear()  # Frees the victim's activations.
        if "fgsm" in methods:
            for radius in eps:
                yield "fgsm", radius, (self._clean + radius * firsts["bim"]).clamp_(0, 255) / 255
        for method in (method for method in aims if method in methods):
            for radius, images in self._iterate(*aims[method], firsts[method], eps):
                yield method, radius, images

    def _iterate(
        self, classes: Tensor, sign: int, first: Tensor, eps: Sequence[int]
    ) -> Iterator[tuple[int, Tensor]]:
        def ascent(levels: Tensor, step: int) -> Tensor:
            return _ascent(*self._forward(levels, step), classes)

        clean, current = self._clean, dict.fromkeys(eps, self._clean)
        for step in range(step_count(max(eps))):
            shared = ascent(current[max(eps)], step) if step else first
            for radius, levels in list(current.items()):
                signs = shared if step <= radius or radius == max(eps) else ascent(levels, step)
                moved = levels.add(signs, alpha=sign).clamp_(0, 255)
                current[radius] = moved.sub_(clean).clamp_(-radius, radius).add_(clean)
                if step + 1 == step_count(radius):
                    yield radius, current.pop(radius) / 255

    @torch.enable_grad()
    def _forward(self, levels: Tensor, step: int) -> tuple[Tensor, Tensor]:
        inputs = (levels / 255).requires_grad_()
        return inputs, self._logits(inputs, step)


@torch.enable_grad()
def _ascent(inputs: Tensor, logits: Tensor, classes: Tensor) -> Tensor:
    if not logits.requires_grad:
        return torch.zeros_like(inputs)
    loss = F.cross_entropy(logits, classes, reduction="sum")
    return torch.autograd.grad(loss, inputs, retain_graph=True, materialize_grads=True)[0].sign()


def _checked(signs: Tensor) -> Tensor:
    """The sign of NaN is 0, so an attack on a broken victim would quietly change nothing."""
    if not signs.any():
        raise InputError(
            "The victim's gradient is zero or NaN; remove any no_grad, detach or rounding from "
            "--victim, and check that it takes RGB images in [0, 1]."
        )
    return signs
