"""The sRGB transfer curve. Light adds in linear values; files and networks hold sRGB."""

import torch
from torch import Tensor


def to_linear(srgb: Tensor) -> Tensor:
    return _Curve.apply(srgb, 2.4, False)


def to_srgb(linear: Tensor) -> Tensor:
    """Encode, clipping at white as a sensor does."""
    return _Curve.apply(linear.clamp(0, 1), 1 / 2.4, True)


class _Curve(torch.autograd.Function):
    """The curve with its slope kept from the forward pass.

    Autograd's version evaluates a second power and two selections on the way back, and that
    would be the largest cost of shading a cached view.
    """

    @staticmethod
    def forward(ctx: torch.autograd.function.FunctionCtx, *inputs: object) -> Tensor:
        values, power, encode = inputs
        assert isinstance(values, Tensor) and isinstance(power, float)
        knee, toe = (0.0031308, 12.92) if encode else (0.04045, 1 / 12.92)
        base = values.clamp_min(knee)
        # The straight toe meets the curve at the knee, so it is the curve plus a correction.
        below = values - base
        if not encode:
            base.add_(0.055).div_(1.055)
        slope = base.log().mul_(power - 1).exp_()
        curve = base.mul_(slope)
        if encode:
            curve.mul_(1.055).sub_(0.055)
        curve.add_(below, alpha=toe)
        if values.requires_grad:
            slope.mul_(power * 1.055 if encode else power / 1.055)
            ctx.save_for_backward(slope.lerp_(values.new_full((), toe), below.sign_().neg_()))
        return curve

    @staticmethod
    def backward(ctx: torch.autograd.function.FunctionCtx, *gradients: Tensor) -> tuple:
        (slope,) = ctx.saved_tensors  # type: ignore[attr-defined]
        return gradients[0] * slope, None, None
