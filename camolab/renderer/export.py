"""Writing a painted vehicle as GLB and as OBJ + MTL: metres, y up, the nose along +z."""

import io
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from camolab.files import write_bytes, write_text
from camolab.images import save_image, to_picture, to_tensor
from camolab.renderer.colour import to_linear, to_srgb
from camolab.renderer.mesh import PAINT_MATERIAL, Material, Mesh
from camolab.renderer.vehicle import Vehicle

TO_Y_UP = [1, 2, 0]
_GLASS_OPACITY = 0.9


def export_vehicle(vehicle: Vehicle, texture: np.ndarray, folder: Path) -> None:
    """Write ``texture.png``, ``vehicle.glb``, ``vehicle.obj`` and ``vehicle.mtl``.

    Args:
        texture: ``(H, W, 3)`` uint8 in the vehicle's layout.
    """
    mesh = painted_mesh(vehicle, texture)
    _write_obj(mesh, folder)
    write_bytes(folder / "vehicle.glb", _glb(mesh))


def export_for_unreal(vehicle: Vehicle, texture: np.ndarray, folder: Path) -> None:
    """The OBJ alone, in centimetres, with z up and the nose along +x."""
    mesh = vehicle.mesh
    turned = replace(
        painted_mesh(vehicle, texture), vertices=100 * mesh.vertices, normals=mesh.normals
    )
    _write_obj(turned, folder)


def painted_mesh(vehicle: Vehicle, texture: np.ndarray | None) -> Mesh:
    """The mesh that is exported. Without a texture it keeps its own look."""
    mesh, painted = vehicle.mesh, vehicle.painted[:, None, None] & (texture is not None)
    # Paint from an earlier export that stays uncovered is an ordinary part now.
    kept = [replace(m, name="old_wrap") if m.name == PAINT_MATERIAL else m for m in mesh.materials]
    return replace(
        mesh,
        vertices=mesh.vertices[:, TO_Y_UP],
        normals=mesh.normals[..., TO_Y_UP],
        uv=np.where(painted, vehicle.layout.uv, mesh.uv) * (1, -1) + (0, 1),
        tints=np.where(painted, 1, mesh.tints),
        material_ids=np.where(painted[:, 0, 0], len(kept), mesh.material_ids),
        materials=(*kept, Material(PAINT_MATERIAL, (1.0, 1.0, 1.0), texture)),
    )


def _used_materials(mesh: Mesh) -> Iterator[tuple[int, Material]]:
    return ((int(index), mesh.materials[index]) for index in np.unique(mesh.material_ids))


def _distinct_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The different rows of ``(F, 3, C)`` corner values, and ``(F, 3)`` indices into them."""
    flat = np.ascontiguousarray(rows.reshape(-1, rows.shape[2]), np.float32)
    _, first, inverse = np.unique(
        flat.view(f"V{4 * flat.shape[1]}").ravel(), return_index=True, return_inverse=True
    )
    return flat[first], inverse.reshape(-1, 3)


def _glb(mesh: Mesh) -> bytes:
    import trimesh

    scene = trimesh.Scene()
    corners = np.concatenate([mesh.corners, mesh.normals, mesh.uv, mesh.tints], 2)
    for index, material in _used_materials(mesh):
        rows, faces = _distinct_rows(corners[mesh.material_ids == index])
        look = trimesh.visual.material.PBRMaterial(
            name=material.name,
            baseColorFactor=np.clip(
                [*material.colour, _GLASS_OPACITY if material.glass else 1], 0, 1
            ),
            baseColorTexture=None
            if material.texture is None
            else Image.fromarray(material.texture),
            metallicFactor=0.0,
            roughnessFactor=1 - 0.7 * material.gloss,
            alphaMode="BLEND" if material.glass else "OPAQUE",
            doubleSided=True,
        )
        visual = trimesh.visual.TextureVisuals(uv=rows[:, 6:8], material=look)
        if (rows[:, 8:] != 1).any():
            colours = np.pad(rows[:, 8:], ((0, 0), (0, 1)), constant_values=1)
            visual.vertex_attributes["color"] = (colours * 255).round().astype(np.uint8)
        part = trimesh.Trimesh(
            rows[:, :3], faces, vertex_normals=rows[:, 3:6], visual=visual, process=False
        )
        scene.add_geometry(part, geom_name=f"part_{index:04}")
    return trimesh.exchange.gltf.export_glb(scene, include_normals=True)


def _write_obj(mesh: Mesh, folder: Path) -> None:
    names: dict[int, str] = {}
    library = []
    for index, material in _used_materials(mesh):
        name = "_".join(material.name.split()) or "part"
        names[index] = f"{name}_{index}" if name in names.values() else name
        library += [
            f"newmtl {names[index]}",
            "Kd {:.5f} {:.5f} {:.5f}".format(*material.colour),
            f"Pc {material.gloss:.3f}",
            f"d {_GLASS_OPACITY if material.glass else 1}",
        ]
        if material.texture is not None:
            file = "texture.png" if material.name == PAINT_MATERIAL else f"part_{index}.png"
            save_image(folder / file, _tinted(material))
            library.append(f"map_Kd {file}")
    write_text(folder / "vehicle.mtl", "\n".join(library) + "\n")

    points = mesh.corners
    if (mesh.tints != 1).any():
        points = np.concatenate([points, to_srgb(torch.from_numpy(mesh.tints)).numpy()], 2)
    text, indices = io.StringIO(), []
    text.write("mtllib vehicle.mtl\n")
    for keyword, values in (("v", points), ("vt", mesh.uv), ("vn", mesh.normals)):
        rows, corners = _distinct_rows(values)
        text.write((keyword + " %.6f" * rows.shape[1] + "\n") * len(rows) % tuple(rows.flat))
        indices.append(corners + 1)
    # Faces keep their order, so a face list made for the source mesh still fits.
    starts = np.flatnonzero(np.diff(mesh.material_ids, prepend=-1))
    for start, run in zip(starts, np.split(np.stack(indices, 2), starts[1:]), strict=True):
        text.write(f"usemtl {names[mesh.material_ids[start]]}\n")
        text.write(("f" + " %d/%d/%d" * 3 + "\n") * len(run) % tuple(run.flat))
    write_text(folder / "vehicle.obj", text.getvalue())


def _tinted(material: Material) -> np.ndarray:
    """The texture times the colour, because OBJ viewers show the map alone."""
    assert material.texture is not None
    if material.colour == (1, 1, 1):
        return material.texture
    colour = torch.tensor(material.colour, dtype=torch.float32)[:, None, None]
    return to_picture(to_srgb(to_linear(to_tensor(material.texture)) * colour))
