"""Reading mesh files."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from camolab.errors import InputError, first_line
from camolab.images import as_srgb
from camolab.renderer.assets import find_asset
from camolab.renderer.colour import to_linear
from camolab.renderer.face_counts import count_faces, read_gltf_header
from camolab.renderer.mesh import Material, Mesh, check_face_count
from camolab.renderer.obj import read_obj

MESH_SUFFIXES = (".obj", ".glb", ".gltf", ".ply", ".stl")
_GLTF_SUFFIXES = (".glb", ".gltf")
_COMPRESSION = {"KHR_draco_mesh_compression", "EXT_meshopt_compression", "KHR_meshopt_compression"}
MAX_MESH_BYTES = 10**9


def load_mesh(path: Path) -> Mesh:
    """A mesh in its file's own axes and units. ``path`` may be a folder that holds just one."""
    if path.is_dir():
        inside = [
            file
            for file in sorted(path.iterdir())
            if file.suffix.lower() in MESH_SUFFIXES and not file.name.startswith(".")
        ]
        if len(inside) != 1:
            raise InputError(f"{path} holds {len(inside)} mesh files; give the path of one.")
        path = inside[0]
    if not path.is_file():
        raise InputError(
            f"The vehicle {path} does not exist; give a mesh file, or sedan, hatchback or suv."
        )
    if path.suffix.lower() not in MESH_SUFFIXES:
        raise InputError(f"{path} is not a mesh; export it as {', '.join(MESH_SUFFIXES)}.")
    try:
        if path.stat().st_size > MAX_MESH_BYTES:
            raise InputError(f"it is larger than the limit of {MAX_MESH_BYTES / 1e9:g} GB")
        check_face_count(count_faces(path))
        return read_obj(path) if path.suffix.lower() == ".obj" else _read_with_trimesh(path)
    except Exception as error:  # Parsers meet a damaged file with exceptions of every kind.
        raise InputError(
            f"Cannot use {path}: {first_line(error)}. Correct that, or export the mesh again."
        ) from error


class _Assets:
    """What trimesh may read. It passes over a missing texture, so the refusals are kept."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.missing: list[str] = []

    def __getitem__(self, reference: str) -> bytes:
        path = find_asset(self.folder, reference)
        if path is None:
            self.missing.append(reference)
            self.check()
        assert path is not None
        return path.read_bytes()

    get = __getitem__

    def check(self) -> None:
        for reference in self.missing:
            raise InputError(f"its file {reference} is not in {self.folder}")


def _read_with_trimesh(path: Path) -> Mesh:
    import trimesh

    is_gltf = path.suffix.lower() in _GLTF_SUFFIXES
    if is_gltf and _COMPRESSION & set(read_gltf_header(path).get("extensionsUsed", ())):
        raise InputError("it uses Draco or meshopt compression, which must be turned off")
    assets = _Assets(path.parent)
    scene = trimesh.load_scene(path, resolver=assets, process=False)  # type: ignore[arg-type]
    assets.check()
    parts: dict[str, list[np.ndarray]] = {
        name: [] for name in ("corners", "normals", "uv", "tints", "material_ids")
    }
    materials: list[Material] = []
    for node in sorted(scene.graph.nodes_geometry, key=str):
        transform, name = scene.graph[node]
        geometry = scene.geometry[name]
        if not isinstance(geometry, trimesh.Trimesh) or not len(geometry.faces):
            continue
        faces, linear = geometry.faces, transform[:3, :3]
        material, uv, tints = _appearance(geometry, is_gltf)
        stored = geometry._cache["vertex_normals"]  # None unless the file has normals.
        normals = np.zeros_like(geometry.vertices) if stored is None else stored
        parts["corners"].append((geometry.vertices @ linear.T + transform[:3, 3])[faces])
        parts["normals"].append((normals @ np.linalg.pinv(linear))[faces])
        parts["uv"].append(uv)
        parts["tints"].append(tints)
        parts["material_ids"].append(np.full(len(faces), len(materials)))
        materials.append(material)
    if not materials:
        raise InputError("it has no faces")
    joined = {name: np.concatenate(arrays) for name, arrays in parts.items()}
    vertices = joined["corners"].reshape(-1, 3)
    return Mesh.build(
        vertices,
        np.arange(len(vertices)).reshape(-1, 3),
        normals=joined["normals"],
        uv=joined["uv"],
        tints=joined["tints"],
        material_ids=joined["material_ids"],
        materials=tuple(materials),
    )


def _appearance(geometry: Any, is_gltf: bool) -> tuple[Material, np.ndarray, np.ndarray]:
    """A trimesh geometry's material, with ``(F, 3, 2)`` coordinates and ``(F, 3, 3)`` tints."""
    visual, faces = geometry.visual, geometry.faces
    uv, tints = np.zeros((len(faces), 3, 2)), np.ones((len(faces), 3, 3))
    if visual.kind in ("vertex", "face"):
        colours = (
            visual.vertex_colors[faces] if visual.kind == "vertex" else visual.face_colors[:, None]
        )
        tints = tints * colours[..., :3] / 255
        # glTF's vertex colours are linear; other formats' are as displayed.
        tints = tints if is_gltf else to_linear(torch.from_numpy(tints)).numpy()
        return Material("body", (1.0, 1.0, 1.0)), uv, tints
    source = getattr(visual, "material", None)
    # trimesh invents a grey material for a PLY that has coordinates but names no picture.
    if source is None or (not is_gltf and getattr(source.image, "format", None) is None):
        return Material("body"), uv, tints
    source = source.to_pbr() if hasattr(source, "to_pbr") else source
    if "color" in visual.vertex_attributes:
        colours = np.asarray(visual.vertex_attributes["color"])
        tints = colours[faces, :3] / (
            np.iinfo(colours.dtype).max if colours.dtype.kind == "u" else 1
        )
    texture = None
    if source.baseColorTexture is not None and visual.uv is not None:
        texture, uv = as_srgb(source.baseColorTexture), visual.uv[faces] * (1, -1) + (0, 1)
    factor = source.baseColorFactor if is_gltf else None
    red, green, blue, alpha = np.ones(4) if factor is None else factor / 255
    name = source.name or geometry.metadata.get("name") or "body"
    roughness = source.roughnessFactor if is_gltf else None
    gloss = (
        Material.usual_gloss(name) if roughness is None else np.interp(roughness, [0.3, 1], [1, 0])
    )
    glass = source.alphaMode == "BLEND" and alpha < 0.95
    return Material(name, (red, green, blue), texture, float(gloss), bool(glass)), uv, tints
