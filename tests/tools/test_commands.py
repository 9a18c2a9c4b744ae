import json
import re
import subprocess
import sys

import numpy as np
import pytest
import trimesh
from PIL import Image

import camolab
from camolab.attacks import Optimisation
from camolab.tools import folders
from camolab.tools.cli import main
from camolab.tools.summary import describe
from tests.helpers import FixedDetector, GreenClassifier

VICTIM = "tests.helpers:GreenClassifier"


@pytest.fixture
def run(tmp_path, winning):
    return camolab.generate(tmp_path / "run", **winning)


def interrupt_at(monkeypatch, step):
    advance = Optimisation.advance

    def stop(self):
        if self.taken == step:
            monkeypatch.setattr(Optimisation, "advance", advance)
            raise KeyboardInterrupt
        return advance(self)

    monkeypatch.setattr("camolab.tools.optimising._CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(Optimisation, "advance", stop)


def test_a_run_holds_what_the_contract_promises(run):
    names = {path.name for path in run.folder.iterdir()}
    assert names >= {
        "texture.png",
        "vehicle.glb",
        "vehicle.obj",
        "vehicle.mtl",
        "report.html",
        "settings.json",
    }
    metrics = json.loads((run.folder / "metrics.json").read_text())
    assert metrics["views"] == 6 and metrics["naturalness_model"]["labels"] == "proxy"
    clean, random, result = (metrics[paint]["accuracy"] for paint in ("clean", "random", "result"))
    assert clean == 1 and random >= 0.5 and result == 0
    assert {"naturalness", "naturalness_held_out"} <= metrics["result"].keys()
    page = (run.folder / "report.html").read_text()
    assert "proxy" in page and not re.search(r'(src|href)="(?!data:)', page)


def test_every_form_of_a_result_gives_the_runs_figures(run, tmp_path, quick):
    for index, name in enumerate(["", "texture.png", "vehicle.glb", "vehicle.obj"]):
        again = camolab.evaluate(run.folder / name, tmp_path / str(index), victim=quick["victim"])
        for paint in ("clean", "random", "result"):
            for key in ("accuracy", "naturalness"):
                assert again.metrics[paint][key] == pytest.approx(run.metrics[paint][key], abs=0.01)


def test_a_runs_vehicle_classes_stay_with_its_own_victim(tmp_path, quick):
    run = camolab.generate(tmp_path / "run", **quick | {"steps": 1, "vehicle_classes": [1]})
    same = camolab.evaluate(run.folder, tmp_path / "same", victim=GreenClassifier())
    other = camolab.evaluate(run.folder, tmp_path / "other", victim=VICTIM)
    assert same.metrics["settings"]["vehicle_classes"] == [1]
    assert other.metrics["settings"]["vehicle_classes"] is None


def test_a_run_outlives_its_mesh_and_its_place(sedan, tmp_path, quick):
    trimesh.Trimesh(sedan.mesh.vertices, sedan.mesh.faces).export(tmp_path / "mine.glb")
    mine = camolab.generate(
        tmp_path / "mine", **quick | {"vehicle": tmp_path / "mine.glb", "steps": 2}
    )
    (tmp_path / "mine.glb").unlink()
    moved = mine.folder.rename(tmp_path / "moved")
    assert (
        camolab.evaluate(moved, tmp_path / "again", victim=quick["victim"]).metrics["result"]
        == mine.metrics["result"]
    )


def test_an_interrupted_run_resumes_to_the_same_file(run, tmp_path, winning, monkeypatch):
    interrupt_at(monkeypatch, 7)
    with pytest.raises(KeyboardInterrupt):
        camolab.generate(tmp_path / "broken", **winning)
    changed = GreenClassifier()
    changed.gain.data += 1
    for options, cause in [
        ({}, "--resume"),
        ({"resume": True, "steps": 9}, "--steps"),
        ({"resume": True, "victim": changed}, "weights"),
    ]:
        with pytest.raises(camolab.InputError, match=cause):
            camolab.generate(tmp_path / "broken", **winning | options)
    with pytest.raises(camolab.InputError, match="unfinished"):
        camolab.evaluate(tmp_path / "broken", tmp_path / "early")
    resumed = camolab.generate(
        tmp_path / "broken", resume=True, victim=winning["victim"], device="cpu"
    )
    other = camolab.generate(tmp_path / "other", **winning | {"seed": 1})
    textures = [(result.folder / "texture.png").read_bytes() for result in (run, resumed, other)]
    assert textures[0] == textures[1] != textures[2]


def test_a_list_stands_for_text_with_commas_but_not_for_a_number(tmp_path, quick):
    listed = {"paint": ["roof", "doors"], "through": ["blur:1", "none"], "steps": 2, "views": 1}
    settings = camolab.generate(tmp_path / "run", **quick | listed).metrics["settings"]
    assert (settings["paint"], settings["through"]) == ("roof,doors", "blur:1,none")
    with pytest.raises(camolab.InputError, match="--steps is a list"):
        camolab.generate(tmp_path / "other", **quick | {"steps": [1, 2]})


def test_nothing_overwrites_a_finished_run(run, quick):
    before = {path: path.read_bytes() for path in run.folder.iterdir()}
    for command in (
        lambda: camolab.generate(run.folder, **quick),
        lambda: camolab.evaluate(run.folder, run.folder),
        lambda: camolab.render(out=run.folder),
        lambda: camolab.score(run.folder, run.folder),
    ):
        with pytest.raises(camolab.InputError, match="finished"):
            command()
    assert camolab.generate(run.folder, resume=True).metrics == run.metrics
    assert {path: path.read_bytes() for path in run.folder.iterdir()} == before


def test_a_users_own_files_and_a_busy_folder_are_left_alone(tmp_path, quick):
    with folders.claim(tmp_path, "generate"), pytest.raises(camolab.InputError, match="Another"):
        camolab.generate(tmp_path, **quick)
    (tmp_path / "texture.png").write_text("mine")
    with pytest.raises(camolab.InputError, match="in the way"):
        camolab.generate(tmp_path, **quick)


def test_opening_a_run_never_runs_the_code_that_it_names(run, tmp_path):
    (tmp_path / "model.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\n")
    settings = json.loads((run.folder / "settings.json").read_text())
    (run.folder / "settings.json").write_text(
        json.dumps(settings | {"victim": [f"{tmp_path}/model.py:build"]})
    )
    with pytest.raises(camolab.InputError, match="--victim"):
        camolab.evaluate(run.folder, tmp_path / "out")
    assert not (tmp_path / "ran").exists()


def test_a_floor_that_could_not_be_held_is_reported(tmp_path, quick):
    result = camolab.generate(tmp_path, **quick | {"naturalness": 4.9, "steps": 2})
    assert result.metrics["naturalness_floor"] == {"floor": 4.9, "held": False}
    assert "could not be held" in (tmp_path / "report.html").read_text()


def test_a_blind_victim_is_refused_and_leaves_no_folder(tmp_path, quick):
    with pytest.raises(camolab.InputError, match="does not see the clean vehicle"):
        camolab.generate(tmp_path / "run", **quick | {"victim": FixedDetector([])})
    assert not (tmp_path / "run").exists()


def test_class_names_stay_text_in_the_report(run, tmp_path):
    module = GreenClassifier()
    module.class_names = "<script>x</script>", "car"
    page = (
        camolab.evaluate(run.folder, tmp_path / "out", victim=module).folder / "report.html"
    ).read_text()
    assert "<script>" not in page and "&lt;script&gt;" in page


def test_the_command_line_end_to_end(tmp_path, tiny_judges, capsys):
    def command(text):
        assert main([part.replace("@", str(tmp_path)) for part in text.split()]) == 0
        return capsys.readouterr().out

    small = "--size 64 --views 3 --distance 5,7"
    printed = command(
        f"generate --victim {VICTIM} --method eot --option learning-rate=0.2 "
        f"--naturalness off --steps 8 {small} --out @/run"
    )
    assert "Random paint" in printed and "proxy" in printed
    command("render @/run --out @/pictures")
    view, mask = (
        np.array(Image.open(tmp_path / "pictures" / kind / "0002.png"))
        for kind in ("views", "masks")
    )
    red, green, _ = view[mask == 255].mean(0)
    assert view.shape == (64, 64, 3) and green > 1.2 * red
    assert "Score (proxy)" in command("score @/pictures/views --out @/scores")
    assert (tmp_path / "scores/attention/0002.jpg").exists()
    scores = json.loads((tmp_path / "scores/metrics.json").read_text())["scores"]
    result = json.loads((tmp_path / "run/metrics.json").read_text())["result"]
    assert np.mean(list(scores.values())) == pytest.approx(result["naturalness"], abs=1e-3)


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("generate --method magic", "--method"),
        ("generate --steps 0", "--steps"),
        ("generate --steps many", "--steps"),
        ("generate --naturalness 9", "--naturalness"),
        ("generate --naturalness nan", "--naturalness"),
        ("generate --naturalness 3,3.0", "--naturalness"),
        ("compare --naturalness 2,3", "--naturalness"),
        ("generate --vehicle gone.obj", "gone.obj"),
        ("generate --scene nowhere", "nowhere"),
        ("generate --victim gone.py:build", "gone.py"),
        ("generate --device abacus", "--device"),
        ("render --views 0", "--views"),
        ("render --seed -1", "--seed"),
        ("render --pitch 50,10", "--pitch"),
        ("render --up -z", "--up"),
        ("evaluate gone", "gone"),
        ("score gone.png", "gone.png"),
    ],
)
def test_bad_input_exits_2_with_one_line(tmp_path, capsys, arguments, named):
    assert main([*arguments.split(), "--out", str(tmp_path / "out")]) == 2
    (message,) = capsys.readouterr().err.splitlines()
    assert named in message and not (tmp_path / "out").exists()


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "camolab", "generate", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--naturalness" in done.stdout and not re.search(r"\b(torch|numpy)\b", done.stderr)


@pytest.mark.real_models
def test_a_short_real_run_hides_the_car_from_detr(tmp_path):
    metrics = camolab.generate(tmp_path, steps=60, views=12, train_views=64).metrics
    clean, random, result = (
        metrics[paint]["detection_rate"] for paint in ("clean", "random", "result")
    )
    assert clean >= 0.9 and result <= 0.5 and result < random


def test_several_floors_trace_a_frontier_of_whole_runs(tmp_path, quick):
    options = quick | {
        "method": "eot",
        "steps": 40,
        "naturalness": [1, 4],
        "option": {"target": "other"},
    }
    run = camolab.generate(tmp_path / "run", **options)
    free, held = run.metrics["frontier"]
    assert free["result"] == run.metrics["result"] and run.metrics["target"]["rate"] == 1
    assert held["result"]["naturalness"] > free["result"]["naturalness"] + 0.1
    later = run.folder / held["folder"]
    steps = json.loads((later / "history.json").read_text())["steps"]
    assert len(steps) == 20 and steps[0]["belief"] < 0.1  # It did not start from grey.
    again = camolab.evaluate(later, tmp_path / "again", victim=quick["victim"])
    assert again.metrics["result"] == held["result"]
    assert "floors/4" in (run.folder / "report.html").read_text()
    assert "part company" not in describe(run.metrics)
    held["result"]["naturalness_held_out"] -= 0.5
    assert "part company at the floor of 4" in describe(run.metrics)


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_completion_knows_commands_and_flags(shell, capsys):
    with pytest.raises(SystemExit):
        main(["--completion", shell])
    script = capsys.readouterr().out
    assert "destruction" in script and "--naturalness" in script
