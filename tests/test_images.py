import numpy as np
import pytest
from PIL import Image

from camolab.errors import InputError
from camolab.files import atomic_writer
from camolab.images import find_images, read_image, save_image


def test_exif_rotation_is_applied(data):
    upright, turned = (read_image(data / f"images/landscape_{n}.jpg").astype(float) for n in (1, 6))
    assert np.abs(upright - turned).mean() < 12


def test_every_awkward_image_reads_as_rgb(data):
    pictures = [read_image(path) for path in find_images([data / "images"]).values()]
    assert len(pictures) == 8
    assert all(p.dtype == np.uint8 and p.shape[2] == 3 and p.std() > 10 for p in pictures)


@pytest.mark.parametrize(
    ("image", "colour"),
    [
        (Image.fromarray(np.full((2, 2), 128 * 257, np.uint16)), [128] * 3),
        (Image.new("RGBA", (2, 2), (0, 0, 0, 0)), [255] * 3),
        (Image.new("LA", (2, 2), (10, 255)), [10] * 3),
    ],
)
def test_modes_read_as_a_viewer_shows_them(tmp_path, image, colour):
    image.save(tmp_path / "a.png")
    assert read_image(tmp_path / "a.png")[0, 0].tolist() == colour


def test_stray_files_are_passed_over_and_equal_names_stay_apart(tmp_path):
    for name in ("one/a.png", "two/a.png"):
        save_image(tmp_path / name, np.zeros((2, 2, 3), np.uint8))
    for name in (".DS_Store", "Thumbs.db", "._a.png"):
        (tmp_path / "one" / name).write_bytes(b"x")
    assert list(find_images([tmp_path / "one"])) == ["a.png"]
    assert len(find_images([tmp_path / "one", tmp_path / "two"])) == 2


def test_a_damaged_image_is_named(tmp_path):
    (tmp_path / "a.png").write_bytes(b"not a picture")
    with pytest.raises(InputError, match=r"a\.png"):
        read_image(tmp_path / "a.png")


def test_a_failed_write_keeps_the_old_file(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(OSError, match="full"), atomic_writer(tmp_path / "a") as file:
        file.write(b"half")
        raise OSError("disk full")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
