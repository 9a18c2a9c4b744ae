"""A second opinion: the exported mesh, path-traced by Mitsuba 3.

It is given the same camera, sky, sun and backdrop, and shares no shading code with our renderer.
Everything here is in the export's frame: y up, the nose along +z.
"""

from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor

from camolab.images import to_picture
from camolab.renderer import Camera, Material, Mesh, Vehicle
from camolab.renderer.export import TO_Y_UP, painted_mesh
from camolab.scenarios import Stage

_SAMPLES = 16
_GROUND_REACH = 12.0
_GLASS_TINT = 0.12


class PathTracer:
    """One vehicle in one paint.

    Args:
        texture: ``(3, H, W)`` in the vehicle's layout, or None for its own look.
    """

    def __init__(self, vehicle: Vehicle, texture: Tensor | None) -> None:
        import mitsuba

        mitsuba.set_variant("scalar_rgb")
        mitsuba.set_log_level(mitsuba.LogLevel.Error)
        self._mi, self._vertices = mitsuba, vehicle.mesh.vertices
        mesh = painted_mesh(vehicle, None if texture is None else to_picture(texture))
        self._parts = {f"part{i}": self._part(mesh, i) for i in np.unique(mesh.material_ids)}
        self._outline = mitsuba.load_dict(
            {
                "type": "scene",
                "integrator": {"type": "depth"},
                **self._parts,
            }
        )

    def render(self, camera: Camera, stage: Stage) -> Tensor:
        """``(3, H, W)`` sRGB. The traced ground lends the backdrop its shadow, and nothing else."""
        mi, light = self._mi, stage.light
        left, top, right, bottom = self._window(camera)
        sensor = self._sensor(camera, left, top, right - left, bottom - top)
        sky = light.environment[: len(light.environment) // 2]
        angles = (np.arange(len(sky)) + 0.5) / len(sky) * np.pi / 2
        daylight = np.average(sky.mean(1), 0, np.sin(2 * angles))
        daylight = daylight + light.sun_colour * max(light.sun_direction[2], 0) + 1e-6
        albedo = (light.environment[len(sky) :].mean((0, 1)) / daylight).clip(0.05, 0.6)
        scene = {
            "type": "scene",
            "integrator": {"type": "path", "max_depth": 5, "hide_emitters": True},
            "sky": {"type": "envmap", "bitmap": mi.Bitmap(light.environment)},
            "ground": {
                "type": "disk",
                "to_world": mi.ScalarTransform4f().rotate([1, 0, 0], -90).scale(_GROUND_REACH),
                "bsdf": {"type": "diffuse", "reflectance": _rgb(albedo)},
            },
        }
        if light.sun_colour.any():
            toward = (-light.sun_direction[TO_Y_UP]).tolist()
            scene["sun"] = {
                "type": "directional",
                "direction": toward,
                "irradiance": _rgb(np.pi * light.sun_colour),
            }
        traced = np.array(mi.render(mi.load_dict(scene | self._parts), sensor=sensor))
        cover = np.array(mi.render(self._outline, sensor=sensor))[..., 3:]
        ground = (traced[..., 3:] - cover).clip(0, 1)
        bare = (cover == 0) * (traced[..., 3:] == 1) * np.float32(1)
        lit = _smooth(traced[..., :3] * bare / (albedo * daylight)) / (_smooth(bare) + 1e-6)
        lit = np.where(_smooth(bare) > 1e-4, lit, 0.3)
        behind = ground * _shadow(lit) + (1 - cover - ground).clip(0)
        image = ((stage.backdrop / 255 + 0.055) / 1.055) ** 2.4
        vehicle = (traced[..., :3] - ground * lit * albedo * daylight).clip(0) * (cover > 0)
        image[top:bottom, left:right] = vehicle + image[top:bottom, left:right] * behind
        levels = (1.055 * image ** (1 / 2.4) - 0.055).clip(0, 1)
        return torch.from_numpy(levels).float().permute(2, 0, 1)

    def _window(self, camera: Camera) -> list[int]:
        """The vehicle, and room for its shadow."""
        points = camera.project(self._vertices[:: 1 + len(self._vertices) // 2000])
        margin = 0.6 * np.ptp(points, axis=0).max() + 4
        corners = np.array([points.min(0) - 0.1 * margin - (margin, 4), points.max(0) + margin])
        return corners.clip(0, (camera.width, camera.height)).astype(int).ravel().tolist()

    def _sensor(self, camera: Camera, left: int, top: int, width: int, height: int) -> Any:
        eye, (_, down, forward) = camera.position[TO_Y_UP], camera.rotation[:, TO_Y_UP]
        aim = self._mi.ScalarTransform4f().look_at(
            eye.tolist(), (eye + forward).tolist(), (-down).tolist()
        )
        film = {
            "type": "hdrfilm",
            "width": camera.width,
            "height": camera.height,
            "crop_offset_x": left,
            "crop_offset_y": top,
            "crop_width": width,
            "crop_height": height,
            "pixel_format": "rgba",
            "rfilter": {"type": "box"},
        }
        sampler = {"type": "multijitter", "sample_count": _SAMPLES}
        return self._mi.load_dict(
            {
                "type": "perspective",
                "fov": camera.fov,
                "to_world": aim,
                "film": film,
                "sampler": sampler,
            }
        )

    def _part(self, mesh: Mesh, index: int) -> Any:
        mi, chosen = self._mi, mesh.material_ids == index
        material, count = mesh.materials[index], 3 * int(chosen.sum())
        tints = mesh.tints[chosen] * material.colour * (_GLASS_TINT if material.glass else 1)
        properties = mi.Properties()
        properties["bsdf"] = mi.load_dict({"type": "twosided", "side": self._bsdf(material)})
        part = mi.Mesh(
            f"part{index}",
            count,
            count // 3,
            properties,
            has_vertex_normals=True,
            has_vertex_texcoords=True,
        )
        part.add_attribute("vertex_colour", 3, tints.clip(0, 1).ravel().tolist())
        buffers = mi.traverse(part)
        buffers["vertex_positions"] = mesh.corners[chosen].ravel()
        buffers["faces"] = np.arange(count, dtype=np.uint32)
        buffers["vertex_texcoords"] = (
            (mesh.uv[chosen] * (1, -1) + (0, 1)).astype(np.float32).ravel()
        )
        buffers.update()
        buffers["vertex_normals"] = mesh.normals[chosen].ravel()  # The update recomputed them.
        buffers.update()
        return part

    def _bsdf(self, material: Material) -> dict[str, Any]:
        """Disney's principled paint under a clear coat, reflecting 4% head on; or matt."""
        pigment: dict[str, Any] = {"type": "mesh_attribute", "name": "vertex_colour"}
        if material.texture is not None:
            mi = self._mi
            linear = mi.Bitmap(np.ascontiguousarray(material.texture)).convert(
                mi.Bitmap.PixelFormat.RGB, mi.Struct.Type.Float32, False
            )
            tinted = np.array(linear) * np.array(material.colour, np.float32)
            pigment = {"type": "bitmap", "bitmap": mi.Bitmap(tinted), "raw": True}
        if material.gloss < 0.3:
            return {"type": "diffuse", "reflectance": pigment}
        coat = {"clearcoat": 1.0, "clearcoat_gloss": 0.9, "roughness": 0.15, "specular": 0.375}
        return {"type": "principled", "base_color": pigment} | coat


def _rgb(colour: np.ndarray) -> dict[str, Any]:
    return {"type": "rgb", "value": colour.tolist()}


def _smooth(image: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), 1.0).reshape(image.shape)


def _shadow(lit: np.ndarray) -> np.ndarray:
    """Open ground is taken as exactly lit, so that its sampling noise stays off the backdrop."""
    return (lit / 0.9).clip(0, 1)
