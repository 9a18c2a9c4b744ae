"""CAMOU (Zhang et al., ICLR 2019): a black-box search for a repeated tile."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from camolab.attacks.method import Method, Task
from camolab.attacks.step import Step
from camolab.devices import send
from camolab.errors import InputError, check_range

_CONTEXT_SIZE = 64
_FIT_STEPS, _FIT_TILES = 25, 64


class Clone(nn.Module):
    """Predicts the logit of a victim's score from a tile, a background and a foreground."""

    def __init__(self, tile: int) -> None:
        super().__init__()
        self.tile, self.background, self.foreground = (
            _branch(round(math.log2(side)) - 2) for side in (tile, _CONTEXT_SIZE, _CONTEXT_SIZE)
        )
        self.join = nn.Sequential(nn.Conv2d(12, 4, 3), nn.Flatten(), nn.Linear(16, 1))

    def forward(self, tiles: Tensor, context: Tensor) -> Tensor:
        """``(N, 3, m, m)`` tiles under ``(T, 6, 64, 64)`` transformations give ``(N, T)``."""
        scenes = torch.cat([self.background(context[:, :3]), self.foreground(context[:, 3:])], 1)
        paints = self.tile(2 * tiles - 1).repeat_interleave(len(context), 0)
        return self.join(torch.cat([paints, scenes.repeat(len(tiles), 1, 1, 1)], 1)).view(
            len(tiles), -1
        )


def _branch(blocks: int) -> nn.Module:
    layers: list[nn.Module] = []
    for index in range(blocks):
        layers += [
            nn.Conv2d(4 if index else 3, 4, 3, padding=1),
            nn.LeakyReLU(0.3),
            nn.MaxPool2d(2),
        ]
    return nn.Sequential(*layers)


class CAMOU(Method):
    """Query tiles, fit a clone to their scores, descend through the clone, and query again.

    A round scores one tile under a fixed set of views. The first rounds draw tiles at random.
    The victim is never asked for a gradient, and the result is the tile that really scored best.
    """

    name = "camou"

    @dataclass(frozen=True, kw_only=True)
    class Options(Method.Options):
        learning_rate: float = 0.25
        tile: int = 16
        cell: float = 0.12
        views: int = 8
        random_share: float = 0.4

    def __init__(self, task: Task, options: Options, random: np.random.Generator) -> None:
        super().__init__(task, options, random)
        check_range("--option views", options.views, 1, len(task.views))
        check_range("--option cell", options.cell, 0.01, 2)
        if options.tile not in (8, 16, 32, 64):
            raise InputError(f"--option tile is {options.tile}; give 8, 16, 32 or 64.")
        self._round_steps = math.ceil(options.views / task.batch)
        rounds = task.steps // self._round_steps
        if not rounds:
            raise InputError(f"CAMOU scores one tile in {self._round_steps} steps; raise --steps.")
        self._random_rounds = max(round(options.random_share * rounds), 1)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(int(random.integers(2**31)))
            self.clone = Clone(options.tile)
        # Every slot starts random; proposals replace the later ones. One spare ends the last round.
        tiles = random.random((rounds + 1, 3, options.tile, options.tile), np.float32)
        self.tiles: Tensor = nn.Buffer(torch.from_numpy(tiles))
        self.tile = nn.Parameter(self.tiles[0].clone())
        self.scores: Tensor = nn.Buffer(torch.zeros(rounds + 1, options.views))
        self.penalties: Tensor = nn.Buffer(torch.zeros(rounds + 1))
        self._taken = 0
        context = torch.stack([self._context(index) for index in range(options.views)])
        self.context: Tensor = nn.Buffer(context, persistent=False)

    @property
    def rounds_done(self) -> int:
        return self._taken // self._round_steps

    def get_extra_state(self) -> Tensor:
        return torch.tensor(self._taken)

    def set_extra_state(self, state: Tensor) -> None:
        self._taken = int(state)

    def start_from(self, earlier: Self) -> None:
        self.tiles[0] = self.tile.copy_(earlier._best())

    def texture(self) -> Tensor:
        return self._repeat(self.tile)

    def final_texture(self) -> Tensor:
        return self._repeat(self._best())

    def parameter_groups(self) -> Iterable[dict[str, Any]]:
        return [{"params": [self.tile], "lr": self.options.learning_rate}]

    def choose_views(self, number: int) -> Sequence[int]:
        start = number % self._round_steps * self.task.batch
        return range(start, min(start + self.task.batch, self.options.views))

    def render(self, step: Step, texture: Tensor) -> Tensor:
        return step.render(self._repeat(self.tiles[self.rounds_done]))

    def loss(self, step: Step, texture: Tensor, frames: Tensor) -> Tensor:
        with torch.no_grad():
            step.sightings(frames)
        self.scores[self.rounds_done, step.indices[0] : step.indices[-1] + 1] = step.beliefs()
        self.penalties[self.rounds_done].fill_(step.shortfall)
        return F.softplus(self.clone(self.tile[None], self.context)).mean()

    def project(self, progress: float) -> None:
        self.tile.clamp_(0, 1)
        self._taken += 1
        done = self.rounds_done
        if self._taken % self._round_steps:
            return
        if done < self._random_rounds or done == len(self.tiles) - 1:
            self.tile.copy_(self.tiles[done])
            return
        self._fit(done, _FIT_STEPS * (8 if done == self._random_rounds else 1))
        if done == self._random_rounds:  # The search sets out from the best tile, next round.
            self.tile.copy_(self._best())
        else:
            self.tiles[done] = self.tile

    def _best(self) -> Tensor:
        done = max(self.rounds_done, 1)
        return self.tiles[(self.scores.mean(1) + self.penalties)[:done].argmin(0, True)][0]

    @torch.enable_grad()
    def _fit(self, done: int, steps: int) -> None:
        optimiser = torch.optim.Adam(self.clone.parameters(), 0.005, weight_decay=1e-4)
        random = np.random.default_rng(done)
        for _ in range(steps):
            rows = send(torch.from_numpy(random.permutation(done)[:_FIT_TILES]), self.tile.device)
            optimiser.zero_grad()
            F.binary_cross_entropy_with_logits(
                self.clone(self.tiles[rows], self.context), self.scores[rows]
            ).backward()
            optimiser.step()

    def _repeat(self, tile: Tensor) -> Tensor:
        texels = max(round(self.options.cell / self.canvas.texel_size), 1)
        rows, columns = (
            torch.arange(side, device=tile.device) // texels % len(tile[0])
            for side in self.canvas.shape
        )
        return tile.index_select(1, rows).index_select(2, columns)

    def _context(self, index: int) -> Tensor:
        view = self.task.views[index].view
        image, mask = view.shade(), view.mask
        return F.adaptive_avg_pool2d(torch.cat([image * (1 - mask), image * mask]), _CONTEXT_SIZE)
