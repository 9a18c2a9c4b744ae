"""Fit the print-photo simulation to half of Kurakin et al.'s Table 3, and test it on the rest.

    camolab perturb IMAGES --labels CSV --out RUN
    python benchmarks/print_photo.py RUN

One number is fitted, the lens's blur, on the average case's top-1 cells at ε = 16 and 4.
"""

import argparse
import tempfile

import numpy as np

import camolab
from camolab.scenarios.print_photo import PrintPhoto
from camolab.victims import load_classifier

# Average-case destruction rates in per cent, top-1 and top-5, at ε = 16, 8, 4 and 2.
PAPER = {
    "fgsm": [(12.5, 40.0), (33.3, 40.0), (46.7, 65.9), (61.1, 63.2)],
    "bim": [(40.4, 69.4), (52.1, 90.5), (52.4, 82.6), (71.7, 81.5)],
    "least-likely": [(72.2, 85.1), (86.3, 94.6), (90.3, 93.9), (82.1, 93.9)],
}
FITTED, HELD_OUT = (16, 4), (8, 2)


def errors(run, victim, softness, eps):
    """``(cells, 2)`` simulated less published, in points."""
    chain, random = PrintPhoto(softness=softness), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        options = {"victim": victim, "eps": eps, "transform": lambda images: chain(images, random)}
        rows = camolab.destruction(run, folder, **options).metrics["rows"]
    ours = [[row["destruction_rate"], row["top5"]["destruction_rate"]] for row in rows]
    published = [PAPER[row["method"]][(16, 8, 4, 2).index(row["eps"])] for row in rows]
    return 100 * np.array(ours) - published


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("--softness", type=float, nargs="+", default=[1.0, 1.5, 2.0, 2.5])
    arguments = parser.parse_args()
    victim, fits = load_classifier("timm/inception_v3.tv_in1k"), {}
    for softness in arguments.softness:
        gaps = errors(arguments.run, victim, softness, FITTED)[:, 0]
        fits[softness] = np.abs(gaps).mean()
        print(f"softness {softness}: {gaps.round(0)}, mean error {fits[softness]:.1f}", flush=True)
    best = min(fits, key=fits.get)
    top1, top5 = np.abs(errors(arguments.run, victim, best, HELD_OUT)).mean(0)
    print(f"At {best}, the held-out cells are off by {top1:.1f} (top-1) and {top5:.1f} (top-5).")


if __name__ == "__main__":
    main()
