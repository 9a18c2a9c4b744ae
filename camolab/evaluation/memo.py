"""Remembering what a model made of a picture."""

import hashlib
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from torch import Tensor

from camolab.images import to_picture

Ask = Callable[[Any, Tensor, Tensor], list]


class Memo:
    """Keyed by an 8-bit picture's content, so a repeated control is free and never stale."""

    def __init__(self) -> None:
        self._answers: dict[tuple[Hashable, bytes], Any] = {}

    def answers(
        self, models: Sequence[tuple[Hashable, Ask]], images: Tensor, boxes: Tensor
    ) -> list[list]:
        """Each ``ask(model, images, boxes)``, with only the new pictures really asked."""
        digests = [
            hashlib.sha256(picture.tobytes() + box.tobytes()).digest()
            for picture, box in zip(to_picture(images), boxes.cpu().numpy(), strict=True)
        ]
        for model, ask in models:
            new = [i for i, digest in enumerate(digests) if (model, digest) not in self._answers]
            if new:
                keys = [(model, digests[i]) for i in new]
                self._answers |= zip(keys, ask(model, images[new], boxes[new]), strict=True)
        return [[self._answers[model, digest] for digest in digests] for model, _ in models]
