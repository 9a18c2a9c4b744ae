"""Free pixels under expectation over transformation (Athalye et al., 2018)."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from camolab.attacks.goals import AimedMethod
from camolab.attacks.method import Task
from camolab.attacks.pixels import PixelMethod


class EOT(AimedMethod, PixelMethod):
    """It starts from grey with a little noise."""

    name = "eot"

    @dataclass(frozen=True, kw_only=True)
    class Options(AimedMethod.Options):
        learning_rate: float = 0.12

    def __init__(self, task: Task, options: Options, random: np.random.Generator) -> None:
        super().__init__(task, options, random)
        start = random.uniform(0.4, 0.6, (3, *self.canvas.shape))
        self.pixels = nn.Parameter(torch.tensor(start, dtype=torch.float32))
