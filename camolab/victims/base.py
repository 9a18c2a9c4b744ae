"""The two kinds of victim. Both take ``(B, 3, H, W)`` RGB images in [0, 1]."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from camolab.devices import constant, send
from camolab.errors import InputError
from camolab.networks import fingerprint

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
        from torchvision.ops import box_iou  # A slow import, which many commands can skip.

        return box_iou(self.boxes, send(box, self.boxes.device)[None])[:, 0]


@dataclass(frozen=True, eq=False)
class Sighting:
    """A victim's answer about the vehicle in one image, in one differentiable form for both kinds.

    A classifier gives one box, which is the whole picture and overlaps perfectly.

    Attributes:
        boxes: ``(Q, 4)`` corners, as shares of the image's sides.
        overlap: ``(Q,)`` IoU with the true box.
        scores: ``(Q, C)`` class probabilities.
        vehicle, objectness: ``(Q,)`` probability of a vehicle class, and of any object. For a
            classifier they are the same.
        odds: the log-odds that the vehicle is seen.
    """

    victim: "Victim"
    boxes: Tensor
    overlap: Tensor
    scores: Tensor
    vehicle: Tensor
    objectness: Tensor
    odds: Tensor

    @property
    def best(self) -> Tensor:
        """``(1,)`` index of the box that best stands for the vehicle."""
        return (self.overlap * (self.vehicle + 0.01 * self.objectness)).argmax(0, True)

    def cross_entropy(self, target: str) -> Tensor:
        """``(Q,)`` -log of each box's probability for a class, given by name or number."""
        index = self.victim.class_index(target)
        return -(F.pad(self.scores, (0, index + 1))[:, index] + 1e-12).log()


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

    def class_index(self, name: str) -> int:
        names = [label.casefold() for label in self.class_names]
        if name.casefold() in names:
            return names.index(name.casefold())
        if name.isdecimal() and int(name) < (len(names) or 10**5):
            return int(name)
        raise InputError(f"{self.name} has no class {name!r}; give one of its names or numbers.")

    def _vehicle_columns(self, like: Tensor) -> Tensor:
        return send(torch.tensor(self.vehicle_classes), like.device)

    def fingerprint(self) -> str:
        """SHA-256 of the weights and buffers as they are run."""
        return fingerprint(chain(self.module.parameters(), self.module.buffers()))

    def _run(self, images: Tensor) -> object:
        if self.input_size is not None and images.shape[2:] != self.input_size:
            images = resize(images, self.input_size)
        device = next(chain(self.module.parameters(), self.module.buffers()), images).device
        with evaluation_mode(self.module):
            return self.module(images.to(device))


@dataclass(frozen=True, eq=False, kw_only=True)
class Classifier(_Wrapped):
    """A module that returns ``(B, C)`` logits."""

    def logits(self, images: Tensor) -> Tensor:
        output = self._run(images)
        assert isinstance(output, Tensor)
        return output.to(images)

    def classify_vehicle(self, images: Tensor, boxes: Tensor) -> Tensor:
        """Logits for a square about each box: classifiers expect a framed subject."""
        size = self.input_size or (images.shape[2], images.shape[3])
        squares = map(_square_about, images, boxes.tolist())
        return self.logits(torch.cat([resize(square[None], size) for square in squares]))

    def observe(self, images: Tensor, boxes: Tensor) -> list[Sighting]:
        """The odds are those of the vehicle classes against the best other class."""
        logits = self.classify_vehicle(images, boxes)
        columns = self._vehicle_columns(logits)
        odds = logits[:, columns].logsumexp(1) - logits.index_fill(1, columns, -torch.inf).amax(1)
        whole, sightings = constant([[0, 0, 1, 1]], logits), []
        for scores, value in zip(logits.softmax(1)[:, None], odds, strict=True):
            vehicle = scores[:, columns].sum(1)
            sightings.append(
                Sighting(self, whole, torch.ones_like(vehicle), scores, vehicle, vehicle, value)
            )
        return sightings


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
        stretch = constant([width / columns, height / rows] * 2, images)
        return [
            Detections(found.boxes.to(images) * stretch, found.scores.to(images))
            for found in self.decode(self._run(images), (rows, columns))
        ]

    def vehicle_scores(self, found: Detections) -> Tensor:
        """``(Q, V)`` scores of the vehicle classes."""
        # Detectors that report labels show nothing of the classes that they did not find.
        missing = max(max(self.vehicle_classes) + 1 - found.scores.shape[1], 0)
        return F.pad(found.scores, (0, missing))[:, self._vehicle_columns(found.scores)]

    def observe(self, images: Tensor, boxes: Tensor) -> list[Sighting]:
        """The odds are that some box on the vehicle calls it a vehicle."""
        frame, sightings = constant(images.shape[:1:-1] * 2, images), []
        for found, box in zip(self.detect(images), boxes, strict=True):
            overlap, vehicle = found.overlap(box), self.vehicle_scores(found).sum(1)
            each = log_odds(vehicle * (overlap > _ATTACK_OVERLAP))
            odds = F.pad(each, (0, 1), value=-14).logsumexp(0)
            # An empty box at the end keeps every maximum defined when nothing was found.
            rows = found.boxes / frame, overlap, found.scores, vehicle, found.scores.sum(1)
            relative, overlap, scores, vehicle, objectness = (
                torch.cat([row, row.new_zeros(1, *row.shape[1:])]) for row in rows
            )
            sightings.append(Sighting(self, relative, overlap, scores, vehicle, objectness, odds))
        return sightings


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
