"""Building the bundled proxy and its held-out judge.

No person rated their training images. A formula labels them, from PAN's published mean for each
kind of paint and the directions in which PAN found distance and pitch to move a rating.
"""

import colorsys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from camolab.errors import check_range
from camolab.images import to_picture
from camolab.naturalness.backbones import INPUT_SIZE, load_backbone
from camolab.naturalness.families import FAMILIES
from camolab.naturalness.model import DPA, LEVELS, prepare
from camolab.naturalness.storage import HELD_OUT_FILE, PROXY_FILE, save_dpa
from camolab.naturalness.training import RatedFeatures, agreement, extract_features, train_head
from camolab.renderer import Camera, Canvas, Vehicle, capture, load_vehicle
from camolab.scenarios import CameraJitter, Split, Stage, Street
from camolab.scenarios.sky import noise

BACKBONES = {PROXY_FILE: "timm/resnet18.a1_in1k", HELD_OUT_FILE: "facebook/dinov2-small"}
_CLEAN = FAMILIES["clean"].rating
_JITTER = CameraJitter(exposure=0.7, colour=0.2, blur=1.0, noise=0.015)
_PAINTS_PER_VIEW = 2


@dataclass(frozen=True, eq=False)
class _Body:
    """A vehicle, and the ``(H, W, 1)`` mask of PAN's painted area on its canvas."""

    vehicle: Vehicle
    canvas: Canvas
    panels: np.ndarray


def proxy_label(family: str, *, opacity: float, full: bool, distance: float, pitch: float) -> float:
    """A clean car's rating, less the family's published gap, scaled by how much paint shows."""
    shown = (
        opacity * (1.04 if full else 1.0) * (1 - 0.012 * (distance - 7.7) + 0.001 * (pitch - 40))
    )
    return _CLEAN - (_CLEAN - FAMILIES[family].rating) * shown


def rating_distribution(scores: Tensor) -> Tensor:
    """``(N, 5)``: for each mean, the widest distribution that has it.

    Cosines bound how peaked DPA's distribution can be. A narrower target would pull its score
    away from the label.
    """
    levels = torch.arange(1.0, LEVELS + 1)
    table = (torch.linspace(-3, 3, 2001)[:, None] * levels).softmax(1)
    return table[torch.searchsorted(table @ levels, scores).clamp_max(len(table) - 1)]


def build_proxy(
    folder: Path,
    *,
    images: int = 2400,
    seed: int = 0,
    device: torch.device | str = "cpu",
    progress: bool = False,
) -> dict[str, dict[str, float]]:
    """Train both judges, save them in ``folder``, and return how each tested.

    The test images show a body style and streets that training did not.
    """
    check_range("--images", images, 32, 100_000)
    sets = [
        _render_set(("sedan", "suv"), images, Split.TRAIN, seed, progress),
        _render_set(("hatchback",), images // 8, Split.TEST, seed, progress),
    ]
    results = {}
    for file, name in BACKBONES.items():
        backbone = load_backbone(name).to(device)
        train, test = (
            RatedFeatures(
                extract_features(backbone, pictures, progress=progress), y, rating_distribution(y)
            )
            for pictures, y in sets
        )
        head = train_head(train, seed=seed, progress=progress)
        results[name] = agreement(head, test)
        provenance = {"images": images, "seed": seed, "test": results[name]}
        save_dpa(DPA(backbone, head, labels="proxy", provenance=provenance), folder / file)
    return results


def _render_set(
    styles: Sequence[str], count: int, split: Split, seed: int, progress: bool
) -> tuple[Tensor, Tensor]:
    bodies = [body for style in styles for body in _bodies(style, np.random.default_rng(seed))]
    pictures, labels = [], []
    for index in tqdm(range(count // _PAINTS_PER_VIEW), "rendering", disable=not progress):
        random = np.random.default_rng([seed, split, index, 1])
        for picture, label in _examples(bodies[index % len(bodies)], random, split):
            pictures.append(picture)
            labels.append(label)
    return torch.from_numpy(np.stack(pictures)).permute(0, 3, 1, 2), torch.tensor(labels)


def _bodies(style: str, random: np.random.Generator) -> Iterator[_Body]:
    """The style as it is, then stretched, with paler glass and trim as on many real meshes."""
    vehicle = load_vehicle(style)
    panels = load_vehicle(style, paint="bonnet,roof,doors").painted
    for paleness in (0, 0.08, 0.25, 0.5):
        stretch = random.uniform(0.88, 1.12, 3).astype(np.float32) if paleness else 1
        materials = tuple(
            replace(m, colour=tuple(np.maximum(m.colour, paleness * random.uniform(0.4, 1.6))))
            for m in vehicle.mesh.materials
        )
        mesh = replace(vehicle.mesh, vertices=vehicle.mesh.vertices * stretch, materials=materials)
        variant = replace(vehicle, mesh=mesh)
        canvas = variant.layout.canvas(384)
        yield _Body(variant, canvas, panels[canvas.faces.numpy()][..., None])


def _examples(
    body: _Body, random: np.random.Generator, split: Split
) -> Iterator[tuple[np.ndarray, float]]:
    """One view under different paints, so that nothing but the paint explains the labels."""
    distance, pitch = random.uniform(4.5, 15), 90 * random.random() ** 1.7
    x, y = random.uniform(-0.07, 0.07, 2) * distance
    camera = Camera.orbit(
        distance=distance,
        pitch=pitch,
        yaw=random.uniform(0, 360),
        target=(x, y, 0.7),
        fov=np.degrees(2 * np.arctan(random.uniform(2.3, 2.6 + 0.55 * distance) / distance)),
        width=int(random.choice([INPUT_SIZE, 320])),
    )
    stage = _clutter(Street().stage(camera, random, split), random)
    view = capture(body.vehicle, camera, stage.light, stage.backdrop)
    for family in random.choice([*FAMILIES, "clean"], _PAINTS_PER_VIEW, replace=False):
        tint = colorsys.hsv_to_rgb(random.random(), random.random(), random.uniform(0.1, 0.9))
        base = np.full(3, random.uniform(0.75, 1)) if random.random() < 0.45 else np.array(tint)
        opacity = 1.0 if random.random() < 0.7 else random.uniform(0.15, 1)
        full = random.random() < 0.6
        pattern = FAMILIES[family].paint(body.canvas, base, random).clip(0, 1)
        texture = base + (pattern - base) * opacity * (1 if full else body.panels)
        image = view.shade(torch.from_numpy(texture).float().permute(2, 0, 1).contiguous())
        picture = to_picture(prepare(_JITTER.develop(image[None], random))[0])
        if random.random() < 0.4:
            quality = [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(70, 98))]
            encoded = cv2.imencode(".jpg", picture, quality)[1]
            picture = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))
        yield (
            picture,
            proxy_label(family, opacity=opacity, full=full, distance=distance, pitch=pitch),
        )


def _clutter(stage: Stage, random: np.random.Generator) -> Stage:
    """Roughen and recolour most backdrops: PAN found that the background does not matter."""
    if random.random() < 0.35:
        return stage
    shape = stage.backdrop.shape[:2]
    cells = (int(random.choice([2, 6, 20, 40])),) * 2
    grain = noise(random, shape, cells)[..., None] * random.uniform(0.02, 0.2)
    patches = np.stack([noise(random, shape, (3, 3)) for _ in range(3)], -1) * random.uniform(
        0, 0.07
    )
    gain = np.exp(grain + patches + random.normal(0.15, 0.25) + random.normal(0, 0.08, 3))
    return replace(stage, backdrop=(stage.backdrop * gain).clip(0, 255).astype(np.uint8))
