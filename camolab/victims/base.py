"""The two kinds of victim. Both take ``(B, 3, H, W)`` RGB images in [0, 1]."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.ops import box_iou

from camolab.errors import InputError

_ATTACK_OVERLAP = 0.3
_CLASSIFIER_MARGIN = 1.15


@dataclass(frozen=True, eq=False)
class Detections:
    """A detector's boxes for one image, before any score threshold.

    Attributes:
        boxes: ``(Q, 4)`` left, top, right and bottom, in the image's pixels.
        scores: ``(Q, C)`` probability of each class, with no background column.
    """

    boxes: Tensor
    scores: Tensor

    def overlap(self, box: Tensor) -> Tensor:
        """``(Q,)`` intersection over union with a ``(4,)`` box."""
        return box_iou(self.boxes, box[None])[:, 0]


@dataclass(frozen=True, eq=False, kw_only=True)
class _Wrapped:
    """Attributes:
    module: the network. Its weights, buffers, gradients and mode are left as they were.
    vehicle_classes: the outputs that count as seeing the vehicle.
    class_names: for reports; may be empty.
    input_size: height and width that images are resized to, or None to pass them as they are.
    """

    module: nn.Module
    vehicle_classes: Sequence[int]
    name: str = "custom"
    class_names: Sequence[str] = ()
    input_size: tuple[int, int] | None = None

    def class_name(self, index: int) -> str:
        return self.class_names[index] if index < len(self.class_names) else f"class {index}"

    def fingerprint(self) -> str:
        """SHA-256 of the weights and buffers as they are run."""
        digest = hashlib.sha256()
        for tensor in chain(self.module.parameters(), self.module.buffers()):
            digest.update(tensor.detach().cpu().flatten().view(torch.uint8).numpy().data)
        return digest.hexdigest()

    def _run(self, images: Tensor) -> object:
        if self.input_size is not None and images.shape[2:] != self.input_size:
            images = resize(images, self.input_size)
        device = next(chain(self.module.parameters(), self.module.buffers()), images).device
        with evaluation_mode(self.module):
            return self.module(images.to(device))

    def _vehicle_columns(self, scores: Tensor) -> Tensor:
        if max(self.vehicle_classes) >= scores.shape[-1]:
            raise InputError(
                f"{self.name} has {scores.shape[-1]} classes, numbered from 0; "
                f"--vehicle-classes cannot include {max(self.vehicle_classes)}."
            )
        return scores[..., list(self.vehicle_classes)]


@dataclass(frozen=True, eq=False, kw_only=True)
class Classifier(_Wrapped):
    """A module that returns ``(B, C)`` logits."""

    def logits(self, images: Tensor) -> Tensor:
        output = self._run(images)
        assert isinstance(output, Tensor)
        return output.to(images.device)

    def classify_vehicle(self, images: Tensor, boxes: Tensor) -> Tensor:
        """Logits for a square about each box: classifiers expect a framed subject."""
        size = self.input_size or (images.shape[2], images.shape[3])
        squares = map(_square_about, images, boxes.tolist())
        return self.logits(torch.cat([resize(square[None], size) for square in squares]))

    def vehicle_odds(self, images: Tensor, boxes: Tensor) -> Tensor:
        """``(B,)`` log of the odds of the vehicle classes against the best other class."""
        logits = self.classify_vehicle(images, boxes)
        vehicle = self._vehicle_columns(logits).logsumexp(1)
        columns = torch.tensor(self.vehicle_classes, device=logits.device)
        return vehicle - logits.index_fill(1, columns, -torch.inf).amax(1)


@dataclass(frozen=True, eq=False, kw_only=True)
class Detector(_Wrapped):
    """Attributes:
    decode: from the module's output and the input's (height, width) to detections.
    takes_crops: the module never rescales its input, so an attack may show it only the part of
        a frame around the vehicle, which is several times faster.
    """

    decode: Callable[[object, tuple[int, int]], list[Detections]]
    takes_crops: bool = False

    def detect(self, images: Tensor) -> list[Detections]:
        height, width = images.shape[2:]
        rows, columns = self.input_size or (height, width)
        stretch = images.new_tensor([width / columns, height / rows] * 2)
        return [
            Detections(found.boxes.to(images) * stretch, found.scores.to(images.device))
            for found in self.decode(self._run(images), (rows, columns))
        ]

    def vehicle_scores(self, found: Detections) -> Tensor:
        """``(Q, V)`` scores of the vehicle classes."""
        # Detectors that report labels show nothing of the classes that they did not find.
        missing = max(max(self.vehicle_classes) + 1 - found.scores.shape[1], 0)
        return F.pad(found.scores, (0, missing))[:, list(self.vehicle_classes)]

    def vehicle_odds(self, images: Tensor, boxes: Tensor) -> Tensor:
        """``(B,)`` log-odds that some box on the vehicle calls it a vehicle."""
        odds = []
        for found, box in zip(self.detect(images), boxes, strict=True):
            scores = self.vehicle_scores(found).sum(1) * (found.overlap(box) > _ATTACK_OVERLAP)
            odds.append(F.pad(log_odds(scores), (0, 1), value=-14).logsumexp(0))
        return torch.stack(odds)


Victim = Classifier | Detector


def log_odds(probability: Tensor) -> Tensor:
    """The logit, kept finite without cutting off the gradient of a certain detection."""
    bounded = probability + (probability.clamp(0, 1) - probability).detach()
    return (bounded + 1e-6).log() - (1 + 1e-6 - bounded).log()


def resize(images: Tensor, size: tuple[int, int]) -> Tensor:
    return F.interpolate(images, size, mode="bilinear", antialias=True)


@contextmanager
def evaluation_mode(module: nn.Module) -> Iterator[None]:
    """Run a module in evaluation mode, then give each of its parts its own mode back."""
    training = [part for part in module.modules() if part.training]
    for part in training:
        part.training = False
    try:
        yield
    finally:
        for part in training:
            part.training = True


def _square_about(image: Tensor, box: list[float]) -> Tensor:
    left, top, right, bottom = box
    height, width = image.shape[1:]
    side = min(round(max(right - left, bottom - top) * _CLASSIFIER_MARGIN), height, width)
    column = min(max(round((left + right - side) / 2), 0), width - side)
    row = min(max(round((top + bottom - side) / 2), 0), height - side)
    return image[:, row : row + side, column : column + side]
