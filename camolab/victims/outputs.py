"""Reading the output formats of detectors."""

from typing import Any

import torch.nn.functional as F

from camolab.devices import constant
from camolab.victims.base import Detections


def decode_queries(output: Any, size: tuple[int, int], *, background: bool) -> list[Detections]:
    """The DETR family: ``logits`` and relative centre-size ``pred_boxes`` for each query.

    Args:
        background: the last class means "no object" and scores are a softmax, not sigmoids.
    """
    from torchvision.ops import box_convert

    logits, boxes = output["logits"].float(), output["pred_boxes"].float()
    scores = logits.softmax(-1)[..., :-1] if background else logits.sigmoid()
    corners = box_convert(boxes, "cxcywh", "xyxy").clamp(0, 1) * constant(size[::-1] * 2, boxes)
    return list(map(Detections, corners, scores))


def decode_records(output: Any, size: tuple[int, int]) -> list[Detections]:
    """torchvision's: a dict of pixel ``boxes``, ``scores`` and ``labels`` for each image."""
    found = []
    for record in output:
        labels = record["labels"].long()
        classes = F.one_hot(labels, int(labels.max()) + 1 if len(labels) else 1)
        found.append(Detections(record["boxes"], classes * record["scores"][:, None]))
    return found
