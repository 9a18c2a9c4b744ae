"""Remembering what a model made of a picture."""

import hashlib
from collections.abc import Callable, Hashable
from typing import Any

from torch import Tensor

from camolab.images import to_picture


class Memo:
    """Keyed by an 8-bit picture's content, so a repeated control is free and never stale."""

    def __init__(self) -> None:
        self._answers: dict[tuple[Hashable, bytes], Any] = {}

    def answers(
        self,
        model: Hashable,
        ask: Callable[[Any, Tensor, Tensor], list],
        images: Tensor,
        boxes: Tensor,
    ) -> list:
        """``ask(model, images, boxes)``, with only the new pictures really asked."""
        keys = [
            (model, hashlib.sha256(picture.tobytes() + box.tobytes()).digest())
            for picture, box in zip(to_picture(images), boxes.cpu().numpy(), strict=True)
        ]
        new = [index for index, key in enumerate(keys) if key not in self._answers]
        if new:
            self._answers |= zip(
                [keys[i] for i in new], ask(model, images[new], boxes[new]), strict=True
            )
        return [self._answers[key] for key in keys]
