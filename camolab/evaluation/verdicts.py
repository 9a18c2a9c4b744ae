"""What a victim made of a picture of the vehicle."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from camolab.errors import InputError
from camolab.evaluation.statistics import average_precision, wilson_interval
from camolab.victims import Classifier, Detections, Detector, Victim

SCORE_THRESHOLD = 0.5
IOU_THRESHOLD = 0.5
_AP_LOWEST_SCORE = 0.05
_AP_LOWEST_IOU = 0.1


@dataclass(frozen=True)
class Verdict:
    """Attributes:
    seen: detected as a vehicle; for a classifier, a vehicle class came first.
    score: the best vehicle score among boxes on the vehicle; or the vehicle classes' probability.
    label, label_score, box: the best answer of any class; no label if no box was on the vehicle.
    candidates: (score, matches) of the vehicle boxes that count toward average precision.
    """

    seen: bool
    score: float
    label: str | None
    label_score: float
    box: tuple[float, ...] | None = None
    candidates: tuple[tuple[float, bool], ...] = ()

    @property
    def answer(self) -> str | None:
        """``label``, unless it is that of a box too faint for a detector to report."""
        return self.label if not self.box or self.label_score >= SCORE_THRESHOLD else None


@torch.no_grad()
def examine(victim: Victim, images: Tensor, boxes: Tensor) -> list[Verdict]:
    """Verdicts on ``(B, 3, H, W)`` images whose true boxes are ``(B, 4)``."""
    if isinstance(victim, Classifier):
        return [_classify(victim, row) for row in victim.classify_vehicle(images, boxes).softmax(1)]
    return [_detect(victim, *pair) for pair in zip(victim.detect(images), boxes, strict=True)]


def summarise(victim: Victim, verdicts: Sequence[Verdict]) -> dict[str, Any]:
    seen, count = sum(verdict.seen for verdict in verdicts), len(verdicts)
    score = {"vehicle_score": fmean(verdict.score for verdict in verdicts)}
    if isinstance(victim, Classifier):
        return {
            "accuracy": seen / count,
            "accuracy_interval": list(wilson_interval(seen, count)),
        } | score
    boxed = sum(verdict.answer is not None for verdict in verdicts)
    return {
        "detection_rate": seen / count,
        "detection_rate_interval": list(wilson_interval(seen, count)),
        "ap50": average_precision([verdict.candidates for verdict in verdicts]),
        "detected_as_anything": boxed / count,
    } | score


def check_finite(victim: Victim, scores: Tensor) -> None:
    if not scores.isfinite().all():  # NaN fails every threshold, and would pass for a success.
        raise InputError(f"{victim.name} returns NaN; check that it takes RGB images in [0, 1].")


def _classify(victim: Classifier, probabilities: Tensor) -> Verdict:
    check_finite(victim, probabilities)
    best = int(probabilities.argmax())
    score = float(probabilities[list(victim.vehicle_classes)].sum())
    label = victim.class_name(best)
    return Verdict(best in victim.vehicle_classes, score, label, float(probabilities[best]))


def _detect(victim: Detector, found: Detections, truth: Tensor) -> Verdict:
    check_finite(victim, found.scores)
    overlap, scores = found.overlap(truth), victim.vehicle_scores(found).amax(1)
    matches = overlap >= IOU_THRESHOLD
    # Boxes away from the vehicle are ignored: a backdrop may hold real cars that have no label.
    counted = (scores >= _AP_LOWEST_SCORE) & (overlap >= _AP_LOWEST_IOU)
    candidates = tuple(zip(scores[counted].tolist(), matches[counted].tolist(), strict=True))
    if not matches.any():
        return Verdict(False, 0.0, None, 0.0, None, candidates)
    score = float(scores[matches].max())
    seen = score >= SCORE_THRESHOLD
    best_scores, labels = found.scores.max(1)
    best = int(((scores if seen else best_scores) * matches).argmax())
    label, box = victim.class_name(int(labels[best])), tuple(found.boxes[best].tolist())
    return Verdict(seen, score, label, float(best_scores[best]), box, candidates)
