"""DPA's three losses, as its paper gives them and as its released code does."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from camolab.naturalness.model import LEVELS, Rating

# Whether each has the rating term, with its prototypes, and the attention term.
ABLATIONS = {
    "full": (True, True),
    "rating": (True, False),
    "attention": (False, True),
    "regression": (False, False),
}
_SMOOTHING = 0.02


@dataclass(frozen=True, eq=False)
class Examples:
    """Attributes:
    inputs: ``(N, 3, 224, 224)`` uint8 pictures, or a frozen backbone's ``(N, C, h, w)`` maps.
    scores: ``(N,)`` mean opinion scores, 1 to 5.
    distributions: ``(N, 5)`` shares of raters at each level.
    gaze: ``(N, 224, 224)`` maps with a peak of 1, or all zero where an image has none.
    twins: the inputs again, after changes that should not move a score.
    """

    inputs: Tensor
    scores: Tensor
    distributions: Tensor
    gaze: Tensor | None = None
    twins: Tensor | None = None

    def __len__(self) -> int:
        return len(self.scores)

    def batch(self, rows: Tensor, device: torch.device) -> "Examples":
        """Some rows, as floats on a device."""

        def take(column: Tensor) -> Tensor:
            return column[rows].to(device).float() / (255 if column.dtype == torch.uint8 else 1)

        return Examples(**{k: take(v) for k, v in vars(self).items() if v is not None})


def dpa_loss(rating: Rating, truth: Examples, *, ablation: str = "full", released: bool) -> Tensor:
    """L_S + 8·L_R + 3·L_A, or the released code's L_S + 3·L_R + 8·L_A.

    The paper's L_R is KL(p ‖ r), which is infinite where no rater chose a level, so r is smoothed.
    Its L_A is taken at the feature maps' size. The code's L_R is KL(r ‖ p), averaged over levels.
    """
    has_rating, has_attention = ABLATIONS[ablation]
    predicted, human = rating.distribution, truth.distributions
    loss = F.mse_loss(rating.score, truth.scores)
    if has_rating and released:
        loss = loss + 3 * F.kl_div(predicted.log(), human, reduction="none").mean()
    elif has_rating:
        smoothed = human * (1 - _SMOOTHING) + _SMOOTHING / LEVELS
        loss = loss + 8 * (predicted * (predicted / smoothed).log()).sum(1).mean()
    if truth.gaze is None or not has_attention:
        return loss
    attention = rating.released_attention(human) if released else rating.attention()
    gaze = F.adaptive_avg_pool2d(truth.gaze, (attention.shape[1], attention.shape[2]))
    peaks = gaze.amax((1, 2), keepdim=True)
    errors = (attention - gaze / peaks.clamp_min(1e-12)).square() * (peaks > 0)
    return loss + (8 if released else 3) * errors.mean()
