"""How a score depends on one factor: means, one-way ANOVA and Tukey's test."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
from scipy import stats

MAX_LEVELS = 24


def group_by(levels: Sequence[str], values: np.ndarray) -> dict[str, np.ndarray]:
    """In numerical order if the levels are numbers."""
    try:
        order = sorted(set(levels), key=lambda level: float(level.replace(",", ".")))
    except ValueError:
        order = sorted(set(levels))
    return {level: values[np.array(levels) == level] for level in order}


def mean_interval(values: np.ndarray) -> dict[str, Any]:
    """With Student's 95% interval, which one value does not have."""
    mean, count = float(np.mean(values)), len(values)
    if count < 2:
        return {"images": count, "mean": mean, "interval": None}
    half = float(stats.t.ppf(0.975, count - 1) * stats.sem(values))
    return {"images": count, "mean": mean, "interval": [mean - half, mean + half]}


def analyse_factor(groups: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """The tests use levels with two or more images, and are None if those do not vary."""
    result: dict[str, Any] = {
        "levels": {k: mean_interval(v) for k, v in groups.items()},
        "anova": None,
        "tukey": [],
    }
    usable = {level: values for level, values in groups.items() if len(values) > 1}
    if len(usable) < 2 or not any(np.ptp(values) for values in usable.values()):
        return result
    anova, tukey = stats.f_oneway(*usable.values()), stats.tukey_hsd(*usable.values())
    count, bounds = sum(map(len, usable.values())), tukey.confidence_interval()
    degrees = [len(usable) - 1, count - len(usable)]
    return result | {
        "anova": {"f": float(anova.statistic), "p": float(anova.pvalue), "degrees": degrees},
        "tukey": [
            {
                "levels": [first, second],
                "difference": float(tukey.statistic[i, j]),
                "interval": [float(bounds.low[i, j]), float(bounds.high[i, j])],
                "p": float(tukey.pvalue[i, j]),
            }
            for (i, first), (j, second) in combinations(enumerate(usable), 2)
        ],
    }
