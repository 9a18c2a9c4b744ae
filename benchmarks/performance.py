"""Print the tables of docs/performance.md. Run it on an idle Linux machine.

    python -m benchmarks.performance DATA --peer-python /tmp/pytorch3d/bin/python

DATA holds meshes/audi_etron, carla (DAS's frames) and imagenet (images and images.csv). The peers
need what renderer.py and perturb.py describe. --only picks tables.
"""

import argparse
import subprocess
import sys
from pathlib import Path


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--peer-python", default="python3")
    parser.add_argument("--only", nargs="+")
    arguments = parser.parse_args()
    data = arguments.data.resolve()
    tables = {
        "steps": [],
        "race": [],
        "commands": [data],
        "renderer": [data / "meshes/audi_etron", "--peer-python", arguments.peer_python],
        "perturb": [data / "imagenet/images", "--labels", data / "imagenet/images.csv"],
    }
    for name in arguments.only or tables:
        print(f"\n## {name}\n", flush=True)
        subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *tables[name]], check=True)


if __name__ == "__main__":
    main()
