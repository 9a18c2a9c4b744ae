import os
import pickle
import shutil

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import torchvision

import camolab
from camolab.images import read_image, save_image, to_picture
from camolab.naturalness import load_dpa, rated
from camolab.naturalness.datasets import load_rated
from camolab.naturalness.pickles import read_score
from camolab.naturalness.training import Trainer
from camolab.tools.cli import main
from camolab.tools.settings import GenerateSettings
from tests.helpers import blobs
from tests.naturalness.planted import pan_names, write_planted

QUICK = {"labels": "proxy", "baseline": [], "device": "cpu"}


@pytest.fixture(scope="module")
def pan(tmp_path_factory):
    names = np.random.default_rng(0).permutation(pan_names(3, (-45, 90), (22.5, 90))).tolist()
    splits = {"train": names[:96], "valid": names[96:112], "test": names[112:]}
    return write_planted(tmp_path_factory.mktemp("data"), splits)


def test_training_learns_the_planted_rule_and_gaze_aligns_attention(pan, tmp_path, tiny_features):
    def redness(images):
        return -(images[:, 0] - images[:, 1]).amax((1, 2))

    options = QUICK | {"baseline": ["psnr", "ssim", redness], "frozen": True, "batch": 8}
    ablations = ["full", "rating", "attention", "regression"]
    metrics = camolab.train_dpa(pan, tmp_path, ablation=ablations, **options).metrics
    rows = {row["scorer"]: row for row in metrics["rows"]}
    assert metrics["splits"] == {"train": 96, "valid": 16, "test": 32}
    assert list(rows) == ["DPA", *ablations[1:], "PSNR", "SSIM", "redness"]
    assert min(rows[name]["srocc"] for name in ("DPA", "rating", "regression", "redness")) >= 0.9
    assert rows["DPA"]["s_c"] > rows["rating"]["s_c"] + 0.1
    assert rows["attention"]["s_c"] > rows["regression"]["s_c"] + 0.1
    assert rows["DPA"]["by_baseline"].keys() == {"baseline0", "baseline1", "baseline2"}

    models = [tmp_path, tmp_path / "model-regression.safetensors"]
    again = camolab.test_dpa(pan, tmp_path / "test", dpa=models, baseline=[]).metrics["rows"]
    assert [row["srocc"] for row in again] == [rows["DPA"]["srocc"], rows["regression"]["srocc"]]


@pytest.mark.parametrize("preset", ["paper", "released"])
def test_the_whole_network_trains_resumes_and_decodes_once(
    pan, tmp_path, tiny_features, monkeypatch, preset
):
    options, reads = QUICK | {"epochs": 2, "preset": preset, "learning_rate": 1e-3}, []
    monkeypatch.setattr(rated, "read_image", lambda path: reads.append(path) or read_image(path))
    whole = camolab.train_dpa(pan, tmp_path / "whole", **options)
    assert len(reads) == len(set(reads)) == 144
    step = Trainer.step

    def stop(self, batch, share, part):
        if share > 0.7:
            raise KeyboardInterrupt
        return step(self, batch, share, part)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "step", stop)
        camolab.train_dpa(pan, tmp_path / "broken", **options)
    resumed = camolab.train_dpa(out=tmp_path / "broken", resume=True, device="cpu")
    assert resumed.metrics == whole.metrics
    first, second = whole.metrics["training"]["full"]["epochs"]
    assert second["loss"] < first["loss"]
    assert load_dpa(whole.folder).backbone.released_input == (preset == "released")


def test_pan_needs_its_official_splits(pan, tmp_path):
    shutil.copytree(pan, tmp_path / "PAN")
    with pytest.raises(camolab.InputError, match="--splits"):
        camolab.train_dpa(tmp_path / "PAN", tmp_path / "out", **QUICK)
    assert sum(i.split == "valid" for i in load_rated(tmp_path, splits=pan.parent)) == 16


def test_the_official_lists_name_pans_factors(data, tmp_path):
    lists = {s: (data / f"pan/{s}_data_08_label.txt").read_text().split()[:9] for s in rated.SPLITS}
    images = load_rated(write_planted(tmp_path, lists, size=8), splits=data / "pan")
    (image,) = (image for image in images if image.name == lists["test"][0])
    assert image.split == "test"
    assert list(image.factors.values()) == ["baseline5", "1", "Light", "45", "-45", "5"]


def test_pan_phys(tmp_path):
    (tmp_path / "score").mkdir()
    for baseline, score in (("clean", 4), ("das", 2)):
        save_image(tmp_path / "image" / baseline / "1.jpg", np.zeros((8, 8, 3), np.uint8))
        record = {"score": score, "score_distribution": np.eye(5)[score - 1]}
        np.save(tmp_path / "score" / f"{baseline}-1.jpg.npy", record, allow_pickle=True)
    clean, das = load_rated(tmp_path)
    assert (das.baseline, das.score, das.reference) == ("das", 2, clean.path)


def save_pickled(path, record, protocol):
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "|O", "fortran_order": False, "shape": ()}
        )
        pickle.dump(np.array(record), file, protocol)


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
@pytest.mark.parametrize(
    ("score", "shares"),
    [
        (2.5, [0, 0.5, 0.5, 0, 0]),
        (np.float32(2.5), np.array([0, 0.5, 0.5, 0, 0], ">f8")),
        (np.array(2.5), tuple(np.array([0, 0.5, 0.5, 0, 0]))),
    ],
)
def test_score_files_of_every_kind(tmp_path, protocol, score, shares):
    save_pickled(tmp_path / "a.npy", {"score": score, "score_distribution": shares}, protocol)
    assert read_score(tmp_path / "a.npy") == (2.5, [0, 0.5, 0.5, 0, 0])


def test_no_file_runs_its_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    save_pickled(tmp_path / "a.npy", {"score": Trap(), "score_distribution": []}, 3)
    torch.save({"encoder.fc.weight": Trap()}, tmp_path / "a.pth")
    with pytest.raises(camolab.InputError, match="mkdir"):
        read_score(tmp_path / "a.npy")
    with pytest.raises(camolab.InputError, match="not plain tensors"):
        camolab.import_dpa(tmp_path / "a.pth", tmp_path / "out")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "table",
    [
        "file,mos\npictures/image0.png,2.5\npictures/image1.png,4\n",
        "\ufeffStudy;\r\n\r\nImage;Rating (1-5)\r\nIMAGE0;2,5;\r\nC:\\image1.png;4,0;\r\n",
        "rater\timage\trating\n1\timage0.png\t2\n2\timage0.png\t3\n1\timage1.png\t4\n",
        "file,1,2,3,4,5\nimage0,0,5,5,0,0\nimage1,0,0,1,0,1\n",
    ],
)
def test_ratings_as_people_save_them(pictures, tmp_path, table):
    (tmp_path / "mine.csv").write_text(table, encoding="utf-8")
    found = [(image.path.name, image.score, image.factors) for image in load_rated(tmp_path)]
    assert found == [("image0.png", 2.5, {}), ("image1.png", 4, {})]


@pytest.mark.parametrize(
    ("row", "cause"), [("image0,73", "from 1 to 5"), ("image0,good", "good"), ("gone,3", "gone")]
)
def test_bad_ratings_name_their_line(pictures, tmp_path, row, cause):
    (tmp_path / "mine.csv").write_text(f"file,rating\n{row}\n")
    with pytest.raises(camolab.InputError, match=f"line 2.*{cause}"):
        load_rated(tmp_path / "mine.csv")


def test_testing_leaves_out_what_a_model_trained_on(tmp_path, tiny_features):
    for index, picture in enumerate(to_picture(blobs(12))):
        save_image(tmp_path / f"{index}.png", picture)
    (tmp_path / "r.csv").write_text(
        "file,mos\n" + "".join(f"{i}.png,{1 + i / 4}\n" for i in range(12))
    )
    model = camolab.train_dpa(tmp_path / "r.csv", tmp_path / "m", frozen=True, epochs=1, **QUICK)
    metrics = camolab.test_dpa(
        tmp_path / "r.csv", tmp_path / "t", dpa=model.folder, baseline="psnr"
    ).metrics
    assert metrics["images"] == 3 and len(metrics["notes"]) == 2


def test_the_authors_checkpoint_scores_as_their_network_does(tmp_path, capsys):
    torch.manual_seed(0)
    encoder, prototypes = torchvision.models.resnet50(), torch.randn(5, 1000)
    images = F.interpolate(blobs(2), (300, 400)) * 0.8 + 0.2 * torch.rand(2, 3, 300, 400)
    for part in encoder.modules():
        part.momentum = 1.0
    encoder(torch.randn(4, 3, 64, 64))
    state = encoder.eval().state_dict(prefix="encoder.") | {"score_prototype.weight": prototypes}
    torch.save(
        state | torch.nn.Linear(1000, 5).state_dict(prefix="classifier."), tmp_path / "best.pth"
    )

    def reference(order, antialias):
        square = F.interpolate(
            images[:, order, :, 50:350], 224, mode="bilinear", antialias=antialias
        )
        inputs = torchvision.transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])(
            square
        )
        return F.cosine_similarity(encoder(inputs)[:, None], prototypes, dim=2).softmax(1)

    assert (
        main(
            ["dpa", "import", str(tmp_path / "best.pth"), "--default", "--out", str(tmp_path / "m")]
        )
        == 0
    )
    shutil.rmtree(tmp_path / "m")
    model = load_dpa()
    ours = model(images.requires_grad_()).distribution
    assert model.labels == "human" and torch.autograd.grad(ours[:, 4].sum(), images)[0].any()
    assert torch.allclose(ours, reference([2, 1, 0], False), atol=1e-5)
    assert not torch.allclose(ours, reference([0, 1, 2], False), atol=1e-5)
    assert not torch.allclose(ours, reference([2, 1, 0], True), atol=1e-5)
    assert GenerateSettings().dpa.endswith(".safetensors")
    assert main(["dpa", "default", "proxy"]) == 0 and GenerateSettings().dpa == "proxy"
