"""Print a run, rasterise it with Poppler, photograph each page synthetically, and scan it back.

python -m benchmarks.scanning RUN --method bim --eps 16,8,4
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

import camolab
from camolab.images import read_image, save_image
from camolab.tools.arguments import integers, names
from camolab.tools.perturbed import PerturbedRun
from camolab.tools.summary import describe
from tests.photography import misalignment, photograph

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("run")
parser.add_argument("--method", type=names, default=[])
parser.add_argument("--eps", type=integers, default=[])
parser.add_argument("--keep", help="a folder for the photographs and the report")
arguments = parser.parse_args()
run, random = PerturbedRun.open(arguments.run), np.random.default_rng(0)

with tempfile.TemporaryDirectory() as scratch:
    folder = Path(arguments.keep or scratch)
    start = time.perf_counter()
    camolab.print_run(run.folder, folder / "print", method=arguments.method, eps=arguments.eps)
    printing = time.perf_counter() - start
    for pdf in sorted(folder.glob("print/sheets/*.pdf")):
        subprocess.run(["pdftoppm", "-r", "600", pdf, f"{scratch}/page"], check=True)
        for page in sorted(Path(scratch).glob("page*.ppm")):
            tilt, side = 30 * random.random() ** 0.5, int(random.choice([2400, 3200, 4000]))
            drawn = cv2.resize(read_image(page), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
            photo = photograph(drawn, random, tilt=tilt, side=side)
            save_image(folder / "photos" / f"{pdf.stem}-{page.stem}.jpg", photo)
            page.unlink()
    start = time.perf_counter()
    metrics = camolab.scan(folder / "photos", folder / "scan", run=run.folder).metrics
    scanning, records = time.perf_counter() - start, list(run.records())
    offsets = [
        misalignment(
            read_image(path), run.picture("clean", records[int(path.stem.split("-")[1][5:])])
        )
        for path in folder.glob("scan/crops/*/*-clean.png")
    ]
print(describe(metrics))
print(f"print took {printing:.0f} s, and scan {scanning:.0f} s.")
print(
    f"{len(offsets)} crops, off by: median {np.median(offsets):.2f} px, worst {max(offsets):.2f}."
)
