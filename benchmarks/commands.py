"""Time the commands on small and on large inputs, each in a process of its own.

    python -m benchmarks.commands DATA [PATTERN]

The victim is a tiny network, so that these are camolab's own costs. The call is what the Python
function takes once its modules are imported. PATTERN picks rows, by regular expression.
"""

import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.command_inputs import AFTER, make_inputs

CHILD = """
import json, re, sys, time, camolab
from camolab.tools.cli import build_parser, main
getattr(camolab, build_parser().parse_args(sys.argv[1:]).function)
start = time.perf_counter()
status = main(sys.argv[1:])
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
print(json.dumps([time.perf_counter() - start, peak * 1024]))
sys.exit(status)
"""
SEES_CARS = "--victim tests.helpers:GreenClassifier"
CLASSIFIES = "--victim tests.helpers:TextureClassifier"
FROZEN = "--frozen --backbone timm/resnet18.a1_in1k --labels proxy --epochs 5"
SHORT = f"{SEES_CARS} --steps 10 --views 4"
# A name for the output, what it shows, and the command. @ is the working folder.
ROWS = [
    ("run", "10 steps, 4 views", f"generate {SHORT}"),
    ("", "at 1280²", f"generate {SHORT} --size 1280"),
    ("", "500,000 faces", f"generate {SHORT} --vehicle @/500000.obj"),
    ("", "a 4096-texel texture", f"generate {SHORT} --method eot --texture-size 4096"),
    ("", "a set of 500 frames", f"generate {SHORT} --vehicle @/audi --scene @/frames500"),
    ("", "a set of 5,000 frames", f"generate {SHORT} --vehicle @/audi --scene @/frames5000"),
    ("", "2 methods", f"compare {SHORT} --method livery,eot"),
    ("", "10 views", f"evaluate @/run {SEES_CARS} --views 10"),
    ("", "100 views", f"evaluate @/run {SEES_CARS} --views 100"),
    ("", "40 views", "render"),
    ("", "400 views", "render --views 400"),
    ("", "40 views at 1280²", "render --size 1280"),
    ("", "40 views, 50,000 faces", "render --vehicle @/50000.obj"),
    ("", "40 views, 500,000 faces", "render --vehicle @/500000.obj"),
    ("", "per-face texture", "export @/run"),
    ("", "for Unreal", "carla export @/run"),
    ("few", "500 images", f"perturb @/images500 {CLASSIFIES} --method bim --eps 4"),
    ("", "5,000 images", f"perturb @/images5000 {CLASSIFIES} --method bim --eps 4"),
    ("", "500 images", f"destruction @/few {CLASSIFIES} --transform jpeg:50"),
    ("", "wrap at 1:10", "print @/run"),
    ("sheets", "10 sheets", "print @/few --pairs 30"),
    ("", "10 photographs of 4,000 pixels", f"scan @/photos --run @/few {CLASSIFIES}"),
    ("", "500 images", "score @/images500"),
    ("", "a ResNet-50", "dpa import @/best.pth"),
    ("", "50 images, frozen ResNet-18", f"dpa train @/rated50.csv {FROZEN}"),
    ("", "500 images, frozen ResNet-18", f"dpa train @/rated500.csv {FROZEN}"),
    ("", "500 images", "dpa test @/rated500.csv"),
    ("study", "72 pictures", "study build @/run --grid small"),
    ("ratings", "20 raters", "study collect @/answers --study @/study"),
    ("", "72 pictures", "study analyse @/ratings"),
]


def timed(*arguments):
    start = time.perf_counter()
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return time.perf_counter() - start, done.stdout


def main():
    data, pattern = Path(sys.argv[1]).resolve(), "".join(sys.argv[2:])
    print("| Command | Input | Command line | Call | Peak memory |\n|---|---|---|---|---|")
    print(f"| `--help` | | {min(timed('-m', 'camolab', '-h')[0] for _ in range(3)):.2f} s | | |")
    with tempfile.TemporaryDirectory() as folder:
        make_inputs(data, Path(folder))
        for index, (name, about, command) in enumerate(ROWS):
            if not re.search(pattern, f"{command} {about}"):
                continue
            words = [w.replace("@", folder) for w in f"{command} --out @/{name or index}".split()]
            wall, printed = timed("-c", CHILD, *words)
            call, peak = json.loads(printed.splitlines()[-1])
            title = re.match(r"[a-z ]*[a-z]", command)[0]
            cells = f"{wall:.1f} s | {call:.1f} s | {peak / 1e9:.1f} GB"
            print(f"| `{title}` | {about} | {cells} |", flush=True)
            if name in AFTER:
                AFTER[name](Path(folder))


if __name__ == "__main__":
    main()
