"""Fitting DPA to rated images: the whole network, or a head on a frozen backbone."""

import copy
import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from tqdm import tqdm

from camolab.checkpoints import restore_state, save_state
from camolab.errors import InputError
from camolab.naturalness.agreement import correlations
from camolab.naturalness.backbones import Backbone
from camolab.naturalness.losses import Examples, dpa_loss
from camolab.naturalness.shared_norm import SharedBatchNorm
from camolab.team import ALONE, Part, Team

_STEADINESS = 30.0


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The defaults are the paper's, for the whole network.

    Attributes:
        anneal: raise and lower the learning rate once, as a new head needs.
        released: use the released code's losses.
    """

    epochs: int = 20
    batch: int = 8
    learning_rate: float = 3e-5
    weight_decay: float = 0.0
    anneal: bool = False
    ablation: str = "full"
    released: bool = False
    seed: int = 0


HEAD_RECIPE = Recipe(batch=32, learning_rate=3e-3, weight_decay=0.05, anneal=True)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Layers draw their first weights, and their dropout, from torch's global generator."""
    with torch.random.fork_rng(devices=range(torch.cuda.device_count())):
        torch.manual_seed(seed)
        yield


@torch.no_grad()
def extract_features(backbone: Backbone, pictures: Tensor, *, progress: bool = False) -> Tensor:
    """Half-precision maps of ``(N, 3, 224, 224)`` uint8 pictures, on the pictures' device."""
    device = backbone.normalise.mean.device
    batches = tqdm(pictures.split(16), backbone.name, disable=not progress)
    return torch.cat([backbone(b.to(device) / 255).half().to(pictures.device) for b in batches])


class Trainer(nn.Module):
    """Attributes:
    network: from ``Examples.inputs`` to a rating.
    best: its copy from the epoch with the highest validation SROCC, or else the last.
    team: the processes that share each batch.
    """

    def __init__(self, network: nn.Module, recipe: Recipe, team: Team = ALONE) -> None:
        super().__init__()
        self.team = team
        self.network, self.best, self.recipe = network, copy.deepcopy(network), recipe
        self.device = next(network.parameters()).device
        self.optimiser = torch.optim.AdamW(
            network.parameters(), recipe.learning_rate, weight_decay=recipe.weight_decay, fused=True
        )
        self.history: list[dict[str, Any]] = []

    def fit(
        self,
        train: Examples,
        valid: Examples | None = None,
        *,
        checkpoint: Path | None = None,
        progress: bool = False,
    ) -> None:
        """With a checkpoint, each epoch is saved, and an earlier call's are not done again."""
        if checkpoint is not None and self.team.lead(checkpoint.exists):
            self.history = restore_state(checkpoint, self, self.optimiser)
        epochs, steps = self.recipe.epochs, math.ceil(len(train) / self.recipe.batch)
        done = len(self.history) * steps
        with tqdm(desc="training", total=epochs * steps, initial=done, disable=not progress) as bar:
            for epoch in range(len(self.history), epochs):
                random, losses = np.random.default_rng([self.recipe.seed, epoch]), []
                order = torch.from_numpy(random.permutation(len(train)))
                with seeded(int(random.integers(2**31))):
                    for index, rows in enumerate(order.tensor_split(steps)):
                        share = (epoch + (index + 0.5) / steps) / epochs
                        part = self.team.part(len(rows))
                        batch = train.batch(rows[part.rows], self.device)
                        losses.append(self.step(batch, share, part))
                        bar.update()
                self._close_epoch(torch.stack(losses).mean().item(), valid)
                if checkpoint is not None and self.team.leads:
                    save_state(checkpoint, self, self.optimiser, self.history)

    def step(self, batch: Examples, share: float = 0.5, part: Part | None = None) -> Tensor:
        """One update, ``share`` of the way through training, on this process's part of a batch."""
        recipe, part = self.recipe, part or ALONE.part(len(batch))
        with SharedBatchNorm(part) if part.team.size > 1 else nullcontext():
            rating = self.network.train()(batch.inputs)
            loss = dpa_loss(rating, batch, ablation=recipe.ablation, released=recipe.released)
            if batch.twins is not None:
                twins = self.network(batch.twins).score
                loss = loss + _STEADINESS * F.mse_loss(twins, rating.score)
        if recipe.anneal:
            height = min(share / 0.2, (1 + math.cos(math.pi * share)) / 2)
            self.optimiser.param_groups[0]["lr"] = recipe.learning_rate * height
        self.optimiser.zero_grad()
        loss = loss * part.weight
        loss.backward()
        gradients = [p.grad for p in self.network.parameters() if p.grad is not None]
        loss, *sums = part.team.sum([loss.detach(), *gradients])
        for gradient, total in zip(gradients, sums, strict=True):
            gradient.copy_(total)
        self.optimiser.step()
        return loss

    @property
    def best_epoch(self) -> int:
        """Counted from 1. The later of equals wins, and an undefined SROCC is the lowest."""
        ranks = [(-2 if e["srocc"] is None else e["srocc"], e["epoch"]) for e in self.history]
        return max(ranks)[1]

    @torch.no_grad()
    def _close_epoch(self, loss: float, valid: Examples | None) -> None:
        if not math.isfinite(loss):
            raise InputError("The training loss is not finite; lower --learning-rate.")
        srocc = None
        if valid is not None:
            batches = (
                valid.batch(rows, self.device) for rows in torch.arange(len(valid)).split(16)
            )
            scores = torch.cat([self.network.eval()(batch.inputs).score for batch in batches])
            srocc = correlations(scores.cpu().numpy(), valid.scores.numpy())["srocc"]
        self.history.append({"epoch": len(self.history) + 1, "loss": loss, "srocc": srocc})
        if self.best_epoch == len(self.history):
            self.best.load_state_dict(self.network.state_dict())
