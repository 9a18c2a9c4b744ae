from dataclasses import replace

import numpy as np
import pytest
import torch
import trimesh
from scipy.spatial.transform import Rotation

from camolab.errors import InputError
from camolab.images import read_image, to_picture, to_tensor
from camolab.renderer import Vehicle, export_vehicle, load_vehicle
from camolab.renderer.placement import UNITS, place
from camolab.renderer.storage import read_vehicle, save_vehicle
from tests.helpers import look

TURNS = Rotation.create_group("O").as_matrix().round()


def size(vehicle):
    return vehicle.mesh.bounds[1] - vehicle.mesh.bounds[0]


def rainbow(vehicle):
    positions = vehicle.layout.canvas(256).positions
    return to_picture((4 * positions).sin() * 0.4 + 0.5)


@pytest.mark.parametrize("style", ["sedan", "hatchback", "suv"])
def test_any_axes_and_units_are_undone(style):
    mesh = load_vehicle(style).mesh
    for index, turn in enumerate(TURNS):
        scale = list(UNITS.values())[index % len(UNITS)]
        moved = replace(
            mesh, vertices=mesh.vertices @ turn / scale + 7, normals=mesh.normals @ turn
        )
        assert np.allclose(place(moved).vertices, mesh.vertices, atol=1e-3)


def test_an_unknown_scale_asks_for_units(sedan):
    tiny = replace(sedan.mesh, vertices=sedan.mesh.vertices / 3)
    with pytest.raises(InputError, match="--units"):
        place(tiny)
    assert np.allclose(place(tiny, units="3").vertices, sedan.mesh.vertices, atol=1e-4)


def test_flags_override_the_guess(sedan):
    assert np.allclose(place(sedan.mesh, forward="-x").vertices[:, 0], -sedan.mesh.vertices[:, 0])
    with pytest.raises(InputError, match="same axis"):
        place(sedan.mesh, up="z", forward="-z")


@pytest.mark.parametrize(
    ("name", "length", "height"),
    [
        ("audi_etron", 4.86, 1.65),
        ("audi_rauca", 4.8, 1.63),
        ("prius", 4.6, 1.4),
        ("milk_truck", 4.87, 2.58),
        ("sionna_ply", 4.4, 1.5),
    ],
)
def test_real_meshes_stand_upright_at_their_size(data, name, length, height):
    assert size(load_vehicle(data / "meshes" / name))[[0, 2]] == pytest.approx(
        [length, height], abs=0.15
    )


def test_a_ply_with_no_picture_is_plain_white(data):
    view = look(load_vehicle(data / "meshes/sionna_ply"))
    assert view.shade()[:, view.mask == 1].median() > 0.8


def test_compressed_gltf_is_named_as_such(data):
    with pytest.raises(InputError, match="Draco"):
        load_vehicle(data / "meshes/kenney_sedan_draco")


def test_the_audis_default_paint_area_is_its_body(audi):
    used = {audi.mesh.materials[index].name for index in audi.mesh.material_ids[audi.painted]}
    assert used == {"MI_CarExterior_Etron"}


def test_the_das_face_list_is_read_in_file_order(data):
    folder = data / "meshes/audi_etron"
    vehicle = load_vehicle(folder, paint=str(folder / "all_faces.txt"))
    assert vehicle.painted.sum() == len(set((folder / "all_faces.txt").read_text().split()))
    # They are the bonnet, roof and doors: large and in view, as no 309 faces at random would be.
    assert vehicle.painted_share > 0.2


def test_named_panels_are_where_their_names_say(sedan):
    def centre(name):
        return sedan.mesh.corners[Vehicle.from_mesh(sedan.mesh, paint=name).painted].mean((0, 1))

    assert centre("bonnet")[0] > 1.2 and centre("Roof")[2] > 1.3 and centre("doors")[2] < 0.8
    assert (
        0.2
        < Vehicle.from_mesh(sedan.mesh, paint="hood+roof+doors").painted_share
        < sedan.painted_share
    )
    with pytest.raises(InputError, match="glass"):
        Vehicle.from_mesh(sedan.mesh, paint="spoiler")


@pytest.mark.parametrize(
    "text",
    [
        "{a}\n{b}\n",
        "No;Face ID\n1;{a},00\n;\n2;{b},00\n",
        "\ufeffFace\r\n{a}\r\n\r\n{b}\r\n",
        'My faces;\nid;\n"{a}";{b}.0',
        "{a}, {b} # doors",
    ],
)
def test_face_lists_as_people_save_them(sedan, tmp_path, text):
    chosen = np.flatnonzero(sedan.mesh.corners[..., 2].min(1) > 1.45)[:2]
    (tmp_path / "faces.csv").write_text(text.format(a=chosen[0] + 1, b=chosen[1] + 1), newline="")
    mesh = sedan.mesh
    vehicle = Vehicle.from_mesh(mesh, paint=str(tmp_path / "faces.csv"))
    assert np.flatnonzero(vehicle.painted).tolist() == chosen.tolist()


@pytest.mark.parametrize(
    ("text", "cause"),
    [("0\n1", "1-based"), ("999999", "1-based"), ("1\nx", "line 2"), ("", "no face")],
)
def test_bad_face_lists_name_the_cause(sedan, tmp_path, text, cause):
    (tmp_path / "faces.txt").write_text(text)
    with pytest.raises(InputError, match=cause):
        Vehicle.from_mesh(sedan.mesh, paint=str(tmp_path / "faces.txt"))


def test_panels_are_true_to_scale_unmirrored_and_apart(sedan):
    layout = sedan.layout
    panels = layout.describe()["panels"]
    assert panels["left"]["size_mm"] == pytest.approx(size(sedan)[[0, 2]] * 1000, abs=1)
    occupied = np.zeros((500, 800), int)
    for panel in layout.panels:
        left, top, right, bottom = (np.array(panel.box) * 100).astype(int)
        occupied[top:bottom, left:right] += 1
        outward = np.cross(panel.matrix[1, :3], panel.matrix[0, :3])
        assert sedan.mesh.area_vectors[panel.faces].sum(0) @ outward > 0
    assert occupied.max() == 1


def test_a_texel_knows_where_it_lies_on_the_vehicle(sedan):
    canvas = sedan.layout.canvas(512)
    faces = canvas.faces[canvas.mask].numpy()
    points, corners = canvas.positions[:, canvas.mask].T.numpy(), sedan.mesh.corners[faces]
    assert (points > corners.min(1) - 1e-3).all() and (points < corners.max(1) + 1e-3).all()


def test_padding_keeps_unused_texels_out_of_far_views(sedan):
    canvas = sedan.layout.canvas(256)
    sentinel = torch.where(canvas.mask, 0.5, torch.tensor([1.0, 0, 1])[:, None, None])
    view = look(sedan, distance=15)
    assert torch.allclose(
        view.shade(canvas.pad(sentinel)), view.shade(torch.full((3, 4, 4), 0.5)), atol=1e-4
    )


def assert_export_looks_the_same(vehicle, folder, file):
    export_vehicle(vehicle, rainbow(vehicle), folder)
    again = load_vehicle(folder / file)
    texture = to_tensor(read_image(folder / "texture.png"))
    for yaw in (40, 220):
        difference = look(again, yaw=yaw).shade() - look(vehicle, yaw=yaw).shade(texture)
        assert difference.abs().mean() < 1e-3 and difference.abs().flatten().quantile(0.995) < 0.05
    assert again.painted.sum() == vehicle.painted.sum()


@pytest.mark.parametrize("file", ["vehicle.glb", "vehicle.obj"])
def test_exports_render_as_the_run_did(sedan, tmp_path, file):
    assert_export_looks_the_same(sedan, tmp_path, file)


@pytest.mark.parametrize("file", ["vehicle.glb", "vehicle.obj"])
@pytest.mark.parametrize("name", ["audi_etron", "prius", "milk_truck"])
def test_unpainted_parts_of_real_meshes_keep_their_look(data, tmp_path, name, file):
    assert_export_looks_the_same(
        load_vehicle(data / "meshes" / name, paint="roof,doors"), tmp_path, file
    )


@pytest.mark.parametrize("file", ["vehicle.glb", "vehicle.obj"])
def test_vertex_colours_survive_export(sedan, tmp_path, file):
    colours = np.where(sedan.mesh.vertices[:, :1] > 0, [220, 90, 90, 255], [90, 90, 220, 255])
    trimesh.Trimesh(sedan.mesh.vertices, sedan.mesh.faces, vertex_colors=colours).export(
        tmp_path / "car.ply"
    )
    vehicle = load_vehicle(tmp_path / "car.ply", paint="roof")
    nose = look(vehicle, yaw=0, pitch=0).shade()[:, 48, 48]
    assert nose[0] > nose[2] + 0.2
    assert_export_looks_the_same(vehicle, tmp_path, file)


def test_an_stl_is_painted_all_over(sedan, tmp_path):
    trimesh.Trimesh(sedan.mesh.vertices * 1000, sedan.mesh.faces).export(
        tmp_path / "car.STL", "stl"
    )
    vehicle = load_vehicle(tmp_path / "car.STL")
    assert vehicle.painted.all() and size(vehicle) == pytest.approx(size(sedan), abs=1e-3)


def test_flipped_normals_and_winding_change_nothing(sedan):
    mesh = sedan.mesh
    inside_out = replace(mesh, faces=mesh.faces[:, ::-1].copy(), normals=-mesh.normals[:, ::-1])
    assert (look(Vehicle.from_mesh(inside_out)).shade() - look(sedan).shade()).abs().mean() < 1e-3


def test_a_stored_vehicle_renders_identically(sedan, tmp_path):
    save_vehicle(sedan, tmp_path / "source.npz")
    assert torch.equal(look(read_vehicle(tmp_path / "source.npz")).shade(), look(sedan).shade())


@pytest.mark.parametrize("name", ["car.obj", "car.glb", "car.ply", "car.stl", "car.fbx"])
@pytest.mark.parametrize("content", [b"", b"\x00\xff not a mesh"])
def test_damaged_meshes_get_a_message_that_names_them(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=name):
        load_vehicle(tmp_path / name)
