"""Reading Wavefront OBJ and MTL.

General mesh libraries regroup an OBJ's faces by material. Face lists and per-face textures
refer to the order in the file, so this reader keeps it.
"""

import re
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from camolab.errors import InputError
from camolab.files import read_text
from camolab.images import read_image
from camolab.renderer.assets import find_asset
from camolab.renderer.colour import to_linear
from camolab.renderer.mesh import PLAIN_COLOUR, Material, Mesh, check_face_count
from camolab.renderer.polygons import triangulate

_MAP_OPTIONS = re.compile(r"^(-[a-z]+(\s+(on|off|-?[\d.]+)(?=\s))+\s+)+")


def read_obj(path: Path) -> Mesh:
    rows: dict[str, list[str]] = {"v": [], "vt": [], "vn": []}
    polygons: list[str] = []
    owners: list[tuple[int, int, int, int]] = []
    names: dict[str, int] = {}
    library: dict[str, Material] = {}
    current = "body"
    for keyword, rest in _statements(path):
        if keyword in rows:
            rows[keyword].append(rest)
        elif keyword == "f":
            polygons.append(rest)
            material = names.setdefault(current, len(names))
            owners.append((len(rows["v"]), len(rows["vt"]), len(rows["vn"]), material))
        elif keyword == "usemtl":
            current = rest
        elif keyword == "mtllib":
            library |= _read_libraries(path, rest)
    if not polygons:
        raise InputError("it has no faces")

    sizes = np.array([len(polygon.split()) for polygon in polygons])
    check_face_count(int((sizes - 2).clip(0).sum()))
    indices, context = _indices(" ".join(polygons).split()), np.array(owners)
    # 1-based indices address tables whose row 0 stands for "absent"; negative ones count back.
    indices = np.where(indices < 0, indices + context[:, :3].repeat(sizes, 0) + 1, indices)
    tables = [_table(rows[key], width) for key, width in (("v", 3), ("vt", 2), ("vn", 3))]
    if (indices < (1, 0, 0)).any() or (indices >= list(map(len, tables))).any():
        raise InputError("a face refers to a vertex that does not exist")
    positions, uv, normals = tables
    triangles, face_numbers = triangulate(positions[indices[:, 0]], sizes)
    corners = indices[triangles]
    tints = None
    if all(len(row.split()) >= 6 for row in rows["v"]):
        colours = _table(rows["v"], 6)[:, 3:]
        colours /= 255 if colours.max() > 1 else 1
        tints = to_linear(torch.from_numpy(colours)).numpy()[corners[..., 0]]
    unlisted = PLAIN_COLOUR if tints is None else (1.0, 1.0, 1.0)
    return Mesh.build(
        positions,
        corners[..., 0],
        uv=uv[corners[..., 1]] * (1, -1) + (0, 1),
        normals=normals[corners[..., 2]],
        tints=tints,
        material_ids=context[face_numbers, 3],
        materials=tuple(library.get(name, _material(name, {}, path, unlisted)) for name in names),
        face_numbers=face_numbers,
    )


def _statements(path: Path) -> Iterator[tuple[str, str]]:
    lines = re.sub(r"#(?<!\S#).*", "", read_text(path)).replace("\\\n", " ").splitlines()
    parts = (line.split(None, 1) for line in lines)
    return ((part[0].lower(), part[1].strip()) for part in parts if len(part) == 2)


def _table(rows: list[str], width: int) -> np.ndarray:
    return np.loadtxt(["0 " * width, *rows], usecols=range(width), ndmin=2)


def _indices(corners: list[str]) -> np.ndarray:
    """``(N, 3)`` vertex, uv and normal numbers from ``v``, ``v/t``, ``v//n`` or ``v/t/n``."""
    whole = " ".join([corner + "/" * (2 - corner.count("/")) for corner in corners]) + " "
    text = whole.replace("//", "/0/").replace("/ ", "/0 ").replace("/", " ")
    return np.loadtxt([text], np.int64).reshape(len(corners), 3)


def _read_libraries(mesh_path: Path, references: str) -> dict[str, Material]:
    entries: dict[str, dict[str, str]] = {}
    for reference in re.split(r"(?<=\.mtl)\s+", references, flags=re.IGNORECASE):
        path = find_asset(mesh_path.parent, reference)
        if path is None:
            warnings.warn(
                f"{mesh_path}: {reference} is missing, so its parts are plain.", stacklevel=1
            )
            continue
        entry: dict[str, str] = {}
        for keyword, rest in _statements(path):
            if keyword == "newmtl":
                entry = entries.setdefault(rest, {})
            else:
                entry[keyword] = rest
    return {
        name: _material(name, entry, mesh_path, PLAIN_COLOUR) for name, entry in entries.items()
    }


def _material(name: str, entry: dict[str, str], mesh_path: Path, plain: tuple) -> Material:
    texture, colour = None, plain
    if "map_kd" in entry:
        reference = _MAP_OPTIONS.sub("", entry["map_kd"])
        path = find_asset(mesh_path.parent, reference)
        if path is None:
            raise InputError(f"its texture {reference} is not in {mesh_path.parent}")
        # Exporters write an arbitrary Kd beside a map, and viewers show the map alone.
        texture, colour = read_image(path), (1.0, 1.0, 1.0)
    elif "kd" in entry:
        colour = tuple(float(value) for value in (entry["kd"].split() * 3)[:3])
    opacity = float(entry["d"].split()[-1]) if "d" in entry else 1 - float(entry.get("tr", 0))
    gloss = float(entry.get("pc", Material.usual_gloss(name)))
    return Material(name, (colour[0], colour[1], colour[2]), texture, gloss, glass=opacity < 0.95)
