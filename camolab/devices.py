"""Where to compute, in what precision, and moving data there without waiting for it."""

import ctypes
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from camolab.errors import InputError, first_line

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def choose_device(name: str | torch.device | None = None) -> torch.device:
    """The named device, checked; or the best one present."""
    _keep_freed_memory()
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(
            f"--device {name} cannot be used ({first_line(error)}); try --device cpu."
        ) from error


def _keep_freed_memory() -> None:
    """glibc would give a network's activations back to the kernel, and fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        for threshold in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(threshold, 2**31 - 1)


def send(tensor: Tensor, device: torch.device | str) -> Tensor:
    """``tensor.to(device)``. A plain copy to a GPU would wait for all that is queued there."""
    if torch.device(device).type == "cuda" and tensor.is_cpu and not tensor.requires_grad:
        return tensor.contiguous().pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def constant(values: object, like: Tensor) -> Tensor:
    """``like.new_tensor(values)``, by way of :func:`send`."""
    return send(torch.as_tensor(values, dtype=like.dtype), like.device)


def fetch(tensor: Tensor) -> Callable[[], Tensor]:
    """Start a copy to the host. The function that is returned waits for that copy alone."""
    if not tensor.is_cuda:
        return tensor.cpu
    copy = tensor.to("cpu", non_blocking=True)
    arrived = torch.cuda.current_stream(tensor.device).record_event()

    def wait() -> Tensor:
        arrived.synchronize()
        return copy

    return wait


def choose_precision(device: torch.device, wanted: str = "auto") -> str:
    """``auto`` is ``bf16`` where the hardware computes in it, and otherwise ``fp32``."""
    if wanted != "auto":
        return wanted
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device)[0] >= 8
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return "bf16" if native else "fp32"


@contextmanager
def computing_in(precision: str, device: torch.device) -> Iterator[None]:
    if precision != "bf16":
        with full_precision():
            yield
        return
    # On a CPU, fused attention goes back several times slower in bf16 than the plain formula.
    attention = sdpa_kernel(SDPBackend.MATH) if device.type == "cpu" else nullcontext()
    with torch.autocast(device.type, torch.bfloat16), attention:
        yield


@contextmanager
def full_precision() -> Iterator[None]:
    """CUDA runs fp32 convolutions in TF32 unless it is told not to."""
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield
