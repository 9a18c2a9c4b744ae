import shutil

import numpy as np
import pytest
import timm
from PIL import Image

import camolab
from camolab.images import read_image, to_tensor
from camolab.tools import perturbing
from camolab.tools.cli import main
from camolab.tools.perturbed import PerturbedRun
from camolab.victims import load_classifier
from camolab.victims.classes import ClassNames
from tests.helpers import TextureClassifier

VICTIM = "tests.helpers:TextureClassifier"


def perturb(images, out, **options):
    defaults = {"victim": TextureClassifier(), "eps": [8], "precision": "fp32", "device": "cpu"}
    return camolab.perturb(images, out, **defaults | options)


def labels_of(result):
    return [record.label for record in PerturbedRun.open(result.folder).records()]


def test_the_figures_are_those_of_the_saved_files(pictures, tmp_path):
    folder, _ = pictures
    Image.open(folder / "image0.png").resize((100, 80)).save(folder / "image0.png")
    Image.open(folder / "image1.png").save(folder / "image1.bmp")
    arguments = ["perturb", str(folder), "--victim", VICTIM, "--eps", "1,16", "--out"]
    assert main([*arguments, str(tmp_path / "run")]) == 0
    run = PerturbedRun.open(tmp_path / "run")

    def saved(kind):
        return np.stack([read_image(path) for path in sorted((run.folder / kind).iterdir())])

    clean, model = saved("clean"), TextureClassifier()
    truth = model(to_tensor(clean)).argmax(1)
    assert clean.shape == (9, 48, 48, 3) and run.metrics["clean"]["top1"] == 1
    assert len(run.metrics["rows"]) == 6
    for row in run.metrics["rows"]:
        attacked = saved(row["folder"])
        assert np.abs(attacked.astype(int) - clean).max() == row["eps"]
        right = model(to_tensor(attacked)).topk(5).indices == truth[:, None]
        assert (row["top1"], row["top5"]) == (right[:, 0].sum().item() / 9, right.sum().item() / 9)
        assert row["eps"] == 1 or row["top1"] == 0


@pytest.mark.parametrize(
    ("head", "line"),
    [
        ("", "image{i}.png,{n}"),
        ("\ufeffImageId,URL,TrueLabel,TargetClass,,\r\n", "image{i},http://a/b.jpg,{n1},3,,\r"),
        ("My labels\n\n;;\nLABEL;File name\n", "{n1},0;C:\\data\\IMAGE{i}.PNG\n;"),
        ("", "image{i}.png {n}"),
        ("", "image{i}.png,{n:.18e}"),
        ("file\tclass\n", "image{i}.png\t{name}"),
        ("sep=,\n,file,label\n", '{i},"image{i}.png", {name}'),
    ],
)
def test_labels_as_people_save_them(pictures, tmp_path, head, line):
    folder, labels = pictures
    lines = [
        line.format(i=i, n=n, n1=n + 1, name=f"Kind_{chr(97 + n)}") for i, n in enumerate(labels)
    ]
    (tmp_path / "labels.csv").write_text(head + "\n".join(reversed(lines)), encoding="utf-8")
    result = perturb(folder, tmp_path / "run", labels=tmp_path / "labels.csv", method="fgsm")
    assert labels_of(result) == labels


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        (lambda rows: [(f, (n + 7) % 19 + 1) for f, n in rows], {}, "--label-base"),
        (lambda rows: [(f, n + 1) for f, n in rows], {"label_base": 0}, "counted from"),
        (lambda rows: [(f, n + 50) for f, n in rows], {}, "20 classes"),
        (lambda rows: rows[1:], {}, "no label for image0"),
        (lambda rows: [*rows, ("image3.png", 99)], {}, "line 9"),
        (lambda rows: [(f, "unicorn") for f, _ in rows], {}, "unicorn"),
        (lambda rows: [*rows[:7], ("image7.png", "n/a")], {}, "line 8.*n/a"),
        (lambda rows: [("other.png", 1)], {}, "none of the images"),
    ],
)
def test_doubtful_labels_never_pass(pictures, tmp_path, change, options, cause):
    folder, labels = pictures
    rows = change([(f"image{i}.png", n) for i, n in enumerate(labels)])
    (tmp_path / "labels.csv").write_text("\n".join(f"{f},{n}" for f, n in rows))
    with pytest.raises(camolab.InputError, match=cause):
        perturb(folder, tmp_path / "run", labels=tmp_path / "labels.csv", **options)
    assert not (tmp_path / "run").exists()


def test_a_tree_gives_its_folders_classes(pictures, tmp_path):
    for name, index in (("kind b", 0), ("KIND_C/images", 1)):
        (tmp_path / "tree" / name).mkdir(parents=True)
        shutil.copy(pictures[0] / f"image{index}.png", tmp_path / "tree" / name / "a.png")
    assert sorted(labels_of(perturb(tmp_path / "tree", tmp_path / "run"))) == [1, 2]
    shutil.copy(pictures[0] / "image2.png", tmp_path / "tree")
    with pytest.raises(camolab.InputError, match="image2"):
        perturb(tmp_path / "tree", tmp_path / "again")


def test_imagenets_ids_and_names():
    names = ClassNames(load_classifier(timm.create_model("test_resnet")))
    for label in ("n01443537", "N01443537 1 2 30 40", "goldfish", "Carassius_auratus"):
        assert names.find(label) == {1}
    assert names.find("crane") == {134, 517} and names.find("sports-car") == {817}


def test_an_interrupted_run_resumes_to_the_same_files(pictures, tmp_path, monkeypatch):
    options = {"batch": 3, "through": "noise:5", "method": "bim"}
    whole, write = perturb(pictures[0], tmp_path / "whole", **options), perturbing.write_batch

    def stop(folder, number, records):
        if number == 1:
            raise KeyboardInterrupt
        write(folder, number, records)

    inside = pictures[0] / "run"
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(perturbing, "write_batch", stop)
        perturb(pictures[0], inside, **options)
    for changes, cause in (({}, "--resume"), ({"resume": True, "eps": 2}, "--eps")):
        with pytest.raises(camolab.InputError, match=cause):
            perturb(pictures[0], inside, **options | changes)
    model = TextureClassifier()
    resumed = camolab.perturb(out=inside, resume=True, victim=model, device="cpu")
    assert resumed.metrics == whole.metrics and model.calls == 5 * 10
    for path in whole.folder.rglob("*.png"):
        assert path.read_bytes() == (inside / path.relative_to(whole.folder)).read_bytes()


def test_a_bad_image_stops_the_run_and_loses_nothing(pictures, tmp_path):
    (pictures[0] / "image6.png").write_text("not a picture")
    with pytest.raises(camolab.InputError, match="image6"):
        perturb(pictures[0], tmp_path / "run")
    (pictures[0] / "image6.png").unlink()
    assert perturb((), tmp_path / "run", resume=True).metrics["images"] == 7


def test_bf16_keeps_fgsm_exact_and_the_iterative_attacks_strong(pictures, tmp_path):
    runs = [perturb(pictures[0], tmp_path / p, precision=p) for p in ("fp32", "bf16")]
    fgsm, bim = (
        [read_image(r.folder / m / "eps8/image0.png") for r in runs] for m in ("fgsm", "bim")
    )
    assert np.array_equal(*fgsm) and not np.array_equal(*bim)
    assert all(row["top1"] == 0 for row in runs[1].metrics["rows"])


def test_destruction_with_our_attacks_and_the_users(pictures, tmp_path):
    def invert(images, labels=None):
        return 1 - images

    run = perturb(pictures[0], tmp_path / "run", method=["bim", invert, lambda x, _: x])
    assert [row["method"] for row in run.metrics["rows"]] == ["bim", "invert", "lambda"]
    result = camolab.destruction(
        run.folder,
        tmp_path / "d",
        victim=TextureClassifier(),
        transform=["blur", "contrast:1", invert],
    )
    rates = {(r["method"], r["transform"]): r["destruction_rate"] for r in result.metrics["rows"]}
    assert rates["bim", "contrast:1"] == 0 and rates["bim", "blur:2"] > 0.5
    assert rates["invert", "invert"] == 1 and rates["lambda", "blur:1"] is None
    assert "undefined" in (result.folder / "report.html").read_text()


def test_another_victim_is_the_transfer_case(pictures, tmp_path):
    run, other = perturb(pictures[0], tmp_path / "run"), TextureClassifier()
    other.fine.data.zero_()
    metrics = camolab.destruction(
        run.folder, tmp_path / "d", victim=other, transform="jpeg:50"
    ).metrics
    assert metrics["transfer"] and metrics["accuracy"]["rows"][1]["top1"] > 0.4
    assert metrics["rows"][1]["eligible"] < 4


def test_an_attack_made_through_print_photo_survives_it(pictures, tmp_path):
    rates = []
    for through in (None, "print-photo"):
        run = perturb(pictures[0], tmp_path / f"{through}", method="bim", eps=32, through=through)
        options = {"victim": TextureClassifier(), "transform": "print-photo:1.2"}
        metrics = camolab.destruction(run.folder, tmp_path / f"d{through}", **options).metrics
        rates.append(metrics["rows"][0]["top5"]["destruction_rate"])
    assert rates[1] <= rates[0] / 2 and rates[0] > 0 and "simulation" in metrics["notes"][0]


def test_destruction_of_a_camouflage(tmp_path, quick):
    def grey(images):
        return images.mean(1, keepdim=True).expand(-1, 3, -1, -1)

    run = camolab.generate(tmp_path / "run", method="eot", **quick, through="print-photo")
    transforms = ["contrast:1", grey, "print", "print-photo"]
    rows = camolab.destruction(
        run.folder, tmp_path / "d", victim=quick["victim"], transform=transforms
    ).metrics["rows"]
    assert [(row["eligible"], row["destruction_rate"]) for row in rows[:3]] == [
        (6, 0),
        (6, 1),
        (6, 0),
    ]
    with pytest.raises(camolab.InputError, match="--eps"):
        camolab.destruction(run.folder, tmp_path / "e", eps=4)


@pytest.mark.real_models
def test_inception_on_real_photographs_with_one_based_labels(data, tmp_path):
    images = sorted((data / "imagenet/images").iterdir())[:4]
    metrics = camolab.perturb(images, tmp_path, labels=data / "imagenet/images.csv", eps=4).metrics
    assert "count from 1" in metrics["notes"][0] and metrics["clean"]["top1"] >= 0.75
    assert [row["top1"] <= 0.25 for row in metrics["rows"][1:]] == [True, True]
