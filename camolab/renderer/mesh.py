"""Triangle meshes and their materials."""

import re
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import sparse

from camolab.errors import InputError

MAX_FACES = 2_000_000
PAINT_MATERIAL = "camolab_paint"
PLAIN_COLOUR = (0.8, 0.8, 0.8)
_CREASE_COSINE = np.cos(np.radians(35))
_MATT_NAMES = re.compile(r"t[iy]re|rubber|interior|under|plastic|seat", re.IGNORECASE)

Colour = tuple[float, float, float]


@dataclass(frozen=True, eq=False)
class Material:
    """How faces look when they carry no camouflage.

    Attributes:
        colour: linear RGB reflectance; it multiplies ``texture`` where there is one.
        texture: ``(H, W, 3)`` uint8 sRGB, or None.
        gloss: strength of the clear coat, 0 to 1.
        glass: drawn opaque and dark, and never painted by default.
    """

    name: str
    colour: Colour = PLAIN_COLOUR
    texture: np.ndarray | None = field(default=None, repr=False)
    gloss: float = 1.0
    glass: bool = False

    @staticmethod
    def usual_gloss(name: str) -> float:
        """The gloss for a file format that states none."""
        return 0.1 if _MATT_NAMES.search(name) else 1.0


@dataclass(frozen=True, eq=False)
class Mesh:
    """Triangles, in the order of their file.

    Attributes:
        vertices: ``(V, 3)`` float32.
        faces: ``(F, 3)`` int64 indices into ``vertices``.
        normals: ``(F, 3, 3)`` unit normals, one for each corner.
        uv: ``(F, 3, 2)`` texture coordinates; (0, 0) is the texture's top left corner.
        tints: ``(F, 3, 3)`` linear vertex colours, which multiply the material's.
        material_ids: ``(F,)`` indices into ``materials``.
        face_numbers: ``(F,)`` 0-based number of the file's polygon that each triangle came from.
    """

    vertices: np.ndarray
    faces: np.ndarray
    normals: np.ndarray
    uv: np.ndarray
    tints: np.ndarray
    material_ids: np.ndarray
    materials: tuple[Material, ...]
    face_numbers: np.ndarray

    @classmethod
    def build(
        cls,
        vertices: np.ndarray,
        faces: np.ndarray,
        *,
        normals: np.ndarray | None = None,
        uv: np.ndarray | None = None,
        tints: np.ndarray | None = None,
        material_ids: np.ndarray | None = None,
        materials: tuple[Material, ...] = (Material("body"),),
        face_numbers: np.ndarray | None = None,
    ) -> "Mesh":
        """A mesh with repeated vertices welded, unused ones dropped, and missing data filled.

        Corner normals that are absent or zero are smoothed across edges of less than 35°.
        """
        count = len(faces)
        if not count:
            raise InputError("it has no faces")
        check_face_count(count)
        vertices = np.asarray(vertices, np.float32)
        used, faces = np.unique(_without_strays(vertices[faces], faces), return_inverse=True)
        points = vertices[used] + np.float32(0)  # -0.0 welds with 0.0
        _, first, welded = np.unique(
            np.ascontiguousarray(points).view("V12").ravel(), return_index=True, return_inverse=True
        )
        points, faces = points[first], welded[faces.reshape(count, 3)]
        normals = np.zeros((count, 3, 3)) if normals is None else np.nan_to_num(normals)
        missing = ~normals.any(-1, keepdims=True)
        if missing.any():
            normals = np.where(missing, _smooth_normals(points, faces), normals)
        return cls(
            points,
            faces,
            unit(normals).astype(np.float32),
            np.nan_to_num(np.zeros((count, 3, 2)) if uv is None else uv).astype(np.float32),
            (np.ones((count, 3, 3)) if tints is None else tints).astype(np.float32),
            np.zeros(count, np.int64) if material_ids is None else material_ids,
            materials,
            np.arange(count) if face_numbers is None else face_numbers,
        )

    @cached_property
    def corners(self) -> np.ndarray:
        """``(F, 3, 3)`` positions."""
        return self.vertices[self.faces]

    @cached_property
    def bounds(self) -> np.ndarray:
        """``(2, 3)``: the lowest and highest coordinates."""
        return np.stack([self.vertices.min(0), self.vertices.max(0)])

    @cached_property
    def area_vectors(self) -> np.ndarray:
        """``(F, 3)`` face normals, each as long as its face's area."""
        return _area_vectors(self.corners)

    @property
    def is_camolab_export(self) -> bool:
        return any(material.name == PAINT_MATERIAL for material in self.materials)


def check_face_count(count: int) -> None:
    if count > MAX_FACES:
        raise InputError(f"it has {count:,} faces, over the limit of {MAX_FACES:,}; decimate it")


def unit(vectors: np.ndarray) -> np.ndarray:
    """Vectors scaled to length 1 along the last axis; zero stays zero."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-30)


def _without_strays(corners: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """A face with no area is never seen, so it must not decide the vehicle's size."""
    if not np.isfinite(corners).all():
        raise InputError("it has vertices that are not finite numbers")
    is_solid = _area_vectors(corners.astype(np.float64)).any(1)
    if is_solid.all() or not is_solid.any():
        return faces
    solid = corners[is_solid].reshape(-1, 3)
    is_stray = ((corners < solid.min(0)) | (corners > solid.max(0))).any((1, 2))
    return np.where(is_stray[:, None], faces[is_solid.argmax(), 0], faces)


def _area_vectors(corners: np.ndarray) -> np.ndarray:
    return np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]) / 2


def _smooth_normals(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    areas = _area_vectors(vertices[faces].astype(np.float64))
    owners = np.repeat(np.arange(len(faces)), 3)
    touching = sparse.coo_array((np.ones(faces.size), (faces.ravel(), owners)))
    smooth, flat = unit(touching @ areas)[faces], unit(areas)[:, None]
    return np.where((smooth * flat).sum(-1, keepdims=True) > _CREASE_COSINE, smooth, flat)
