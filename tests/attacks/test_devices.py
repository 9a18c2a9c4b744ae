"""A step must never make the host wait for the device.

The meta device holds no values, so it can show that without a GPU: any read raises.
"""

from inspect import currentframe
from traceback import walk_stack

import numpy as np
import pytest
import torch
from scipy import ndimage
from torch import nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from camolab.attacks import NaturalnessFloor, Optimisation
from camolab.attacks.das import label_regions
from camolab.attacks.styles import STYLES
from camolab.devices import send
from camolab.tools.settings import CompareSettings
from tests.attacks.harness import accuracy, finish, near_views, prepare
from tests.helpers import MapClassifier, tiny_detector, tiny_judge

pytestmark = pytest.mark.usefixtures("tiny_features")
CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
# meshadv-shape rasterises its moved vertices on the host at every step.
METHODS = [
    (name, {}) for name in CompareSettings().method if name not in ("livery", "meshadv-shape")
]
METHODS += [("livery", {"style": style}) for style in STYLES] + [("eot", {"target": "bush"})]


class NoBlockingCopies(TorchFunctionMode):
    """On CUDA, a plain copy from the host waits for the whole queue."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        result = func(*args, **kwargs or {})
        given = [one for one in tree_leaves(args) if isinstance(one, torch.Tensor)]
        index = args[1] if func.__name__ in ("__getitem__", "__setitem__") else ()
        from_host = (
            func in (torch.Tensor.new_tensor, torch.tensor, torch.as_tensor)
            or any(one.is_cpu and one.ndim for one in given)
            or any(isinstance(part, list) for part in (index if type(index) is tuple else [index]))
        )
        is_on_device = any(getattr(one, "is_meta", False) for one in (result, *given))
        if from_host and is_on_device:
            assert any(frame.f_code is send.__code__ for frame, _ in walk_stack(currentframe())), (
                func
            )
        return result


@pytest.mark.parametrize(("name", "options"), METHODS)
def test_a_step_reads_nothing_back(sedan, name, options, monkeypatch):
    victim = MapClassifier if options.get("target") else tiny_detector
    method = prepare(sedan, name, victim(), steps=6, **options).method
    for key, value in vars(method).items():
        if isinstance(value, torch.Tensor):
            setattr(method, key, value.to("meta"))
        elif isinstance(value, list) and value and isinstance(value[0], torch.Tensor):
            setattr(method, key, [one.to("meta") for one in value])
        elif isinstance(getattr(value, "__self__", None), nn.Module):
            value.__self__.to("meta")
    method.task.victims[0].module.to("meta")
    vars(method.task.views).update(vars(near_views(sedan, method.task.views.split, "meta")))
    monkeypatch.setattr("camolab.attacks.loop.fetch", lambda x: lambda: torch.ones(x.shape))
    run = Optimisation(method, floor=NaturalnessFloor(tiny_judge().to("meta"), 4))
    with NoBlockingCopies():
        for _ in range(3):
            run.advance()
    assert run.history[-1].weight > 0 and all(p.is_meta for p in run.method.parameters())


@CUDA
@pytest.mark.parametrize(("name", "options"), METHODS)
def test_cuda_agrees_with_the_cpu_and_is_never_waited_for(sedan, name, options):
    on_cpu, on_gpu = (
        prepare(sedan, name, MapClassifier(), steps=4, floor=4, device=device, **options)
        for device in ("cpu", "cuda")
    )
    on_gpu.advance()
    torch.cuda.set_sync_debug_mode("error")
    try:
        on_gpu.advance()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert (finish(on_cpu) - finish(on_gpu).cpu()).abs().mean() < 0.02


def test_bf16_gradients_fool_the_victim_too(sedan, device):
    class Convolved(MapClassifier):
        def __init__(self):
            super().__init__()
            self.copy = nn.Conv2d(3, 3, 1, bias=False)
            nn.init.dirac_(self.copy.weight)
            self.computed_in = set()

        def forward(self, images):
            maps = nn.functional.relu(self.copy(images))
            self.computed_in.add(maps.dtype)
            return super().forward(maps)

    module = Convolved()
    run = prepare(sedan, "eot", module, device=device, steps=20)
    run.precision = "bf16"
    assert accuracy(sedan, finish(run), MapClassifier()) == 0
    assert torch.bfloat16 in module.computed_in


def test_regions_are_those_that_scipy_finds():
    random = np.random.default_rng(0)
    snake = np.ones((15, 15), bool)
    snake[1::4, 1:] = snake[3::4, :-1] = False
    masks = [snake, *(random.random(random.integers(1, 40, 2)) < 0.6 for _ in range(60))]
    for mask in masks:
        ours, (theirs, count) = label_regions(torch.tensor(mask[None]))[0], ndimage.label(mask)
        assert len(set(zip(ours[mask].tolist(), theirs[mask], strict=True))) == count
        assert len(ours[mask].unique()) == count and not ours[~mask].any()
