"""Choosing the faces that take the camouflage."""

import re
from pathlib import Path

import numpy as np

from camolab.errors import InputError
from camolab.files import read_text
from camolab.renderer.mesh import PAINT_MATERIAL, Mesh, unit

PANELS = ("full", "bonnet", "roof", "doors")
_BODY_NAMES = re.compile(r"body|paint|exterior", re.IGNORECASE)
_OTHER_NAMES = re.compile(
    r"glass|window|wheel|t[iy]re|light|lamp|interior|plate|chrome|under", re.IGNORECASE
)


def choose_paint_area(mesh: Mesh, choice: str, prominence: np.ndarray) -> np.ndarray:
    """``(F,)`` bool, for a face list's path, or panel and material names joined by commas.

    Args:
        prominence: ``(F,)`` share of the vehicle's outside that each face fills.
    """
    if is_face_list(choice):
        painted = np.isin(mesh.face_numbers, _read_face_list(Path(choice), mesh))
    else:
        whole = choice.casefold() in (material.name.casefold() for material in mesh.materials)
        names = [choice] if whole else re.split(r"[,+]", choice)
        painted = np.any([_named_area(mesh, name.strip(), prominence) for name in names], axis=0)
    if not prominence[painted].any():
        raise InputError(
            f"--paint {choice} selects nothing that can be seen from outside; choose another area."
        )
    return painted


def is_face_list(choice: str) -> bool:
    return Path(choice).is_file() or Path(choice).suffix.lower() in (".txt", ".csv")


def _named_area(mesh: Mesh, name: str, prominence: np.ndarray) -> np.ndarray:
    key = "bonnet" if name.casefold() == "hood" else name.casefold()
    matches = [i for i, material in enumerate(mesh.materials) if material.name.casefold() == key]
    if matches:
        return np.isin(mesh.material_ids, matches)
    if key not in PANELS:
        raise InputError(
            f"--paint {name!r} is not a panel ({', '.join(PANELS)}), a face list, or one of this "
            f"mesh's materials ({', '.join(dict.fromkeys(m.name for m in mesh.materials))})."
        )
    body = _bodywork(mesh, prominence)
    return body if key == "full" else body & _panel(mesh, key)


def _bodywork(mesh: Mesh, prominence: np.ndarray) -> np.ndarray:
    """Materials named as bodywork, or else the most visible one that is not named otherwise."""
    names = np.array([material.name for material in mesh.materials])
    if mesh.is_camolab_export:
        return (names == PAINT_MATERIAL)[mesh.material_ids]
    shares = np.bincount(mesh.material_ids, prominence, len(names))
    plausible = np.array([not (m.glass or _OTHER_NAMES.search(m.name)) for m in mesh.materials])
    named = plausible & np.array([bool(_BODY_NAMES.search(name)) for name in names])
    if shares[named].sum() > 0.2:
        return named[mesh.material_ids]
    same_name = names[:, None] == names
    return same_name[(same_name @ (shares * np.where(plausible, 1, 0.01))).argmax()][
        mesh.material_ids
    ]


def _panel(mesh: Mesh, name: str) -> np.ndarray:
    """Panels are found by place and slope, with the bounding box's half-sizes as units."""
    x, y, z = (mesh.corners.mean(1) / mesh.bounds[1]).T
    _, sideways, upward = np.abs(unit(mesh.normals.sum(1))).T
    if name == "bonnet":
        return (x > 0.4) & (z > 0.45) & (upward > 0.8) & (np.abs(y) < 0.75)
    if name == "roof":
        return (z > 0.88) & (upward > 0.8)
    return (np.abs(x - 0.01) < 0.41) & (z > 0.2) & (z < 0.66) & (sideways > 0.6) & (np.abs(y) > 0.6)


def _face_cells(path: Path, headings: list[str], cells: list[str]) -> list[str]:
    """In a table with headed columns, the others may hold row numbers or areas."""
    if len(cells) < 2 or len(cells) != len(headings):
        return cells
    chosen = [cell for heading, cell in zip(headings, cells, strict=True) if "face" in heading]
    if not chosen:
        raise InputError(f"{path} does not show which column holds faces; head it 'face'.")
    return chosen


def _read_face_list(path: Path, mesh: Mesh) -> np.ndarray:
    """Whole numbers in any rows and columns; rows of text above the first number are titles."""
    if not path.is_file():
        raise InputError(f"The face list {path} does not exist; check --paint.")
    numbers: list[int] = []
    headings: list[str] = []
    for line_number, line in enumerate(read_text(path).splitlines(), 1):
        # In a file with semicolons, a comma is a decimal point.
        line = re.sub(r",0+\b", "", line) if ";" in line else line
        cells = re.findall(r"[^\s,;\"']+", line.partition("#")[0])
        if all(re.fullmatch(r"[0-9]{1,12}(\.0+)?", cell) for cell in cells):
            numbers += [int(float(cell)) for cell in _face_cells(path, headings, cells)]
        elif numbers or not any(character.isalpha() for character in line):
            raise InputError(f"{path}, line {line_number}: {line[:40]!r} is not a face number.")
        else:
            headings = re.findall(r"[^,;\t]+", line.casefold())
    count = int(mesh.face_numbers.max()) + 1
    if not numbers:
        raise InputError(f"{path} holds no face numbers; save it as UTF-8, one number a line.")
    if min(numbers) < 1 or max(numbers) > count:
        raise InputError(
            f"{path} lists faces {min(numbers)} to {max(numbers)}, but this mesh's are numbered "
            f"1 to {count}; use a 1-based list made for this mesh."
        )
    return np.array(numbers) - 1
