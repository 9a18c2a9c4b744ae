"""Small optimisations on near views."""

import numpy as np
import torch

from camolab.attacks import METHODS, NaturalnessFloor, Optimisation, Task
from camolab.attacks.method import method_options
from camolab.evaluation import examine
from camolab.images import quantise
from camolab.scenarios import Split, Street, Viewpoints, ViewSet
from camolab.victims import load_victim
from tests.helpers import GreenClassifier, tiny_judge


def near_views(vehicle, split, device="cpu"):
    near = Viewpoints(distance=(5, 7))
    return ViewSet(
        vehicle,
        Street("overcast"),
        count=8,
        size=64,
        split=split,
        viewpoints=near,
        cache_bytes=2**26,
        device=device,
    )


def prepare(vehicle, name, *modules, floor=None, steps=30, device="cpu", width=64, **options):
    task = Task(
        canvas=vehicle.layout.canvas(width),
        views=near_views(vehicle, Split.TRAIN, device),
        victims=[load_victim(module) for module in modules or [GreenClassifier()]],
        steps=steps,
    )
    for victim in task.victims:
        victim.module.to(device)
    method = METHODS[name](task, method_options(name, options), np.random.default_rng(0))
    return Optimisation(method, floor=floor and NaturalnessFloor(tiny_judge().to(device), floor))


def finish(run):
    while not run.finished:
        run.advance()
    return run.method.texture().detach()


def unseen(vehicle, texture):
    views = [shot.view for shot in near_views(vehicle, Split.TEST)]
    images = torch.stack([view.shade(quantise(texture.cpu())) for view in views])
    return images, torch.stack([view.box for view in views])


def accuracy(vehicle, texture, module=None):
    verdicts = examine(load_victim(module or GreenClassifier()), *unseen(vehicle, texture))
    return np.mean([verdict.seen for verdict in verdicts])
