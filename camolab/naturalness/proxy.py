"""Training the bundled proxy and its held-out judge, on renders of the seven families."""

import colorsys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from tqdm import tqdm

from camolab.images import quantise, to_picture
from camolab.naturalness.backbones import INPUT_SIZE, load_backbone
from camolab.naturalness.families import PAN_AREA, RATINGS, Paint, proxy_label
from camolab.naturalness.losses import Examples
from camolab.naturalness.model import DPA, Head, prepare, rating_distribution
from camolab.naturalness.storage import HELD_OUT_FILE, PROXY_FILE
from camolab.naturalness.training import HEAD_RECIPE, Trainer, extract_features, seeded
from camolab.renderer import Camera, Canvas, Vehicle, capture, load_vehicle
from camolab.scenarios import CameraJitter, Split, Stage, Street
from camolab.scenarios.artwork import cartoon
from camolab.scenarios.optics import jpeg
from camolab.scenarios.sky import noise

BACKBONES = {PROXY_FILE: "timm/resnet18.a1_in1k", HELD_OUT_FILE: "facebook/dinov2-small"}
_JITTER = CameraJitter(exposure=0.7, colour=0.2, blur=1.0, noise=0.015)
_PAINTS_PER_VIEW = 2


@dataclass(frozen=True, eq=False)
class _Body:
    """A vehicle, and the ``(H, W, 1)`` mask of PAN's painted area on its canvas."""

    vehicle: Vehicle
    canvas: Canvas
    panels: np.ndarray


def body_colour(random: np.random.Generator) -> np.ndarray:
    """White or silver about half the time, as on the road."""
    tint = colorsys.hsv_to_rgb(random.random(), random.random(), random.uniform(0.1, 0.9))
    return np.full(3, random.uniform(0.75, 1)) if random.random() < 0.45 else np.array(tint)


def render_examples(
    paints: Mapping[str, Sequence[Paint]], count: int, seed: int, *, progress: bool = False
) -> Examples:
    """Args:
    paints: for each built-in body style, what the five attacks made on it.
    """
    bodies = [
        (body, paints[style])
        for style in paints
        for body in _bodies(style, np.random.default_rng(seed))
    ]
    pairs, labels = [], []
    for index in tqdm(range(count // _PAINTS_PER_VIEW), "rendering", disable=not progress):
        random = np.random.default_rng([seed, index, 1])
        body, made = bodies[index % len(bodies)]
        for pair, label in _examples(body, made, random):
            pairs.append(pair)
            labels.append(label)
    pictures, twins = torch.from_numpy(np.stack(pairs, 1)).movedim(-1, 2)
    scores = torch.tensor(labels, dtype=torch.float32)
    return Examples(pictures, scores, rating_distribution(scores), twins=twins)


def train_judge(
    name: str, examples: Examples, seed: int, *, device: torch.device | str, progress: bool = False
) -> DPA:
    """A head on the frozen backbone ``name``."""
    assert examples.twins is not None
    backbone = load_backbone(name).to(device)
    inputs, twins = (
        extract_features(backbone, pictures, progress=progress)
        for pictures in (examples.inputs, examples.twins)
    )
    with seeded(seed):
        head = Head(backbone.channels).to(device)
    trainer = Trainer(head, replace(HEAD_RECIPE, seed=seed))
    trainer.fit(replace(examples, inputs=inputs, twins=twins), progress=progress)
    return DPA(backbone, head, labels="proxy", provenance={"images": len(examples), "seed": seed})


def _bodies(style: str, random: np.random.Generator) -> Iterator[_Body]:
    """The style as it is, then stretched, with paler glass and trim as on many real meshes."""
    vehicle = load_vehicle(style)
    panels = load_vehicle(style, paint=PAN_AREA).painted
    for paleness in (0, 0.08, 0.25, 0.5):
        stretch = random.uniform(0.88, 1.12, 3).astype(np.float32) if paleness else 1
        materials = tuple(
            replace(m, colour=tuple(np.maximum(m.colour, paleness * random.uniform(0.4, 1.6))))
            for m in vehicle.mesh.materials
        )
        mesh = replace(vehicle.mesh, vertices=vehicle.mesh.vertices * stretch, materials=materials)
        variant = replace(vehicle, mesh=mesh)
        canvas = variant.layout.canvas(512)
        yield _Body(variant, canvas, panels[canvas.faces.numpy()][..., None])


def _examples(
    body: _Body, paints: Sequence[Paint], random: np.random.Generator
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
        width=int(random.choice([INPUT_SIZE, 320, 400])),
    )
    stage = _clutter(Street().stage(camera, random, Split.TRAIN), random)
    view = capture(body.vehicle, camera, stage.light, stage.backdrop)
    for family in random.choice([*RATINGS, "clean"], _PAINTS_PER_VIEW, replace=False):
        opacity = 1.0 if random.random() < 0.8 else random.uniform(0.15, 1)
        paint = _pick(family, body.canvas, paints, random)
        shown = opacity * (1 if paint.full else body.panels)
        texture = paint.base + (paint.texture - paint.base) * shown
        image = view.shade(torch.from_numpy(texture).float().permute(2, 0, 1).contiguous())
        image = quantise(_JITTER.develop(image[None], random))
        pair = to_picture(torch.cat([prepare(image), prepare(_resave(image, random))]))
        conditions = {"opacity": opacity, "distance": distance, "pitch": pitch}
        yield pair, proxy_label(family, full=paint.full, **conditions)


def _pick(
    family: str, canvas: Canvas, paints: Sequence[Paint], random: np.random.Generator
) -> Paint:
    """Colour channels are shuffled, and textures turned end for end, to make a few go far."""
    made = [paint for paint in paints if paint.family == family]
    if made:
        paint = made[random.integers(len(made))]
        order = random.permutation(3) if random.random() < 0.6 else np.arange(3)
        texture = cv2.resize(paint.texture, canvas.shape[::-1], interpolation=cv2.INTER_NEAREST)
        texture = texture[:: random.choice([1, -1]), :: random.choice([1, -1])]
        return replace(paint, texture=texture[..., order], base=paint.base[order])
    base = body_colour(random)
    texture = np.broadcast_to(base, (*canvas.shape, 3))
    if family == "painting":
        texture = canvas.decal(
            cartoon(random), size=random.uniform(0.7, 1.6), shift=random.random()
        )
    return Paint(family, texture, bool(random.random() < 0.5), base)


def _resave(image: Tensor, random: np.random.Generator) -> Tensor:
    """As a picture changes on its way between programs: resized, compressed or both."""
    choice = random.random()
    if choice < 0.6:
        side = int(random.integers(INPUT_SIZE - 24, 400))
        image = F.interpolate(image, (side, side), mode="bicubic", antialias=True).clamp(0, 1)
    return jpeg(image, random.uniform(60, 90)) if choice > 0.3 else image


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
