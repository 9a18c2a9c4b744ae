"""Assembling a built-in car: shell, wheels, mirrors and handles."""

from collections.abc import Iterator

import numpy as np

from camolab.renderer.car_body import ARCH_GAP, Body
from camolab.renderer.car_styles import CarStyle
from camolab.renderer.mesh import Material, Mesh
from camolab.renderer.modelling import carve, lathe, mirrored, moved, rounded_box

Part = tuple[str, np.ndarray]

_MATERIALS = (
    Material("body"),
    Material("glass", (0.12, 0.16, 0.2), glass=True),
    Material("trim", (0.012, 0.012, 0.012)),
    Material("plastic", (0.016, 0.016, 0.016), gloss=0.1),
    Material("chrome", (0.5, 0.51, 0.54)),
    Material("headlight", (0.8, 0.85, 0.92)),
    Material("lens", (0.09, 0.11, 0.14)),
    Material("taillight", (0.45, 0.008, 0.008)),
    Material("plate", (0.75, 0.75, 0.68), gloss=0.3),
    Material("tyre", (0.02, 0.02, 0.02), gloss=0.1),
)


def build_car(style: CarStyle) -> Mesh:
    body = Body(style)
    shell = body.shell()
    parts = [*_wheels(style), *_fittings(body)]
    for material, fields in body.details():
        region, shell = carve(shell, fields)
        parts.append((material, region))
    parts.append(("body", shell))
    groups = [
        mirrored(np.concatenate([triangles for name, triangles in parts if name == material.name]))
        for material in _MATERIALS
    ]
    corners = np.concatenate(groups)
    return Mesh.build(
        corners[..., :3].reshape(-1, 3).round(5),
        np.arange(3 * len(corners)).reshape(-1, 3),
        normals=corners[..., 3:],
        material_ids=np.repeat(np.arange(len(groups)), [len(group) for group in groups]),
        materials=_MATERIALS,
    )


def _wheels(style: CarStyle) -> Iterator[Part]:
    tyre, rim, arch = style.wheel_radius, 0.7 * style.wheel_radius, style.wheel_radius + ARCH_GAP
    wall = [(rim, -0.015), (rim + 0.04, 0), (tyre - 0.025, -0.008), (tyre, -0.04)]
    spoke = [(0.04, -0.012), (0.12, -0.008), (rim - 0.01, -0.018)]
    parts = [
        ("tyre", lathe([*wall, (tyre, -0.2), (tyre - 0.03, -0.23), (0, -0.23)])),
        ("chrome", lathe([(rim - 0.025, -0.04), (rim - 0.014, -0.01), (rim + 0.004, -0.01)])),
        ("chrome", lathe([(0, 0), (0.05, -0.002), (0.07, -0.025)], steps=16)),
        ("plastic", lathe([(0, -0.05), (rim, -0.04)])),
        ("plastic", lathe([(0, -0.36), (arch, -0.36), (arch + 0.005, -0.03)], (-22, 202), 24)),
    ]
    for angle in (72 * index + side for index in range(5) for side in (-13, 13)):
        parts.append(("chrome", lathe(spoke, (angle - 5.5, angle + 5.5), 1)))
    for axle in style.axles:
        for material, triangles in parts:
            yield material, moved(triangles, axle, style.width / 2 - 0.02, tyre)


def _fittings(body: Body) -> Iterator[Part]:
    x, y, z = body.cowl - 0.26, body.side + 0.01, body.belt + 0.1
    yield "body", moved(rounded_box((0.05, 0.1, 0.06)), x, y, z)
    yield "glass", moved(rounded_box((0.008, 0.082, 0.046)), x - 0.046, y, z)
    yield "plastic", moved(rounded_box((0.035, 0.08, 0.018)), x, y - 0.09, z - 0.05)
    for pillar in body.style.pillars[-2:]:
        handle = rounded_box((0.085, 0.022, 0.015))
        yield "chrome", moved(handle, pillar + 0.17, body.side - 0.034, body.belt - 0.11)
