"""``camolab export``."""

from typing import Any

from camolab.errors import check_range
from camolab.files import PathLike, write_array
from camolab.renderer.baking import to_face_cubes
from camolab.tools import folders
from camolab.tools.folders import Result
from camolab.tools.inputs import open_subject
from camolab.tools.keywords import normalise
from camolab.tools.settings import VehicleSettings


def export(
    source: PathLike,
    out: PathLike | None = None,
    *,
    cube: int = 6,
    **given: Any,
) -> Result:
    """Write ``faces.npy``: neural-renderer-pytorch's ``(1, F, T, T, T, 3)`` colours in [0, 1]."""
    check_range("--cube", cube, 2, 16)
    values, _ = normalise(VehicleSettings, given)
    with folders.claim(out, "export") as folder:
        folders.refuse_to_overwrite(folder)
        subject, _ = open_subject(source, VehicleSettings, values)
        cubes = to_face_cubes(subject.vehicle, subject.texture, size=cube)[None]
        write_array(folder / "faces.npy", cubes)
        return folders.finish(folder, "export", {"shape": cubes.shape})
