"""Tiny meshes and models, so that unit tests need no download."""

from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from camolab.naturalness import DPA
from camolab.naturalness.backbones import Backbone
from camolab.naturalness.model import Head
from camolab.renderer import Camera, Light, Mesh, capture
from camolab.victims import Detector
from camolab.victims.outputs import decode_queries


class GreenClassifier(nn.Module):
    """Sees a car unless the picture has a green cast, which no method starts with."""

    class_names = ("other", "car")
    input_size = 32

    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm2d(3)
        self.gain = nn.Parameter(torch.tensor(120.0))

    def forward(self, images):
        red, green, blue = self.norm(images)[:, :, 12:20, 8:24].mean((2, 3)).T
        cast = green - (red + blue) / 2
        return torch.stack([torch.zeros_like(cast), self.gain * (0.06 - cast)], 1)


class FixedDetector(nn.Module):
    """Gives the same (box, label, score) answers for every image."""

    class_names = ("none", "car", "truck", "kite")

    def __init__(self, answers):
        super().__init__()
        self.answers = answers

    def forward(self, images):
        boxes, labels, scores = zip(*self.answers, strict=True) if self.answers else ([], [], [])
        record = {
            "boxes": torch.tensor(boxes, dtype=torch.float32).view(-1, 4),
            "labels": torch.tensor(labels),
            "scores": torch.tensor(scores),
        }
        return [record] * len(images)


class _Colourfulness(nn.Module):
    def forward(self, images):
        spread = (images - images.mean(1, keepdim=True))[:, :, 84:140, 56:168]
        return F.adaptive_avg_pool2d(spread.square().mean(1, keepdim=True) + 1e-4, 4).sqrt()


def tiny_backbone(name="tiny"):
    return Backbone(name, _Colourfulness(), 1)


def tiny_judge():
    """A DPA with set weights: the more colourful the middle of a picture, the lower its score."""
    head = Head(1, width=1, embedding=2)
    with torch.no_grad():
        for layer in (head.mix[0], head.mix[2]):
            layer.weight.fill_(1)
            layer.bias.zero_()
        head.embed.weight.copy_(torch.tensor([[-8.0], [0.0]]))
        head.embed.bias.copy_(torch.tensor([1.0, 1.0]))
        head.prototypes.copy_(torch.tensor([[-1, 0], [-1, 1], [0, 1], [1, 1], [1, 0]]))
    return DPA(tiny_backbone(), head, labels="proxy")


def quad(corners, **attributes):
    return Mesh.build(np.array(corners, float), np.array([[0, 1, 2], [0, 2, 3]]), **attributes)


def even_light(sun=0.0, direction=(0.0, 0.0, 1.0), sky=1.0):
    return Light(np.array(direction), np.full(3, sun), np.full((16, 32, 3), sky, np.float32))


def look(vehicle, *, yaw=60, pitch=20, distance=7, size=96, light=None, backdrop=128):
    camera = Camera.orbit(
        distance=distance, pitch=pitch, yaw=yaw, target=vehicle.centre, width=size
    )
    plain = np.full((size, size, 3), backdrop, np.uint8)
    return capture(vehicle, camera, light or even_light(), plain)


class MapClassifier(nn.Module):
    """Like GreenClassifier, but gentler, with a feature map, and with a class for blue."""

    class_names = ("bush", "car", "lake")
    input_size = 28

    def __init__(self):
        super().__init__()
        self.pool = nn.AvgPool2d(4)

    def forward(self, images):
        red, green, blue = images.split(1, 1)
        casts = [green - (red + blue) / 2, 0.1 + (red + blue) / 2 - green, blue - (red + green) / 2]
        return 12 * self.pool(torch.cat(casts, 1)).mean((2, 3))


class TextureClassifier(nn.Module):
    """Twenty classes from random filters, so that fine patterns decide the answer."""

    input_size = 48

    def __init__(self, seed=0):
        super().__init__()
        self.class_names = [f"kind {letter}" for letter in "abcdefghijklmnopqrst"]
        generator = torch.Generator().manual_seed(seed)
        self.fine = nn.Parameter(torch.randn(20, 3, 48, 48, generator=generator) * 0.06)
        self.coarse = nn.Parameter(torch.randn(20, 3 * 4 * 4, generator=generator) * 6)
        self.calls = 0

    def forward(self, images):
        self.calls += len(images) * torch.is_grad_enabled()
        detail = (8 * (images - F.avg_pool2d(images, 3, 1, 1, count_include_pad=False))).tanh()
        shapes = F.adaptive_avg_pool2d(images - images.mean((2, 3), keepdim=True), 4).flatten(1)
        return detail.flatten(1) @ self.fine.flatten(1).T + shapes @ self.coarse.T


def blobs(count, size=48, seed=0):
    """``(N, 3, size, size)`` smooth pictures that 8 bits hold exactly."""
    coarse = torch.rand(count, 3, 6, 6, generator=torch.Generator().manual_seed(seed))
    return (F.interpolate(coarse, size, mode="bicubic").clamp(0, 1) * 255).round() / 255


class _CastQueries(nn.Module):
    """One query, on most of the picture: a car, a bush if it is green, or nothing if blue."""

    def __init__(self):
        super().__init__()
        self.classify = MapClassifier()
        self.box = nn.Buffer(torch.tensor([0.5, 0.5, 0.62, 0.45]))

    def forward(self, images):
        middle = F.interpolate(images, (56, 56), mode="bilinear")[:, :, 14:42, 14:42]
        logits = 2 * self.classify(middle)[:, None]
        return {"logits": logits, "pred_boxes": self.box.expand(len(images), 1, 4)}


def tiny_detector():
    decode = partial(decode_queries, background=True)
    names = {"class_names": ("bush", "car"), "vehicle_classes": [1]}
    return Detector(module=_CastQueries(), decode=decode, takes_crops=True, **names)
