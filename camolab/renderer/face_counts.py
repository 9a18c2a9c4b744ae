"""How many faces a mesh file holds, from its header or one quick pass, before it is parsed."""

import json
import re
import struct
from pathlib import Path
from typing import Any

_CHUNK = 1 << 24


def count_faces(path: Path) -> int:
    """A lower bound: polygons count once."""
    suffix = path.suffix.lower()
    if suffix in (".glb", ".gltf"):
        return _gltf_faces(read_gltf_header(path))
    with path.open("rb") as file:
        head = file.read(65536)
        if suffix == ".ply":
            return sum(map(int, re.findall(rb"element\s+face\s+(\d+)", head)))
        stated = int.from_bytes(head[80:84], "little")
        if suffix == ".stl" and path.stat().st_size == 84 + 50 * stated:
            return stated
        marks = (b"\nf ", b"\nf\t", b"\rf ") if suffix == ".obj" else (b"endfacet",)
        file.seek(0)
        return sum(sum(map(chunk.count, marks)) for chunk in iter(lambda: file.read(_CHUNK), b""))


def read_gltf_header(path: Path) -> dict[str, Any]:
    if path.suffix.lower() == ".gltf":
        return json.loads(path.read_bytes())
    with path.open("rb") as file:
        (length,) = struct.unpack("<12xI4x", file.read(20))
        return json.loads(file.read(min(length, path.stat().st_size)))


def _gltf_faces(header: dict[str, Any]) -> int:
    """A mesh counts once for each node that shows it."""
    counts = [
        sum(
            header["accessors"][part.get("indices", part["attributes"].get("POSITION"))]["count"]
            for part in mesh["primitives"]
        )
        for mesh in header.get("meshes", ())
    ]
    return sum(counts[node["mesh"]] for node in header.get("nodes", ()) if "mesh" in node) // 3
