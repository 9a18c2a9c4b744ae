"""Free pixels under expectation over transformation (Athalye et al., 2018)."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from camolab.attacks.method import Method
from camolab.errors import check_range
from camolab.renderer import Canvas


class EOT(Method):
    """Every texel is free. It starts from grey with a little noise."""

    name = "eot"

    @dataclass(frozen=True, kw_only=True)
    class Options(Method.Options):
        learning_rate: float = 0.12

        def __post_init__(self) -> None:
            check_range("--option learning_rate", self.learning_rate, 1e-6, 1)

    def __init__(self, canvas: Canvas, options: Options, random: np.random.Generator) -> None:
        super().__init__(canvas, options, random)
        start = random.uniform(0.4, 0.6, (3, *canvas.shape))
        self.pixels = nn.Parameter(torch.tensor(start, dtype=torch.float32))

    def texture(self) -> Tensor:
        return self.canvas.pad(self.pixels)

    def project(self, progress: float) -> None:
        self.pixels.clamp_(0, 1)
