"""How soon the default ``generate`` and a hand-written loop bring DETR down to 10% detection.

    python -m benchmarks.race

The hand-written loop is Adam on pixels, on whole frames, through the stock fp32 model. It is lent
camolab's cached views, which shade faster than PyTorch3D's cached fragments, and its rasterising
is not counted. camolab's is. Judging, on the same 30 unseen views, is outside both clocks.
"""

import time

import torch
from transformers import DetrForObjectDetection

from camolab.attacks.pixels import unlikelihood
from camolab.devices import choose_device, choose_precision
from camolab.evaluation import examine
from camolab.images import quantise
from camolab.networks import Normalise
from camolab.renderer import Mipmap, load_vehicle
from camolab.scenarios import Split, load_scene
from camolab.tools.inputs import open_bench, open_views
from camolab.tools.optimising import prepare
from camolab.tools.settings import GenerateSettings
from camolab.victims import Detections
from camolab.victims.outputs import decode_queries

DEVICE = choose_device()
SETTINGS = GenerateSettings(views=30, precision=choose_precision(DEVICE))
PATIENCE = 2.2


def hand_written(views, victim):
    model = DetrForObjectDetection.from_pretrained(victim.name).eval().requires_grad_(False)
    model = torch.nn.Sequential(Normalise(), model).to(DEVICE)
    torch.manual_seed(0)
    texture = torch.rand(3, *views.vehicle.layout.texture_shape(256), device=DEVICE)
    optimiser = torch.optim.Adam([texture.requires_grad_()], 0.1)
    cached = [shot.view for shot in views]

    def loss(found: Detections, view):
        vehicle = found.scores[:, list(victim.vehicle_classes)].sum(1)
        return unlikelihood((vehicle * (found.overlap(view.box) > 0.3)).max())

    def step():
        batch = [cached[index] for index in torch.randperm(len(cached))[: SETTINGS.batch]]
        paint = Mipmap.from_texture(texture)
        frames = torch.stack([view.shade(paint) for view in batch])
        found = decode_queries(model(frames), frames.shape[2:], background=True)
        optimiser.zero_grad()
        sum(map(loss, found, batch)).backward()
        optimiser.step()
        texture.data.clamp_(0, 1)

    return step, lambda: texture


@torch.no_grad()
def detections(texture, views, victim, enough):
    paint, seen = Mipmap.from_texture(quantise(texture)), 0
    for view in (shot.view for shot in views):
        seen += examine(victim, quantise(view.shade(paint))[None], view.box[None])[0].seen
        if seen > enough:
            break
    return seen


def race(name, step, texture, views, victim, limit):
    spent, steps, allowed = 0, 0, len(views) // 10
    while True:
        start = time.perf_counter()
        for _ in range(10):
            step()
        float(texture().detach().sum())  # Waits for a GPU.
        spent, steps = spent + time.perf_counter() - start, steps + 10
        is_late = spent > limit or steps >= SETTINGS.steps
        seen = detections(texture(), views, victim, len(views) if is_late else allowed)
        if seen <= allowed or is_late:
            print(f"| {name} | {steps} | {spent:.0f} s | {seen / len(views):.0%} |", flush=True)
            return spent


def main():
    bench, vehicle, scene = open_bench(SETTINGS, None, DEVICE), load_vehicle(), load_scene()
    cached = {"cache_bytes": 1 << 30, "device": DEVICE}
    test = open_views(SETTINGS, vehicle, scene, **cached)
    train = open_views(
        SETTINGS, vehicle, scene, split=Split.TRAIN, count=SETTINGS.train_views, **cached
    )
    (victim,), run = bench.victims, prepare(SETTINGS, train, bench)
    print("| Loop | Steps | Time | Detected |\n|---|---|---|---|")
    ours = race("camolab", run.advance, run.method.texture, test, victim, float("inf"))
    race("hand-written", *hand_written(train, victim), test, victim, PATIENCE * ours)


if __name__ == "__main__":
    main()
