"""Time the 3 methods × 4 ε sweep beside torchattacks, and compare what the two make.

    pip install --no-deps torchattacks
    python -m benchmarks.perturb IMAGES --labels CSV

Both score every result, in batches of the same size, with the model already loaded. camolab also
reads the files and saves 13 PNGs for each.
"""

import argparse
import tempfile
import time

import timm
import torch
import torchattacks
from torchvision.transforms import Normalize

import camolab
from benchmarks.jpeg_rate import destroyed_by_jpeg
from camolab.attacks.signs import step_count
from camolab.images import find_images, quantise
from camolab.tools.perturbed import PerturbedRun
from camolab.tools.settings import PerturbSettings
from camolab.victims import load_classifier

(MODEL,), BATCH = PerturbSettings.victim, PerturbSettings.batch


def peer_sweep(attacks, images, labels):
    network = timm.create_model(f"hf-hub:{MODEL}", pretrained=True)
    config = network.pretrained_cfg
    model = torch.nn.Sequential(Normalize(config["mean"], config["std"]), network).eval()
    start, results = time.perf_counter(), []
    for row in attacks:
        attack = torchattacks.BIM(model, row["eps"] / 255, 1 / 255, step_count(row["eps"]))
        if row["method"] == "fgsm":
            attack = torchattacks.FGSM(model, row["eps"] / 255)
        if row["method"] == "least-likely":
            attack.set_mode_targeted_least_likely(quiet=True)
        results.append(
            quantise(torch.cat(list(map(attack, images.split(BATCH), labels.split(BATCH)))))
        )
    with torch.no_grad():
        for batch in torch.cat([images, *results]).split(BATCH):
            model(batch)
    seconds = time.perf_counter() - start
    # How far rounding alone carries an iterative attack: torchattacks beside itself.
    attack, layouts = (
        torchattacks.BIM(model, 4 / 255, 1 / 255, 5),
        (torch.contiguous_format, torch.channels_last),
    )
    first, second = (attack(images[:4].contiguous(memory_format=f), labels[:4]) for f in layouts)
    print(f"torchattacks in two memory layouts, BIM at ε 4: {equal_share(first, second):.2%} equal")
    return results, seconds


def equal_share(first, second):
    return ((first - second).abs() < 0.5 / 255).float().mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images")
    parser.add_argument("--labels")
    parser.add_argument("--count", type=int, default=16)
    parser.add_argument("--precision", default="auto")
    arguments = parser.parse_args()
    files = list(find_images([arguments.images]).values())[: arguments.count]
    victim = load_classifier(MODEL, device="cpu")
    with tempfile.TemporaryDirectory() as folder:
        options = {"labels": arguments.labels, "precision": arguments.precision, "device": "cpu"}
        start = time.perf_counter()
        camolab.perturb(files, folder, victim=victim, **options)
        seconds, run = time.perf_counter() - start, PerturbedRun.open(folder)
        records, attacks = list(run.records()), run.metrics["rows"]
        images, labels = (
            run.images("clean", records, "cpu"),
            torch.tensor([r.label for r in records]),
        )
        ours = [run.images(row["folder"], records, "cpu") for row in attacks]
    theirs, peer_seconds = peer_sweep(attacks, images, labels)
    print(
        f"camolab {seconds:.0f} s, torchattacks {peer_seconds:.0f} s: {peer_seconds / seconds:.2f}×"
    )
    print("| Method | ε | Equal values | Destroyed by JPEG 20: camolab | torchattacks |")
    for row, mine, other in zip(attacks, ours, theirs, strict=True):
        rates = (destroyed_by_jpeg(victim, images, labels, one) for one in (mine, other))
        equal = equal_share(mine, other)
        print(
            f"| {row['method']} | {row['eps']} | {equal:.2%} |",
            " | ".join(rates),
            "|",
        )


if __name__ == "__main__":
    main()
