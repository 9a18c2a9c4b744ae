"""Preparing a network that we loaded ourselves: faster, and computing the same thing."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

IMAGENET_MEAN = 0.485, 0.456, 0.406
IMAGENET_DEVIATION = 0.229, 0.224, 0.225


class Normalise(nn.Module):
    def __init__(
        self, mean: Sequence[float] = IMAGENET_MEAN, deviation: Sequence[float] = IMAGENET_DEVIATION
    ) -> None:
        super().__init__()
        self.mean: Tensor = nn.Buffer(torch.tensor(mean).view(-1, 1, 1), persistent=False)
        self.deviation: Tensor = nn.Buffer(torch.tensor(deviation).view(-1, 1, 1), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        return ((images - self.mean) / self.deviation).contiguous(memory_format=torch.channels_last)


def fingerprint(tensors: Iterable[Tensor]) -> str:
    """SHA-256 of their values."""
    digest = hashlib.sha256()
    for tensor in tensors:
        digest.update(tensor.detach().cpu().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()


def freeze(module: nn.Module, example: Tensor) -> nn.Module:
    """In place: evaluation mode, no weight gradients, folded batch norms, channels last."""
    module.eval().requires_grad_(False)
    for convolution, name, norm in _foldable_pairs(module, example):
        _fold(convolution, norm)
        # timm keeps the activation inside its norm layers.
        module.set_submodule(name, getattr(norm, "act", nn.Identity()))
    return module.to(memory_format=torch.channels_last)


def _foldable_pairs(module: nn.Module, example: Tensor) -> list[tuple[nn.Conv2d, str, nn.Module]]:
    """Batch norms that are the only reader of a convolution's output.

    The autograd graph of one pass shows the readers: in a pre-activation network the same
    output also feeds a shortcut, and folding would change that too.
    """
    producers: dict[Any, nn.Conv2d] = {}
    found: list[tuple[str, nn.Module, Any]] = []
    handles = []
    for name, part in module.named_modules():
        if isinstance(part, nn.Conv2d):
            hook = part.register_forward_hook(lambda m, _, out: producers.update({out.grad_fn: m}))
            handles.append(hook)
        elif "BatchNorm" in type(part).__name__ and getattr(part, "running_var", None) is not None:
            hook = part.register_forward_pre_hook(
                lambda m, inputs, name=name: found.append((name, m, inputs[0].grad_fn))
            )
            handles.append(hook)
    with torch.enable_grad():
        output = module(example.clone().requires_grad_())
    for handle in handles:
        handle.remove()
    readers = _count_readers(output)
    convolutions, norms = list(producers.values()), [norm for _, norm, _ in found]
    return [
        (producers[node], name, norm)
        for name, norm, node in found
        if node in producers
        and readers.get(node) == 1
        and type(producers[node]).forward is nn.Conv2d.forward
        and convolutions.count(producers[node]) == norms.count(norm) == 1
    ]


def _count_readers(output: Any) -> dict[Any, int]:
    values = output.values() if isinstance(output, dict) else output
    tensors = [output] if isinstance(output, Tensor) else values
    pending = list({t.grad_fn for t in tensors if isinstance(t, Tensor) and t.grad_fn is not None})
    readers: dict[Any, int] = dict.fromkeys(pending, 1)
    while pending:
        for node, _ in pending.pop().next_functions:
            if node is not None and node not in readers:
                pending.append(node)
            readers[node] = readers.get(node, 0) + 1
    return readers


def _fold(convolution: nn.Conv2d, norm: Any) -> None:
    convolution.weight, convolution.bias = nn.utils.fuse_conv_bn_weights(
        convolution.weight,
        convolution.bias,
        norm.running_mean,
        norm.running_var,
        getattr(norm, "eps", 1e-5),
        norm.weight,
        norm.bias,
    )
    convolution.requires_grad_(False)
