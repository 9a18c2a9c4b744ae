"""Files that are too large, or that reach too far, are refused before they are parsed."""

import io
import json
import struct
import tracemalloc
import zipfile
import zlib

import numpy as np
import pytest
import trimesh
from PIL import Image

from camolab.arrays import read_array
from camolab.errors import InputError
from camolab.images import read_image, save_image, stored_size
from camolab.naturalness.released import read_released
from camolab.renderer.loading import load_mesh
from camolab.renderer.mesh import MAX_FACES
from camolab.renderer.storage import read_vehicle
from camolab.scenarios import Split, load_scene
from camolab.scenarios.carla.frames import Frame

TOO_MANY = MAX_FACES + 1


def refused(read, path, cause):
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=cause) as error:
            read(path)
        return tracemalloc.get_traced_memory()[1] < 80e6 and path.name in str(error.value)
    finally:
        tracemalloc.stop()


def instanced():
    mesh = {"primitives": [{"attributes": {"POSITION": 0}}]}
    return {"accessors": [{"count": 3000}], "meshes": [mesh], "nodes": [{"mesh": 0}] * 2001}


def glb(header):
    text = json.dumps(header).encode()
    return struct.pack("<4sIII4s", b"glTF", 2, 20 + len(text), len(text), b"JSON") + text


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("car.obj", lambda: b"v 0 0 0\n" + b"f 1 1 1\n" * (TOO_MANY + 9)),
        ("car.ply", lambda: f"ply\nelement face {TOO_MANY}\nend_header\n".encode()),
        ("car.stl", lambda: bytes(80) + struct.pack("<I", TOO_MANY) + bytes(50 * TOO_MANY)),
        ("car.gltf", lambda: json.dumps(instanced()).encode()),
        ("car.glb", lambda: glb(instanced())),
    ],
)
def test_too_many_faces(tmp_path, name, content):
    (tmp_path / name).write_bytes(content())
    assert refused(load_mesh, tmp_path / name, "over the limit")


def png_header(width, height):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    size = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + size + chunk(b"IDAT", b"")


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [16_000, 100_000])
def test_too_many_pixels(tmp_path, side):
    (tmp_path / "a.png").write_bytes(png_header(side, side))
    (tmp_path / "a.hdr").write_text(f"#?RADIANCE\n\n-Y {side} +X {2 * side}\n")
    assert refused(read_image, tmp_path / "a.png", "pixels")
    assert refused(
        lambda p: load_scene(p).stage(None, np.random.default_rng(), Split.TEST),
        tmp_path / "a.hdr",
        "pixels",
    )


@pytest.mark.filterwarnings("error")
def test_a_phones_200_megapixels_are_within_the_limit(tmp_path):
    (tmp_path / "a.png").write_bytes(png_header(16320, 12240))
    assert stored_size(tmp_path / "a.png") == (16320, 12240)


@pytest.mark.parametrize("read", [read_vehicle, read_released, lambda path: Frame(path).pixels()])
def test_an_archive_that_unpacks_too_far(tmp_path, read):
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("about.npy", b"x")
        archive.infolist()[0].file_size = 3 * 10**9
    with pytest.raises(InputError, match="limit"):
        read(tmp_path / "a.npz")


def test_an_array_is_neither_a_pickle_nor_larger_than_its_file(tmp_path):
    np.save(tmp_path / "pickle.npy", np.array([{}]))
    with (tmp_path / "vast.npy").open("wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
        np.lib.format.write_array_header_1_0(file, header)
    assert all(refused(read_array, tmp_path / n, "plain array") for n in ("pickle.npy", "vast.npy"))


def textured_box(folder, suffix, reference):
    """A mesh in ``folder`` whose picture is named ``reference``."""
    folder.mkdir(exist_ok=True)
    box = trimesh.creation.box()
    look = trimesh.visual.material.PBRMaterial(baseColorTexture=Image.new("RGB", (2, 2)))
    box.visual = trimesh.visual.TextureVisuals(uv=box.vertices[:, :2] + 0.5, material=look)
    if suffix == "ply":
        text = box.export(file_type="ply", encoding="ascii")
        text = text.replace(b"element", f"comment TextureFile {reference}\nelement".encode(), 1)
    else:
        header = json.load(
            io.BytesIO(box.export(file_type="gltf", embed_buffers=True)["model.gltf"])
        )
        text = json.dumps(header | {"images": [{"uri": reference}]}).encode()
    (folder / f"box.{suffix}").write_bytes(text)
    return folder / f"box.{suffix}"


@pytest.mark.parametrize("suffix", ["gltf", "ply"])
def test_a_mesh_reads_its_own_folder_and_no_other(tmp_path, suffix):
    red, car = np.full((2, 2, 3), (255, 0, 0), np.uint8), tmp_path / "car"
    for path in (tmp_path / "private.png", car / "maps/red skin.png"):
        save_image(path, red)
    (car / "link.png").symlink_to(tmp_path / "private.png")
    mesh = load_mesh(textured_box(car, suffix, "Maps/red%20skin.png"))
    assert np.array_equal(mesh.materials[0].texture, red)
    for reference in ("../private.png", str(tmp_path / "private.png"), "link.png"):
        with pytest.raises(InputError, match="is not in"):
            load_mesh(textured_box(car, suffix, reference))
