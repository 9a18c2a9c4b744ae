import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from camolab.errors import InputError
from camolab.images import save_image
from camolab.renderer.loading import load_mesh

POINTS = "v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\n"


def read(folder, text):
    folder.mkdir(exist_ok=True)
    (folder / "my cär.obj").write_text(text, encoding="utf-8", newline="")
    return load_mesh(folder / "my cär.obj")


@pytest.mark.parametrize(
    "text",
    [
        POINTS + "f 1 2 3 4\n",
        POINTS + "f -4 -3 -2 -1\nv 9 9 9\n",
        "\ufeff" + (POINTS + "\n# note\nf\t1  2 3 \\\n4 # end\n").replace("\n", "\r\n"),
        POINTS + "vn 0 0 1\nf 1//1 2//1 3//1 4//1\nl 1 2\n",
        POINTS + "vt 0 0 0\nf 1/1 2/1 3/1\nf 1 3 4",
    ],
)
def test_spellings_of_one_square(tmp_path, text):
    mesh = read(tmp_path, text)
    assert mesh.corners[..., :2].tolist() == [[[0, 0], [1, 0], [1, 1]], [[0, 0], [1, 1], [0, 1]]]
    assert np.allclose(mesh.normals, (0, 0, 1))


def test_faces_keep_their_order_across_materials(tmp_path):
    mesh = read(tmp_path, POINTS + "usemtl b\nf 1 2 3 4\nusemtl a\nf 1 2 3\nusemtl b\nf 2 3 4\n")
    assert mesh.face_numbers.tolist() == [0, 0, 1, 2]
    assert [mesh.materials[index].name for index in mesh.material_ids] == ["b", "b", "a", "b"]


@pytest.mark.parametrize(
    "reference", [r"C:\Users\me\Maps\RED skin.PNG", "-bm 1.0 maps/red skin.png"]
)
def test_textures_are_found_as_windows_names_them(tmp_path, reference):
    save_image(tmp_path / "maps/red skin.png", np.full((2, 2, 3), (255, 0, 0), np.uint8))
    (tmp_path / "my car.mtl").write_text(f"newmtl skin\nmap_Kd {reference}\n")
    mesh = read(tmp_path, f"mtllib My Car.MTL\nusemtl skin\n{POINTS}f 1 2 3\n")
    assert mesh.materials[0].texture[0, 0].tolist() == [255, 0, 0]


def test_a_mesh_cannot_reach_outside_its_folder(tmp_path):
    save_image(tmp_path / "private.png", np.zeros((2, 2, 3), np.uint8))
    (tmp_path / "car").mkdir()
    (tmp_path / "car/car.mtl").write_text("newmtl skin\nmap_Kd ../private.png\n")
    with pytest.raises(InputError, match=r"private\.png is not in"):
        read(tmp_path / "car", f"mtllib car.mtl\nusemtl skin\n{POINTS}f 1 2 3\n")


def test_a_missing_library_gives_plain_parts_and_a_warning(tmp_path):
    with pytest.warns(UserWarning, match="gone.mtl"):
        assert (
            read(tmp_path, f"mtllib gone.mtl\nusemtl a\n{POINTS}f 1 2 3\n").materials[0].name == "a"
        )


@pytest.mark.parametrize(
    "faces", ["f 1 2 9", "f 0 1 2", "f -9 1 2", "f a b c", "v nan 0 0\nf 1 2 5"]
)
def test_broken_faces_are_refused(tmp_path, faces):
    with pytest.raises(InputError, match="my cär"):
        read(tmp_path, POINTS + faces)


def test_a_face_with_no_area_leaves_the_size_alone(tmp_path):
    mesh = read(tmp_path, POINTS + "v 90 0 0\nf 1 5 5\nf 1 2 3 4\nf 1 2 5\nf 2 2 2\n")
    assert mesh.bounds.tolist() == [[0, 0, 0], [1, 1, 0]]
    assert mesh.face_numbers.tolist() == [0, 1, 1, 2, 3]


def test_random_concave_polygons_keep_their_area(tmp_path):
    random = np.random.default_rng(0)
    for _ in range(40):
        count = random.integers(4, 14)
        angles = (np.arange(count) + random.uniform(0, 0.9, count)) * 2 * np.pi / count
        outline = random.uniform(0.2, 1, count) * np.exp(1j * angles)
        area = (outline.conj() * np.roll(outline, -1)).imag.sum() / 2
        turn = Rotation.random(random_state=random)
        points = turn.apply(np.stack([outline.real, outline.imag, np.zeros(count)], 1))
        text = "".join(f"v {x} {y} {z}\n" for x, y, z in points)
        mesh = read(tmp_path, f"{text}f {' '.join(str(i - count) for i in range(count))}")
        assert len(mesh.faces) == count - 2
        assert np.linalg.norm(mesh.area_vectors, axis=1).sum() == pytest.approx(area, 1e-4)


def test_a_macs_accents_match_the_names_in_a_file(tmp_path):
    (tmp_path / "ca\u0301r.mtl").write_text("newmtl skin\nKd 0 1 0\n")
    mesh = read(tmp_path, f"mtllib c\u00e1r.mtl\nusemtl skin\n{POINTS}f 1 2 3\n")
    assert mesh.materials[0].colour == (0, 1, 0)
