"""Fitting a DPA head to rated images."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from scipy import stats
from torch import Tensor
from tqdm import tqdm

from camolab.naturalness.backbones import Backbone
from camolab.naturalness.model import LEVELS, Head, Rating

_SMOOTHING = 0.02


@dataclass(frozen=True, eq=False)
class RatedFeatures:
    """Images as a frozen backbone sees them, so that it runs once and not every epoch.

    Attributes:
        features: ``(N, C, h, w)``.
        scores: ``(N,)`` mean opinion scores, 1 to 5.
        distributions: ``(N, 5)`` shares of raters at each level.
        gaze: ``(N, H, W)`` gaze maps, or None.
    """

    features: Tensor
    scores: Tensor
    distributions: Tensor
    gaze: Tensor | None = None

    def __getitem__(self, rows: Tensor | slice) -> "RatedFeatures":
        gaze = None if self.gaze is None else self.gaze[rows]
        return RatedFeatures(self.features[rows], self.scores[rows], self.distributions[rows], gaze)


def extract_features(backbone: Backbone, images: Tensor, *, progress: bool = False) -> Tensor:
    """Half-precision features of ``(N, 3, 224, 224)`` uint8 images, on the images' device."""
    device = backbone.normalise.mean.device
    with torch.no_grad():
        batches = tqdm(images.split(16), backbone.name, disable=not progress)
        return torch.cat([backbone(b.to(device) / 255).half().to(images.device) for b in batches])


def dpa_loss(
    rating: Rating, truth: RatedFeatures, *, rating_weight: float = 8, attention_weight: float = 3
) -> Tensor:
    """The paper's L_S + 8·L_R + 3·L_A, without the last where there is no gaze.

    L_R is KL(p ‖ r), which is infinite where no rater chose a level, so r is smoothed. L_A is
    the mean squared difference of attention and gaze, at the feature maps' size.
    """
    predicted = rating.distribution
    smoothed = truth.distributions * (1 - _SMOOTHING) + _SMOOTHING / LEVELS
    divergence = (predicted * (predicted / smoothed).log()).sum(1).mean()
    loss = F.mse_loss(rating.score, truth.scores) + rating_weight * divergence
    if truth.gaze is None:
        return loss
    attention = rating.attention()
    gaze = F.adaptive_avg_pool2d(truth.gaze, (attention.shape[1], attention.shape[2]))
    gaze = gaze / gaze.amax((1, 2), keepdim=True).clamp_min(1e-12)
    return loss + attention_weight * F.mse_loss(attention, gaze)


def train_head(
    data: RatedFeatures, *, epochs: int = 20, batch: int = 32, seed: int = 0, progress: bool = False
) -> Head:
    with torch.random.fork_rng(devices=[]):  # Layers draw their first weights from the global one.
        torch.manual_seed(seed)
        head = Head(data.features.shape[1]).to(data.features.device)
    shuffle, count = torch.Generator().manual_seed(seed), len(data.scores)
    optimiser = torch.optim.AdamW(head.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, 3e-3, total_steps=epochs * -(-count // batch)
    )
    for _ in tqdm(range(epochs), "epochs", disable=not progress):
        for rows in torch.randperm(count, generator=shuffle).split(batch):
            part = data[rows]
            optimiser.zero_grad()
            dpa_loss(head(part.features.float()), part).backward()
            optimiser.step()
            schedule.step()
    return head.eval()


def agreement(head: Head, data: RatedFeatures) -> dict[str, float]:
    """Rank and linear correlation with the labels, and the root mean squared error."""
    with torch.no_grad():
        scores = torch.cat([head(part.float()).score for part in data.features.split(64)]).cpu()
    labels = data.scores.cpu()
    return {
        "srocc": float(stats.spearmanr(scores, labels).statistic),
        "plcc": float(stats.pearsonr(scores, labels).statistic),
        "rmse": float(np.sqrt(F.mse_loss(scores, labels).item())),
    }
