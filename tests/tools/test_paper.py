import numpy as np
import pytest
from PIL import Image

import camolab
from camolab.images import read_image, save_image
from camolab.scenarios.paper.sheet import SheetCode
from camolab.scenarios.paper.wrap_pdf import write_wrap
from camolab.tools.cli import main
from tests.helpers import TextureClassifier
from tests.photography import misalignment, photograph, rasterise

VICTIM = "tests.helpers:TextureClassifier"


def printed(images, folder, eps=16, **options):
    run = camolab.perturb(images, folder / "run", victim=VICTIM, method="bim", eps=eps)
    sheets = camolab.print_run(run.folder, folder / "print", **options)
    return run.folder, list(rasterise(sheets.folder / sheets.metrics["rows"][0]["file"], 150))


@pytest.mark.parametrize(("paper", "shape"), [("a4", (1754, 1241)), ("Letter", (1650, 1275))])
def test_sheets_come_back_from_phone_photographs(pictures, tmp_path, paper, shape):
    run, pages = printed(pictures[0], tmp_path, paper=paper, dpi=300)
    assert len(pages) == 3 and np.allclose(pages[0].shape[:2], shape, atol=1)
    random, photos = np.random.default_rng(0), tmp_path / "photos"
    photos.mkdir()
    for page, name in zip(pages, ("c.JPG", "b.heic", "a.jpg"), strict=True):
        photo, exif = Image.fromarray(photograph(page, random, side=1600)), Image.Exif()
        exif[274] = 6
        photo.save(photos / name, exif=exif, enc_params={"preset": "ultrafast"})
    arguments = ["scan", str(photos), "--run", str(tmp_path / "print"), "--victim", VICTIM]
    assert main([*arguments, "--out", str(tmp_path / "scan")]) == 0
    for image in range(8):
        (crop,) = (tmp_path / "scan/crops").rglob(f"*image{image}-adversarial.png")
        source = read_image(run / f"bim/eps16/image{image}.png")
        assert misalignment(read_image(crop), source) < 0.5
    page = (tmp_path / "scan/report.html").read_text()
    assert all(f"Table {number}" in page for number in (1, 2, 3))


def test_every_unused_photograph_has_its_reason(pictures, tmp_path):
    run, pages = printed(pictures[0], tmp_path)
    _, foreign = printed(pictures[0], tmp_path / "other", eps=8)
    torn, covered, cornerless = pages[1].copy(), pages[1].copy(), pages[2].copy()
    torn[1400:], covered[700:1050, 200:600], cornerless[:300, :420] = 255, 90, 255
    random = np.random.default_rng(1)
    photos = {
        "soft": photograph(pages[0], random, tilt=5, side=1600, blur=1.6),
        "sharp": photograph(pages[0], random, tilt=5, side=1600, blur=0.5),
        "cornerless": cornerless,
        "foreign": foreign[0],
        "torn": torn,
        "covered": covered,
        "two": np.hstack(pages[:2]),
        "cat": read_image(pictures[0] / "image0.png"),
    }
    for name, photo in photos.items():
        save_image(tmp_path / "photos" / f"{name}.jpg", photo)
    (tmp_path / "photos/broken.jpg").write_text("no")
    metrics = camolab.scan(tmp_path / "photos", tmp_path / "scan", run=run, victim=VICTIM).metrics
    assert [one["file"] for one in metrics["used"]] == ["sharp.jpg", "cornerless.jpg"]
    reasons = {
        "soft": "repeats sharp",
        "foreign": "belongs to run",
        "torn": "only 2",
        "covered": "covered",
        "two": "more than one",
        "cat": "none of",
        "broken": "Cannot read",
    }
    assert all(reason in metrics["unused"][f"{name}.jpg"] for name, reason in reasons.items())
    (row,) = metrics["rows"]
    accuracy = row["accuracy"]["average"]
    assert row["eligible"] == accuracy["pairs"] == 5 and accuracy["photo_clean"]["top1"] >= 0.6
    assert (accuracy["source_clean"]["top1"], accuracy["source_adversarial"]["top1"]) == (1, 0)
    assert row["destruction_rate"] == accuracy["photo_adversarial"]["top1"]


def test_prefiltered_sheets_stay_out_of_the_average_case(pictures, tmp_path):
    run, pages = printed(pictures[0], tmp_path, case="prefiltered", pairs=2)
    save_image(tmp_path / "page.png", pages[0])
    options = {"run": run, "victim": TextureClassifier()}
    (row,) = camolab.scan(tmp_path / "page.png", tmp_path / "scan", **options).metrics["rows"]
    assert (row["eligible"], row["prefiltered"]["eligible"]) == (0, 2)


def test_other_peoples_markers_are_not_ours(data, pictures, tmp_path):
    run, _ = printed(pictures[0], tmp_path)
    with pytest.raises(camolab.InputError, match=r"test\.jpg.*none of a camolab"):
        camolab.scan(data / "printed", tmp_path / "scan", run=run, victim=VICTIM)


def test_a_sheets_code_round_trips():
    code = SheetCode("0A1B2C3D4E", 11, 34, True, 600, (49999, 0, 7))
    assert SheetCode.parse(str(code)) == code and SheetCode.parse("https://example.org") is None


def test_wrap_tiles_are_true_to_scale_and_overlap(sedan, tmp_path):
    canvas = sedan.layout.canvas(1024)
    along, _, up = canvas.positions.numpy()
    stripes = np.stack([255 * (along % 0.5 < 0.25), 255 * (up > 0.6), 0 * up], 2).astype(np.uint8)
    pages = write_wrap(tmp_path / "w.pdf", sedan.layout, stripes, scale=10, paper="a4", dpi=300)
    drawn = list(rasterise(tmp_path / "w.pdf", 254))
    assert len(drawn) == len(pages) and {p["panel"] for p in pages} == {
        panel.name for panel in sedan.layout.panels
    }
    for side in ("left", "right"):
        first, second = (
            drawn[page["page"] - 1][220:, 120:] for page in pages if page["panel"] == side
        )
        edges = np.flatnonzero(np.diff(first[900, 1280:2500, 0] > 127))
        assert np.allclose(np.diff(edges), 250, atol=8)
        assert first[700, 1500, 1] > 200 and first[1050, 1500, 1] < 50
        assert np.abs(first[650:1000, 2640:2720].astype(int) - second[650:1000, 10:90]).mean() < 4


def test_printing_a_camouflage(tmp_path, quick):
    run = camolab.generate(tmp_path / "run", **quick | {"steps": 1})
    counts = [
        len(camolab.print_run(run.folder, tmp_path / f"{n}", scale=f"1:{n}").metrics["pages"])
        for n in (24, 6)
    ]
    assert counts[0] == 5 < counts[1]
    with pytest.raises(camolab.InputError, match="--scale"):
        camolab.print_run(run.folder, tmp_path / "bad", scale="tiny")
