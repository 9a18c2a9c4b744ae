"""Top-k accuracy, and the destruction rate of Kurakin, Goodfellow and Bengio (2016).

    d = Σ C(X)·(1 - C(X_adv))·C(T(X_adv)) / Σ C(X)·(1 - C(X_adv))

C is 1 for a right answer. So d is the share of successful attacks that a transform T undoes.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from camolab.devices import full_precision
from camolab.evaluation.statistics import wilson_interval
from camolab.evaluation.verdicts import check_finite
from camolab.images import check_images, quantise
from camolab.victims import Classifier, load_classifier

CONFIDENT = 0.8


@dataclass(frozen=True)
class Answer:
    """Attributes:
    rank: how many classes come before the true one.
    prediction, confidence: the first class and its probability.
    """

    rank: int
    prediction: int
    confidence: float


@torch.no_grad()
def saved_logits(victim: Classifier, images: Tensor) -> Tensor:
    """The victim's fp32 answer to images as 8-bit files hold them."""
    with full_precision():
        logits = victim.logits(quantise(images))
    check_finite(victim, logits)
    return logits


def grade(logits: Tensor, labels: Tensor) -> list[Answer]:
    order = logits.argsort(dim=1, descending=True, stable=True)
    ranks = (order == labels[:, None].to(order)).byte().argmax(1)
    columns = ranks, order[:, 0], logits.softmax(1).amax(1)
    return list(map(Answer, *(column.tolist() for column in columns)))


def is_prefiltered(clean: Answer, attacked: Answer) -> bool:
    """The paper's second case: right when clean, and confidently wrong even in the top five."""
    return clean.rank == 0 and attacked.rank >= 5 and attacked.confidence >= CONFIDENT


def is_eligible(clean: Answer, attacked: Answer) -> bool:
    """Whether a pair is in any denominator."""
    return any(clean.rank < k <= attacked.rank for k in (1, 5))


@dataclass
class Rate:
    """A destruction rate's two counts."""

    eligible: int = 0
    destroyed: int = 0

    def add(self, destroyed: bool) -> None:
        self.eligible += 1
        self.destroyed += destroyed

    def figures(self) -> dict[str, Any]:
        """The rate and its 95% interval are None for an empty denominator."""
        count = self.eligible
        return {
            "eligible": count,
            "destroyed": self.destroyed,
            "destruction_rate": self.destroyed / count if count else None,
            "interval": list(wilson_interval(self.destroyed, count)) if count else None,
        }


@dataclass
class Tally:
    """Top-1 and top-5 rates, in the average case and the prefiltered one."""

    average: tuple[Rate, Rate] = field(default_factory=lambda: (Rate(), Rate()))
    prefiltered: tuple[Rate, Rate] = field(default_factory=lambda: (Rate(), Rate()))

    def add(self, clean: Answer, attacked: Answer, after: Answer, *, chosen: bool = False) -> None:
        """``chosen`` marks a pair that was picked for its success, and so is not average."""
        cases = [self.average] * (not chosen) + [self.prefiltered] * is_prefiltered(clean, attacked)
        for rates in cases:
            for rate, k in zip(rates, (1, 5), strict=True):
                if clean.rank < k <= attacked.rank:
                    rate.add(after.rank < k)

    def figures(self) -> dict[str, Any]:
        average, prefiltered = (
            top1.figures() | {"top5": top5.figures()}
            for top1, top5 in (self.average, self.prefiltered)
        )
        return average | {"prefiltered": prefiltered}


@dataclass
class Accuracy:
    """Top-1 and top-5 accuracy, counted as answers come."""

    count: int = 0
    top1: int = 0
    top5: int = 0

    def add(self, answer: Answer) -> None:
        self.count += 1
        self.top1 += answer.rank < 1
        self.top5 += answer.rank < 5

    def figures(self) -> dict[str, Any]:
        hits = {"top1": self.top1, "top5": self.top5}
        return {name: n / self.count for name, n in hits.items()} | {
            f"{name}_interval": list(wilson_interval(n, self.count)) for name, n in hits.items()
        }


def destruction_rate(
    victim: str | nn.Module | Classifier,
    images: Tensor,
    labels: Tensor,
    *,
    attack: Callable[[Tensor, Tensor], Tensor],
    transform: Callable[[Tensor], Tensor],
    batch: int = 8,
) -> dict[str, Any]:
    """The figures of one row of ``camolab destruction``, for tensors in memory.

    Args:
        images, labels: ``(N, 3, H, W)`` in [0, 1], and ``(N,)`` classes counted from 0.
        attack: from images and labels to images, as a torchattacks object is.
    """
    model, tally = load_classifier(victim, device=images.device), Tally()
    check_images(images, "images")
    for clean, classes in zip(quantise(images).split(batch), labels.split(batch), strict=True):
        attacked = quantise(check_images(attack(clean.clone(), classes), "The attack"))
        after = check_images(transform(attacked.clone()), "The transform")
        answers = (grade(saved_logits(model, one), classes) for one in (clean, attacked, after))
        for trial in zip(*answers, strict=True):
            tally.add(*trial)
    return tally.figures()
