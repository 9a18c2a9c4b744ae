"""Test the DPA trainer on generated data in PAN's layout. These are not results on PAN.

    python -m benchmarks.dpa_training SPLIT_LISTS

It times one ResNet-50 step beside a reference that takes a backward pass for each level. Then it
trains heads on a frozen ResNet-18, with and without the attention loss, on PAN's own file names.
"""

import sys
import tempfile
import time
from pathlib import Path

import torch

import camolab
from camolab.naturalness import Rating
from camolab.naturalness.backbones import blank_encoder
from camolab.naturalness.losses import Examples
from camolab.naturalness.model import Head
from camolab.naturalness.rated import SPLITS
from camolab.naturalness.training import Recipe, Trainer
from camolab.tools.summary import describe
from tests.naturalness.planted import slow_attention, write_planted


def step_seconds():
    backbone = blank_encoder("resnet50")
    network = torch.nn.Sequential(backbone, Head(backbone.channels, width=0, embedding=1000))
    maps = torch.rand(8, 3, 224, 224), torch.rand(8, 224, 224)
    batch = Examples(maps[0], torch.full((8,), 3.0), torch.full((8, 5), 0.2), maps[1])
    trainer, times = Trainer(network, Recipe()), []
    for _ in range(3):
        start = time.perf_counter()
        trainer.step(batch)
        times.append(time.perf_counter() - start)
    return min(times)


ours, fast = step_seconds(), Rating.attention
Rating.attention = lambda rating: slow_attention(rating, rating.distribution, rating.distribution)
reference, Rating.attention = step_seconds(), fast
print(f"A step: {ours:.2f} s, and {reference:.2f} s for the reference: {reference / ours:.1f}×")

lists = {s: Path(sys.argv[1], f"{s}_data_08_label.txt").read_text().split() for s in SPLITS}
with tempfile.TemporaryDirectory() as folder:
    options = {"frozen": True, "backbone": "timm/resnet18.a1_in1k", "labels": "proxy", "epochs": 5}
    pan = write_planted(Path(folder), lists, size=224)
    result = camolab.train_dpa(pan, Path(folder, "out"), ablation=["full", "rating"], **options)
    print(describe(result.metrics))
