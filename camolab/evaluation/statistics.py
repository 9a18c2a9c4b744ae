"""Rates, their intervals, and average precision."""

import math
from collections.abc import Sequence

import numpy as np

_Z = 1.959964


def wilson_interval(successes: int, trials: int) -> tuple[float, float]:
    """The 95% Wilson score interval, which stays honest at rates near 0 and 1."""
    middle = (successes + _Z**2 / 2) / (trials + _Z**2)
    half = _Z * math.sqrt(successes * (trials - successes) / trials + _Z**2 / 4) / (trials + _Z**2)
    return (middle - half if successes else 0.0), (middle + half if successes < trials else 1.0)


def average_precision(images: Sequence[Sequence[tuple[float, bool]]]) -> float:
    """The area under the interpolated precision-recall curve, for one true object in each image.

    Args:
        images: for each image, its boxes as (score, whether it matches the object). The best
            match is the true positive; further ones are duplicates and count against.
    """
    ranked = []
    for boxes in images:
        found = False
        for score, matches in sorted(boxes, reverse=True):
            ranked.append((score, matches and not found))
            found |= matches
    if not ranked:
        return 0.0
    hits = np.array([hit for _, hit in sorted(ranked, key=lambda box: -box[0])])
    precision = hits.cumsum() / np.arange(1, len(hits) + 1)
    return float(np.maximum.accumulate(precision[::-1])[::-1][hits].sum() / len(images))
