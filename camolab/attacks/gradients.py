"""Steadier gradients through a victim. What the victim outputs does not change.

A paint has to work in every view, but a ReLU network's exact gradient swings from one view to
the next as units switch on and off. Going back through smooth stand-ins for ReLU and max
pooling points the views the same way.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

_SOFTNESS = 0.3


class SmoothBackward(TorchFunctionMode):
    """A context in which feature maps take the smooth way back. It alters no module."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func in (F.relu, F.max_pool2d) and args[0].requires_grad and args[0].ndim == 4:
            if func is F.relu:
                return _SmoothReLU.apply(args[0], kwargs.get("inplace", False))
            return _smooth_max_pool(*args, **kwargs)
        return func(*args, **kwargs)


class _SmoothReLU(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, inplace: bool) -> Tensor:
        width = _SOFTNESS * values[:, :, ::3, ::3].abs().mean() + 1e-12
        ctx.save_for_backward((values / width).sigmoid_())
        if inplace:
            ctx.mark_dirty(values)
        return F.relu(values, inplace)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return gradients[0] * ctx.saved_tensors[0], None


def _smooth_max_pool(
    values: Tensor, kernel_size: Any, stride: Any = None, padding: Any = 0, **rest: Any
) -> Tensor:
    exact = F.max_pool2d(values.detach(), kernel_size, stride, padding, **rest)
    mean = F.avg_pool2d(values, kernel_size, stride, padding, rest.get("ceil_mode", False))
    if mean.shape != exact.shape:
        return F.max_pool2d(values, kernel_size, stride, padding, **rest)
    return exact + (mean - mean.detach())


def set_gradient_lengths(images: Tensor, lengths: Tensor) -> None:
    """Rescale the gradient that will reach each of ``(B, 3, H, W)`` images to ``(B,)`` lengths.

    A detector's gradients differ a hundredfold between views; the largest would drown the rest.
    """

    def rescale(gradient: Tensor) -> Tensor:
        norms = gradient.flatten(1).norm(dim=1).clamp_min(1e-20)
        return gradient * (lengths / norms).view(-1, 1, 1, 1)

    if images.requires_grad:
        images.register_hook(rescale)
