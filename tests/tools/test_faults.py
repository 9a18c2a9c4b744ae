"""Each long command, stopped by a kill or a full disk at a random write, and then resumed."""

import errno
import json
import os
import shutil
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import camolab
from camolab.images import save_image
from camolab.journal import Journal
from camolab.naturalness.datasets import load_rated
from tests.helpers import GreenClassifier, MapClassifier, TextureClassifier
from tests.photography import rasterise

STORED = Path(__file__).parent.parent / "stored"


class Killed(BaseException):
    pass


@pytest.fixture
def commands(tmp_path, quick, pictures):
    """Each takes a folder and further keywords."""
    short = quick | {"steps": 3, "views": 3, "method": "eot"}
    attack = {"victim": TextureClassifier(), "eps": [8], "batch": 2, "device": "cpu"}

    def run():
        return camolab.generate(tmp_path / "run", resume=True, **short).folder

    def perturbed():
        return camolab.perturb(pictures[0], tmp_path / "perturbed", resume=True, **attack).folder

    @cache
    def photographs():
        sheets = camolab.print_run(perturbed(), tmp_path / "sheets")
        pages = rasterise(sheets.folder / sheets.metrics["rows"][0]["file"], 120)
        for number, page in enumerate(pages):
            save_image(tmp_path / "photographs" / f"{number}.png", page)
        return tmp_path / "photographs"

    judged = {"victim": quick["victim"], "device": "cpu"}
    return {
        "generate": lambda out, **k: camolab.generate(out, **short | {"naturalness": [3, 4]} | k),
        "compare": lambda out, **k: camolab.compare(out, **short | {"views": 1} | k),
        "evaluate": lambda out, **k: camolab.evaluate(run(), out, **judged | {"views": 8} | k),
        "render": lambda out, **k: camolab.render(run(), out, device="cpu", **k),
        "survival": lambda out, **k: camolab.destruction(
            run(), out, transform="noise:30", **judged | k
        ),
        "perturb": lambda out, **k: camolab.perturb(pictures[0], out, **attack | k),
        "destruction": lambda out, **k: camolab.destruction(
            perturbed(), out, transform="noise:30", victim=attack["victim"], device="cpu", **k
        ),
        "score": lambda out, **k: camolab.score(pictures[0], out, device="cpu", **k),
        "scan": lambda out, **k: camolab.scan(
            photographs(), out, run=perturbed(), victim=attack["victim"], device="cpu", **k
        ),
        "study": lambda out, **k: camolab.build_study(
            run(), out, grid="small", scene="street:noon", size=64, device="cpu", **k
        ),
    }


class Writes:
    """Counts files and journal lines, and fails at one of them."""

    def __init__(self, monkeypatch):
        self.count, self.stop, self.error = 0, None, None
        write = Journal._write

        def line(journal, name, number, result):
            if self.count + 1 == self.stop and journal.folder is not None:
                journal.folder.mkdir(exist_ok=True)
                with (journal.folder / f"{name}.0.jsonl").open("a") as file:
                    file.write("\n" + json.dumps([number, result])[:-1])
            self.tick()
            return write(journal, name, number, result)

        monkeypatch.setattr(os, "fsync", lambda _: self.tick())
        monkeypatch.setattr(Journal, "_write", line)
        monkeypatch.setattr("camolab.tools.optimising._CHECKPOINT_SECONDS", 0)

    def tick(self):
        self.count += 1
        if self.count == self.stop:
            raise self.error


def results(folder):
    if (folder / "key.csv").exists():  # A study names its pictures at random.
        rated = load_rated(folder, rated=False)
        assert len(rated) == len(list(folder.glob("site/images/*")))
        return [(image.baseline, image.factors, image.path.read_bytes()) for image in rated]
    kept = (path for path in folder.rglob("*") if path.suffix in (".png", ".jpg", ".json", ".csv"))
    return {path.relative_to(folder): path.read_bytes() for path in kept}


@pytest.mark.parametrize(
    "name",
    [
        *("generate", "compare", "evaluate", "render", "survival"),
        *("perturb", "destruction", "score", "scan", "study"),
    ],
)
def test_resuming_after_faults_matches_an_unbroken_run(name, commands, tmp_path, monkeypatch):
    writes, command = Writes(monkeypatch), commands[name]
    unbroken = command(tmp_path / "unbroken").folder
    random, stops = np.random.default_rng(0), 0
    longest = max(writes.count // 2 if name in ("generate", "compare") else 5, 2)
    for attempt in range(4):
        writes.count, writes.stop = 0, random.integers(2, longest + 1) + (attempt > 0)
        writes.error = OSError(errno.ENOSPC, "No space left") if attempt % 2 else Killed()
        try:
            command(tmp_path / "broken", resume=True)
            break
        except (OSError, Killed):
            stops += 1
            assert not (tmp_path / "broken/metrics.json").exists()
    writes.stop = None
    command(tmp_path / "broken", resume=True)
    assert stops and results(tmp_path / "broken") == results(unbroken)


def test_evaluate_keeps_its_verdicts_and_refuses_other_inputs(commands, tmp_path, monkeypatch):
    evaluate, out = commands["evaluate"], tmp_path / "broken"
    evaluate(tmp_path / "first", views=1)
    writes = Writes(monkeypatch)
    writes.stop, writes.error = 7, Killed()
    with pytest.raises(Killed):
        evaluate(out)
    changed = GreenClassifier()
    changed.gain.data += 1
    for options, cause in [
        ({}, "--resume"),
        ({"resume": True, "seed": 1}, "--seed"),
        ({"resume": True, "victim": changed}, "models"),
    ]:
        with pytest.raises(camolab.InputError, match=cause):
            evaluate(out, **options)
    evaluate(out, resume=True)
    lines = (out / "journal/judging.0.jsonl").read_text().split("\n")[1:]
    assert [line[1] for line in lines] == list("012345567")


@pytest.mark.parametrize(
    ("name", "style"), [("1-livery", "camo"), ("1-camou", None), ("2-livery", "flow")]
)
def test_an_unfinished_run_of_an_earlier_format_resumes(name, style, tmp_path, tiny_judges):
    folder = shutil.copytree(STORED / f"format-{name}", tmp_path / "run")
    metrics = camolab.generate(folder, resume=True, victim=MapClassifier(), device="cpu").metrics
    history = json.loads((folder / "history.json").read_text())["steps"]
    assert len(history) == 12 and metrics["settings"]["precision"] == "fp32"
    assert metrics["settings"]["option"].get("style") == style
    assert metrics["result"]["vehicle_score"] < metrics["clean"]["vehicle_score"]


def test_a_comparison_of_format_2_keeps_the_style_that_it_began_with(tmp_path, quick):
    short = quick | {"steps": 2, "views": 1, "control": (), "method": "livery"}
    first = camolab.compare(tmp_path, **short, option={"livery.style": "flow"}).metrics
    stored = json.loads((tmp_path / "settings.json").read_text())
    assert stored["option"]["livery.stretch"] == 12
    (tmp_path / "settings.json").write_text(json.dumps(stored | {"format": 2, "option": {}}))
    for path in (tmp_path / "metrics.json", *tmp_path.glob("cells/*.json")):
        path.unlink()
    again = camolab.compare(tmp_path, resume=True, victim=quick["victim"], device="cpu").metrics
    assert again["rows"] == first["rows"]
