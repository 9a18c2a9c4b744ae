"""A prepared vehicle in one file, so that a run outlives the mesh that it was made from."""

import json
from dataclasses import fields
from pathlib import Path

import numpy as np

from camolab.arrays import open_arrays
from camolab.files import atomic_writer, check_format
from camolab.renderer.mesh import Material, Mesh
from camolab.renderer.vehicle import Vehicle

FORMAT = 1
_ARRAYS = [field.name for field in fields(Mesh) if field.name != "materials"]


def save_vehicle(vehicle: Vehicle, path: Path) -> None:
    materials = vehicle.mesh.materials
    about = {
        "format": FORMAT,
        "painted_share": vehicle.painted_share,
        "materials": [
            {
                "name": m.name,
                "colour": list(map(float, m.colour)),
                "gloss": m.gloss,
                "glass": m.glass,
            }
            for m in materials
        ],
    }
    arrays = {name: getattr(vehicle.mesh, name) for name in _ARRAYS}
    arrays |= {f"texture_{i}": m.texture for i, m in enumerate(materials) if m.texture is not None}
    arrays |= {"about": json.dumps(about), "painted": vehicle.painted, "openness": vehicle.openness}
    with atomic_writer(path) as file:
        np.savez_compressed(file, **arrays)


def read_vehicle(path: Path) -> Vehicle:
    with open_arrays(path, "a stored vehicle") as arrays:
        about = json.loads(str(arrays["about"]))
        check_format(path, about["format"], FORMAT)
        materials = tuple(
            Material(
                m["name"],
                tuple(m["colour"]),
                arrays.get(f"texture_{i}"),
                m["gloss"],
                m["glass"],
            )
            for i, m in enumerate(about["materials"])
        )
        mesh = Mesh(materials=materials, **{name: arrays[name] for name in _ARRAYS})
        return Vehicle(mesh, arrays["painted"], arrays["openness"], about["painted_share"])
