"""Do the iterative attacks keep their strength with bf16 gradients? This needs no bf16 hardware.

    python -m benchmarks.bf16_strength RUN

RUN is an fp32 perturb run. Its first images are attacked again with every convolution's inputs,
weights, outputs and gradients rounded to bf16, which is what autocast computes. It times nothing.
"""

import sys
from itertools import islice

import torch

from benchmarks.jpeg_rate import destroyed_by_jpeg
from camolab.attacks.signs import SignAttacks
from camolab.tools.perturbed import PerturbedRun
from camolab.victims import load_classifier


def rounded(values):
    return values.bfloat16().float()


run = PerturbedRun.open(sys.argv[1])
exact, coarse = (load_classifier(run.metrics["victim"], device="cpu") for _ in range(2))
for part in coarse.module.modules():
    if isinstance(part, torch.nn.Conv2d | torch.nn.Linear):
        part.register_forward_pre_hook(lambda _, inputs: rounded(inputs[0]))
        part.register_forward_hook(lambda _, __, output: rounded(output))
        for parameter in part.parameters():
            parameter.data = rounded(parameter.data)

records, results = list(islice(run.records(), 32)), {}
images, labels = run.images("clean", records, "cpu"), torch.tensor([r.label for r in records])
for batch, classes in zip(images.split(4), labels.split(4), strict=True):
    attacks = SignAttacks(lambda inputs, step: (coarse if step else exact).logits(inputs), batch)
    chosen = {"methods": ["bim", "least-likely"], "eps": [2, 4, 16]}
    for method, eps, attacked in attacks.run(classes, attacks.first_logits.argmin(1), **chosen):
        results.setdefault(f"{method}/eps{eps}", []).append(attacked)

print("| Attack | Destroyed by JPEG 20, of successes: fp32 | bf16 |")
for kind, batches in results.items():
    both = run.images(kind, records, "cpu"), torch.cat(batches)
    rates = (destroyed_by_jpeg(exact, images, labels, attacked) for attacked in both)
    print(f"| {kind} |", " | ".join(rates), "|")
