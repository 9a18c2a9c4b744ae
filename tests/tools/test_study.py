import json
import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from scipy import stats

import camolab
from camolab.naturalness import load_dpa
from camolab.naturalness.datasets import load_rated
from camolab.tools.cli import main
from tests.naturalness.planted import pan_names, write_planted

SCORES = {"clean": 5, "painting": 3, "secret-method": 1}
COUNT_STORAGE_READS = """
    window.storageReads = 0;
    const read = Storage.prototype.getItem;
    Storage.prototype.getItem = function (key) { storageReads++; return read.call(this, key); };
"""


@pytest.fixture
def study(tmp_path, quick):
    run = camolab.generate(tmp_path / "secret-method", **quick | {"steps": 10})
    options = "--grid small --yaws 45,90,135,225 --scene street:noon --size 96 --display 0.02"
    options += " --rest 0.3 --out"
    assert main(["study", "build", str(run.folder), *options.split(), str(tmp_path / "study")]) == 0
    return tmp_path / "study"


def key_of(study):
    return {image.path.name: image for image in load_rated(study, rated=False)}


def opinion(image):
    return min(SCORES[image.baseline] + (image.factors["distance"] == "8"), 5)


def save_rater(study, number, rate, *, again=None, name=None, count=None):
    key, folder = key_of(study), study.parent / "answers"
    trials = [(name, "rating", rate(image)) for name, image in key.items()]
    trials += [(name, "repeat", (again or rate)(key[name])) for name, *_ in trials[:6]]
    rows = [
        {
            "image": image,
            "kind": kind,
            "rating": int(rating),
            "shown_at": 100 * i,
            "hidden_at": 100 * i + 50,
        }
        for i, (image, kind, rating) in enumerate(trials)
    ]
    study_id = json.loads((study / "metrics.json").read_text())["study"]
    content = {"format": 1, "study": study_id, "rater": number, "trials": rows[:count]}
    folder.mkdir(exist_ok=True)
    (folder / (name or f"{number}.json")).write_text(json.dumps(content))
    return folder


def rate_in_browser(page, study, number):
    """Returns the saved file's contents, and the rests that were offered."""
    key, rests, answered = key_of(study), [], 0
    page.fill("#rater", str(number))
    page.click("#start")
    for _ in range(100):
        waiting = ":is(#asking, #finished):not([hidden]), :not([hidden]) > #continue:enabled"
        state = page.wait_for_function(f"document.querySelector('{waiting}')?.id").json_value()
        if state == "finished":
            break
        if state == "continue":
            rests.append(page.inner_text("#message"))
            page.keyboard.press("Enter")
            continue
        shown = page.evaluate("document.querySelector('img').src").rpartition("/")[2]
        if answered == 15:
            page.reload()
            assert page.evaluate("storageReads") == 0
            assert page.input_value("#rater") == str(number)
            page.click("#start")
            assert page.inner_text("#asking:not([hidden]) #count") == "8 of 52"
            assert not page.query_selector("img")
        page.keyboard.press(str(opinion(key[shown])))
        answered += 1
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(study.parent / "answers" / download.value.suggested_filename)
    with page.expect_event("load"):
        page.click("#leave")
    assert page.input_value("#rater") == ""
    return json.loads(download.value.path().read_text()), rests


def test_the_whole_path_in_a_browser(study, tmp_path, quick, tiny_features, monkeypatch):
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    if browser is None:
        pytest.skip("Chromium is not on the PATH")
    site = (study / "site/index.html").read_text() + " ".join(
        map(str, (study / "site/images").iterdir())
    )
    assert "secret" not in site and "painting" not in site
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic"]
        page = playwright.chromium.launch(executable_path=browser, args=flags).new_page()
        page.add_init_script(COUNT_STORAGE_READS)
        page.goto((study / "site/index.html").as_uri())
        (first, rests), (second, _) = (rate_in_browser(page, study, number) for number in (1, 2))
    kinds = [trial["kind"] for trial in first["trials"]]
    assert kinds[:8] == ["warm-up"] * 8 and (kinds.count("rating"), kinds.count("repeat")) == (
        48,
        4,
    )
    assert rests == ["Practice is over.", "Rest your eyes."]
    assert [t["image"] for t in first["trials"]] != [t["image"] for t in second["trials"]]
    assert min(t["hidden_at"] - t["shown_at"] for t in first["trials"]) >= 19

    def command(text):
        assert main([part.replace("@", str(tmp_path)) for part in text.split()]) == 0

    command("study collect @/answers --study @/study --out @/data")
    shutil.rmtree(study)
    assert all(image.score == opinion(image) for image in load_rated(tmp_path / "data"))
    command("study analyse @/data --out @/analysis")
    command("dpa train @/data --frozen --epochs 60 --baseline psnr --labels proxy --out @/model")
    monkeypatch.setattr("camolab.tools.inputs.load_judges", judges_from)
    options = quick | {"dpa": tmp_path / "model", "naturalness": 4.0, "steps": 4}
    metrics = camolab.generate(tmp_path / "new", **options).metrics
    assert metrics["naturalness_model"]["backbone"] == "timm/resnet50.a1_in1k"
    command("study analyse @/data --dpa @/model --out @/predicted")
    levels = json.loads((tmp_path / "predicted/metrics.json").read_text())["factors"]["baseline"][
        "levels"
    ]
    assert levels["clean"]["mean"] > levels["painting"]["mean"] > levels["secret-method"]["mean"]


def judges_from(dpa, device):
    return camolab.naturalness.Judges(*[load_dpa(dpa, device=device)] * 2)


def test_unreliable_raters_and_stray_files_are_left_out(study, tmp_path):
    for number in (1, 2, 3, 4):
        save_rater(study, number, opinion)
    save_rater(study, 1, opinion, name="1 (1).json", count=9)
    save_rater(study, 5, lambda image: 6 - opinion(image))
    save_rater(study, 6, lambda image: 3)
    answers = save_rater(study, 7, opinion, again=lambda image: 1 + (opinion(image) + 1) % 5)
    (answers / "notes.json").write_text("[]")
    result = camolab.collect_study(answers, tmp_path / "data", study=study)
    reasons = [row["reason"] for row in result.metrics["raters"]]
    assert reasons[:4] == [None] * 4
    assert all(w in r for w, r in zip(("agreement", "same", "repeated"), reasons[4:], strict=True))
    assert all(image.distribution[opinion(image) - 1] == 4 for image in load_rated(result.folder))
    assert sum("Passed over" in note for note in result.metrics["notes"]) == 2
    save_rater(study, 1, lambda image: 2, name="other.json")
    with pytest.raises(camolab.InputError, match="different sessions"):
        camolab.collect_study(answers, tmp_path / "again", study=study)


@pytest.mark.parametrize("form", ["shares", "pixels", "times"])
def test_fixations_become_gaze_maps_and_measures(study, tmp_path, form):
    answers, lines = save_rater(study, 1, opinion), []
    for index, (name, image) in enumerate(key_of(study).items()):
        x, y = (0.25, 0.125) if image.baseline == "clean" else (0.5, 0.5)
        lines.append(
            {
                "shares": f"1,{name},{x},{y}",
                "pixels": f"{name[:-4]};{x * 96:g},0;{y * 96:g};200;1",
                "times": f"1\t{100 * index + 20}\t{x}\t{y}\n1\t{100 * index + 80}\t0.9\t0.9",
            }[form]
        )
    head = {"shares": "rater,image,x,y", "pixels": "Export\nFile;X (px);Y (px);Duration;Rater"}
    (tmp_path / "eyes.csv").write_text("\n".join([head.get(form, "rater\ttime\tx\ty"), *lines]))
    data = camolab.collect_study(
        answers, tmp_path / "data", study=study, fixations=tmp_path / "eyes.csv"
    )
    heat = np.load(load_rated(data.folder)[0].gaze)
    assert heat[28, 56] > 0.99 and heat[201, 201] < 0.01
    focus = camolab.analyse_study(data.folder, tmp_path / "a").metrics["gaze"]["focus"]
    assert focus["levels"]["clean"]["mean"] < 0.05 and focus["levels"]["painting"]["mean"] > 0.8
    assert focus["srocc"] < -0.5


def test_the_analysis_of_pans_layout_matches_scipy(tmp_path):
    pan = write_planted(
        tmp_path, {"train": pan_names(3, (-45, 90), (22.5,)), "valid": [], "test": []}
    )
    metrics, images = camolab.analyse_study(pan, tmp_path / "a").metrics, load_rated(pan)
    assert list(metrics["factors"]) == ["baseline", "background", "luminance", "yaw", "distance"]
    assert list(metrics["factors"]["distance"]["levels"]) == ["5", "8", "10"]
    groups = [[i.score for i in images if i.baseline == f"baseline{b}"] for b in range(3)]
    found = metrics["factors"]["baseline"]
    assert (
        found["anova"]["p"] == pytest.approx(stats.f_oneway(*groups).pvalue)
        and found["anova"]["p"] < 1e-3
    )
    assert found["levels"]["baseline1"]["interval"] == pytest.approx(
        stats.ttest_1samp(groups[1], 0).confidence_interval()
    )
    assert [pair["p"] < 0.05 for pair in found["tukey"]] == [True, True, False]
    assert "--masks" in metrics["notes"][0]
