"""How well a scorer agrees with ratings, and an attention map with gaze."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np
import torch.nn.functional as F
from scipy import stats
from torch import Tensor

_GAZE_CELLS = 7


def correlations(scores: np.ndarray, truth: np.ndarray) -> dict[str, float | None]:
    """Rank and linear correlation; None for under three images, or where either is constant."""
    if len(scores) < 3 or not np.ptp(scores) or not np.ptp(truth):
        return {"srocc": None, "plcc": None}
    return {
        "srocc": float(stats.spearmanr(scores, truth).statistic),
        "plcc": float(np.corrcoef(scores, truth)[0, 1]),
    }


def gaze_similarity(attention: Tensor, gaze: Tensor) -> np.ndarray:
    """``(N,)`` S_C: the cosine of the two maps at 7 × 7. NaN for an image with no gaze."""
    ours, theirs = (
        F.adaptive_avg_pool2d(x.float(), _GAZE_CELLS).flatten(1) for x in (attention, gaze)
    )
    return np.where(theirs.any(1), F.cosine_similarity(ours, theirs), np.nan)


def agreement(
    scores: np.ndarray, truth: np.ndarray, groups: Sequence[str], similarity: np.ndarray | None
) -> dict[str, Any]:
    """Over all images; for each baseline; and the mean over baselines, which the paper reports."""

    def figures(rows: np.ndarray) -> dict[str, Any]:
        known = [] if similarity is None else similarity[rows & ~np.isnan(similarity)].tolist()
        return correlations(scores[rows], truth[rows]) | {
            "s_c": _mean(known),
            "images": int(rows.sum()),
        }

    each = {group: figures(np.array(groups) == group) for group in sorted(set(groups))}
    means = {key: _mean([one[key] for one in each.values()]) for key in ("srocc", "plcc", "s_c")}
    return figures(np.ones(len(scores), bool)) | {"baseline_mean": means, "by_baseline": each}


def _mean(values: Sequence[float | None]) -> float | None:
    defined = [value for value in values if value is not None]
    return fmean(defined) if defined else None
