"""Reading Wavefront OBJ and MTL.

General mesh libraries regroup an OBJ's faces by material. Face lists and per-face textures
refer to the order in the file, so this reader keeps it.
"""

import re
import warnings
from pathlib import Path, PureWindowsPath

import numpy as np
import torch

from camolab.errors import InputError
from camolab.files import read_text
from camolab.images import read_image
from camolab.renderer.colour import to_linear
from camolab.renderer.mesh import MAX_FACES, PLAIN_COLOUR, Material, Mesh

_MAP_OPTIONS = re.compile(r"^(-[a-z]+(\s+(on|off|-?[\d.]+)(?=\s))+\s+)+")


def read_obj(path: Path) -> Mesh:
    rows: dict[str, list[list[str]]] = {"v": [], "vt": [], "vn": []}
    polygons: list[str] = []
    owners: list[tuple[int, int, int, int]] = []
    names: dict[str, int] = {}
    library: dict[str, Material] = {}
    current = "body"
    for keyword, rest in _statements(path):
        if keyword in rows:
            rows[keyword].append(rest.split())
        elif keyword == "f":
            polygons.append(rest)
            material = names.setdefault(current, len(names))
            owners.append((len(rows["v"]), len(rows["vt"]), len(rows["vn"]), material))
            if len(polygons) > MAX_FACES:
                raise InputError(f"it has more than {MAX_FACES:,} faces")
        elif keyword == "usemtl":
            current = rest
        elif keyword == "mtllib":
            library |= _read_libraries(path, rest)
    if not polygons:
        raise InputError("it has no faces")

    corners, face_numbers = _triangulate(polygons)
    context = np.array(owners)[face_numbers]
    # 1-based indices address tables whose row 0 stands for "absent"; negative ones count back.
    corners = np.where(corners < 0, corners + context[:, None, :3] + 1, corners)
    positions, uv, normals = (
        _table(rows[keyword], width) for keyword, width in (("v", 3), ("vt", 2), ("vn", 3))
    )
    if corners.min() < 0 or corners[..., 0].min() < 1:
        raise InputError("a face refers to a vertex that does not exist")
    tints = None
    if all(len(row) >= 6 for row in rows["v"]):
        colours = _table([row[3:] for row in rows["v"]], 3)
        colours /= 255 if colours.max() > 1 else 1
        tints = to_linear(torch.from_numpy(colours)).numpy()[corners[..., 0]]
    unlisted = PLAIN_COLOUR if tints is None else (1.0, 1.0, 1.0)
    return Mesh.build(
        positions,
        corners[..., 0],
        uv=uv[corners[..., 1]] * (1, -1) + (0, 1),
        normals=normals[corners[..., 2]],
        tints=tints,
        material_ids=context[:, 3],
        materials=tuple(library.get(name, _material(name, {}, path, unlisted)) for name in names),
        face_numbers=face_numbers,
    )


def _statements(path: Path) -> list[tuple[str, str]]:
    lines = re.sub(r"\\\n|(?<!\S)#.*", " ", read_text(path)).splitlines()
    parts = (line.split(None, 1) for line in lines)
    return [(part[0].lower(), part[1].strip()) for part in parts if len(part) == 2]


def _table(rows: list[list[str]], width: int) -> np.ndarray:
    return np.array([["0"] * width, *(row[:width] for row in rows)], float)


def _triangulate(polygons: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Fans: ``(F, 3, 3)`` vertex, uv and normal indices, and ``(F,)`` polygon numbers."""
    split = [polygon.split() for polygon in polygons]
    indices = np.array(
        [
            int(number or 0)
            for polygon in split
            for corner in polygon
            for number in (corner + "//").split("/")[:3]
        ]
    ).reshape(-1, 3)
    sizes = np.array([len(polygon) for polygon in split])
    triangles = (sizes - 2).clip(0)
    numbers = np.repeat(np.arange(len(split)), triangles)
    first = (np.cumsum(sizes) - sizes)[numbers]
    step = np.arange(len(numbers)) - (np.cumsum(triangles) - triangles)[numbers]
    return indices[np.stack([first, first + step + 1, first + step + 2], 1)], numbers


def _find_asset(folder: Path, reference: str) -> Path | None:
    """A file that a mesh names, in any letter case, and only from within the mesh's folder."""
    parts = [part.casefold() for part in PureWindowsPath(reference.strip('"')).parts]
    best, longest = None, 0.0
    for pattern in ("*", "*/*", "*/*/*"):
        for file in sorted(folder.glob(pattern)):
            own = [part.casefold() for part in file.relative_to(folder).parts]
            if own[-1:] == parts[-1:] and file.resolve().is_relative_to(folder.resolve()):
                shared = len(own) if own == parts[-len(own) :] else 0.5
                best, longest = (file, shared) if shared > longest else (best, longest)
        if longest >= len(parts):
            break
    return best


def _read_libraries(mesh_path: Path, references: str) -> dict[str, Material]:
    entries: dict[str, dict[str, str]] = {}
    for reference in re.split(r"(?<=\.mtl)\s+", references, flags=re.IGNORECASE):
        path = _find_asset(mesh_path.parent, reference)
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
        path = _find_asset(mesh_path.parent, reference)
        if path is None:
            raise InputError(f"its texture {reference} is not in {mesh_path.parent}")
        # Exporters write an arbitrary Kd beside a map, and viewers show the map alone.
        texture, colour = read_image(path), (1.0, 1.0, 1.0)
    elif "kd" in entry:
        colour = tuple(float(value) for value in (entry["kd"].split() * 3)[:3])
    opacity = float(entry["d"].split()[-1]) if "d" in entry else 1 - float(entry.get("tr", 0))
    gloss = float(entry.get("pc", Material.usual_gloss(name)))
    return Material(name, (colour[0], colour[1], colour[2]), texture, gloss, glass=opacity < 0.95)
