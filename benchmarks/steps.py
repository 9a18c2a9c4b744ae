"""Each method's step with the default settings, beside its networks' own passes.

    python -m benchmarks.steps [METHOD ...]

The networks' inputs are recorded in each step, and straight afterwards the same networks go forward
on them, and back if the step did. Views are cached. It uses a GPU if there is one.

A step that is first to meet a crop size also pays for compiling the victim's kernels for it, and
the replay does not. So the same run is then made again.
"""

import sys
import time

import torch
from torch.nn.modules.module import register_module_forward_pre_hook
from torch.utils._pytree import tree_leaves

from camolab.attacks.method import METHODS
from camolab.devices import choose_device, choose_precision, computing_in
from camolab.networks import Normalise
from camolab.renderer import load_vehicle
from camolab.scenarios import Split, load_scene
from camolab.tools.inputs import open_bench, open_views
from camolab.tools.optimising import prepare
from camolab.tools.settings import CompareSettings, GenerateSettings

DEVICE, STEPS = choose_device(), 16


def seconds(work):
    wait = torch.cuda.synchronize if DEVICE.type == "cuda" else lambda: None
    wait()
    start = time.perf_counter()
    work()
    wait()
    return time.perf_counter() - start


def time_step(run):
    """Every network that camolab loads begins with a Normalise."""
    calls = []

    def record(module, inputs):
        if isinstance(next(module.children(), None), Normalise) or hasattr(module, "normalise"):
            is_traced = torch.is_grad_enabled() and inputs[0].requires_grad
            precision = run.precision if module is run.victims[0].module else "fp32"
            calls.append((module, inputs[0].detach().requires_grad_(is_traced), precision))

    def replay():
        for module, images, precision in calls:
            with computing_in(precision, DEVICE):
                output = module(images)
            outputs = [output["logits"]] if "logits" in dir(output) else tree_leaves(output)
            if images.requires_grad:
                torch.autograd.grad(sum(one.sum() for one in outputs), images)

    with register_module_forward_pre_hook(record):
        step = seconds(run.advance)
    return step, seconds(replay)


def time_run(run):
    """Mean milliseconds of a step, and of its networks."""
    run.advance()
    times = [time_step(run) for _ in range(STEPS)]
    return [1000 * sum(column) / STEPS for column in zip(*times, strict=True)]


def main():
    default = GenerateSettings()
    bench, vehicle = open_bench(default, None, DEVICE), load_vehicle()
    cached = {"split": Split.TRAIN, "count": 24, "cache_bytes": 1 << 30, "device": DEVICE}
    views = open_views(default, vehicle, load_scene(), **cached)
    for shot in views:
        shot.view.shade()
    print("| Method | Precision | Step | Its networks alone | Ratio | Step, again | Ratio |")
    print("|---" * 7 + "|")
    cases = [
        (name, precision)
        for name in sys.argv[1:] or CompareSettings.method
        for precision in sorted({choose_precision(DEVICE, METHODS[name].precision), "fp32"})
    ]
    for name, precision in cases:
        settings = GenerateSettings(method=name, precision=precision)
        (step, bare), (again, rerun) = (time_run(prepare(settings, views, bench)) for _ in range(2))
        cells = f"{step:.0f} ms | {bare:.0f} ms | {step / bare:.2f}×"
        cells += f" | {again:.0f} ms | {again / rerun:.2f}×"
        print(f"| `{name}` | {precision} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
