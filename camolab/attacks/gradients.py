"""Steadier gradients through a victim. What the victim outputs does not change.

A paint has to work in every view, but a ReLU network's exact gradient swings from one view to
the next as units switch on and off. Going back through a sigmoid in place of each ReLU's step
points the views the same way.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

_SOFTNESS = 0.4


class SmoothBackward(TorchFunctionMode):
    """A context in which feature maps take the smooth way back. It alters no module."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is F.relu and args[0].requires_grad and args[0].ndim == 4:
            return _SmoothReLU.apply(args[0], kwargs.get("inplace", False))
        return func(*args, **kwargs)


class _SmoothReLU(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, inplace: bool) -> Tensor:
        width = _SOFTNESS * values[:, :, ::3, ::3].abs().mean((0, 2, 3), keepdim=True) + 1e-12
        ctx.save_for_backward(values * width.reciprocal())
        if inplace:
            ctx.mark_dirty(values)
        return F.relu(values, inplace)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        # Softplus's slope is the sigmoid, and this multiplies by it in one pass.
        return torch.ops.aten.softplus_backward(gradients[0], ctx.saved_tensors[0], 1, 20), None


def set_gradient_lengths(images: Tensor, lengths: Tensor) -> None:
    """Rescale the gradient that will reach each of ``(B, 3, H, W)`` images to ``(B,)`` lengths.

    A detector's gradients differ a hundredfold between views; the largest would drown the rest.
    """

    def rescale(gradient: Tensor) -> Tensor:
        norms = gradient.flatten(1).norm(dim=1).clamp_min(1e-20)
        return gradient * (lengths / norms).view(-1, 1, 1, 1)

    if images.requires_grad:
        images.register_hook(rescale)
