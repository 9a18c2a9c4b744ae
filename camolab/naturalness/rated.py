"""A set of rated images, whatever layout it was read from."""

import hashlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from camolab.arrays import read_array
from camolab.errors import InputError, check_range
from camolab.images import IMAGE_SUFFIXES, read_image
from camolab.naturalness.backbones import INPUT_SIZE
from camolab.naturalness.losses import Examples
from camolab.naturalness.model import LEVELS, prepare, rating_distribution

SPLITS = "train", "valid", "test"
MAX_IMAGES = 50_000


@dataclass(frozen=True, kw_only=True)
class RatedImage:
    """Attributes:
    score, distribution: the mean opinion score, and the shares or counts at each level.
    factors: its conditions. ``baseline`` is the kind of paint.
    gaze, mask, reference: its gaze map, its vehicle's silhouette, and its view in clean paint.
    """

    name: str
    path: Path
    score: float | None
    distribution: Sequence[float] | None = None
    factors: dict[str, str] = field(default_factory=dict)
    split: str | None = None
    gaze: Path | None = None
    mask: Path | None = None
    reference: Path | None = None

    @property
    def baseline(self) -> str:
        return self.factors.get("baseline", "all")

    def digest(self) -> str:
        """Tells a model's training images from others, under any name."""
        return hashlib.sha256(self.path.read_bytes()).hexdigest()[:12]


def check_rating(place: object, score: float, distribution: Sequence[float] | None) -> None:
    check_range(f"{place}: the rating", score, 1, LEVELS)
    if distribution is not None:
        shares = np.asarray(distribution, float)
        if shares.shape != (LEVELS,) or not (shares.min() >= 0 and 0 < shares.sum() < np.inf):
            raise InputError(f"{place}: give the distribution as five shares or counts.")


def split_at_random(images: Sequence[RatedImage], seed: int) -> list[RatedImage]:
    """A tenth each for validation and testing, and at least three."""
    if len(images) < 10:
        raise InputError(f"There are {len(images)} rated images; training needs at least 10.")
    held = max(len(images) // 10, 3)
    places = np.random.default_rng(seed).permutation(len(images))
    return [
        replace(image, split=SPLITS[int(place < 2 * held) + int(place < held)])
        for image, place in zip(images, places, strict=True)
    ]


def decode(paths: Sequence[Path], *, antialias: bool = True, progress: bool = False) -> Tensor:
    """``(N, 3, 224, 224)`` uint8, so that a large file is read only once."""
    pictures = torch.empty(len(paths), 3, INPUT_SIZE, INPUT_SIZE, dtype=torch.uint8)

    def read(index: int) -> None:
        picture = torch.from_numpy(read_image(paths[index])).permute(2, 0, 1)
        pictures[index] = prepare(picture[None], antialias=antialias)[0]

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        work = pool.map(read, range(len(paths)))
        list(tqdm(work, "decoding", len(paths), unit="image", disable=not progress))
    return pictures


def read_maps(paths: Sequence[Path | None]) -> Tensor | None:
    """``(N, 224, 224)`` gaze maps or masks with a peak of 1; zero for each path that is None."""
    if not any(paths):
        return None
    maps = torch.zeros(len(paths), INPUT_SIZE, INPUT_SIZE, dtype=torch.float16)
    for index, path in enumerate(paths):
        if path is not None:
            heat = prepare(torch.from_numpy(_read_map(path))[None, None])[0, 0]
            maps[index] = heat / heat.max().clamp_min(1e-30)
    return maps


def to_examples(images: Sequence[RatedImage], inputs: Tensor) -> Examples:
    scores = torch.tensor([image.score for image in images], dtype=torch.float32)
    distributions = rating_distribution(scores)
    for row, image in zip(distributions, images, strict=True):
        if image.distribution is not None:
            row.copy_(torch.tensor(image.distribution) / sum(image.distribution))
    return Examples(inputs, scores, distributions, read_maps([image.gaze for image in images]))


def _read_map(path: Path) -> np.ndarray:
    if path.suffix.lower() in IMAGE_SUFFIXES:
        return read_image(path).mean(2, np.float32)
    heat = np.array(read_array(path), np.float32).squeeze()
    if heat.ndim != 2 or not np.isfinite(heat).all():
        raise InputError(f"The map {path} is not a finite two-dimensional array; restore it.")
    return heat.clip(0)
