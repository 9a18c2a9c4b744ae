"""Run a command, then print its wall time and peak memory (Linux).

python benchmarks/measure.py camolab generate
"""

import resource
import subprocess
import sys
import time

start = time.perf_counter()
status = subprocess.run(sys.argv[1:], check=False).returncode
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
print(f"{time.perf_counter() - start:.1f} s, {peak / 1e9:.2f} GB")
sys.exit(status)
