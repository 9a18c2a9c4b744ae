import csv

import numpy as np
import pytest
import trimesh

import camolab
from camolab.attacks import Optimisation
from camolab.tools.cli import main
from camolab.tools.tables import to_csv, to_latex, to_markdown
from tests.helpers import GreenClassifier, MapClassifier


def test_a_comparison_resumes_and_writes_every_table(tmp_path, quick, monkeypatch):
    options = quick | {"victim": [GreenClassifier(), MapClassifier()], "steps": 10, "views": 3}
    options |= {"method": ["eot", "fca"], "seeds": 2, "option": {"fca.learning_rate": 1e-6}}
    advance, taken = Optimisation.advance, []

    def count(self):
        taken.append(1)
        if len(taken) == 31:
            raise KeyboardInterrupt
        return advance(self)

    monkeypatch.setattr(Optimisation, "advance", count)
    with pytest.raises(KeyboardInterrupt):
        camolab.compare(tmp_path, **options)
    with pytest.raises(camolab.InputError, match="--resume"):
        camolab.compare(tmp_path, **options)
    metrics = camolab.compare(tmp_path, resume=True, victim=options["victim"], device="cpu").metrics
    assert len(taken) == 2 * 2 * 2 * 10 + 1

    rows = {row["paint"]: row for row in metrics["rows"] if row["victim"] == "GreenClassifier"}
    assert list(rows) == ["clean", "painting", "random", "military", "eot", "fca"]
    assert (rows["clean"]["rate"], rows["eot"]["rate"], rows["eot"]["views"]) == (1, 0, 6)
    assert rows["eot"]["beats_random"] and not rows["fca"]["beats_random"]
    assert rows["eot"]["queries"] == rows["fca"]["queries"] == 40
    assert len(metrics["transfer"]) == 4 and metrics["transfer"][0]["rates"]["GreenClassifier"] == 0
    assert len(list(csv.DictReader((tmp_path / "table.csv").read_text().splitlines()))) == 12
    for name in ("table.csv", "table.md", "table.tex", "plot.svg", "report.html"):
        assert "proxy" in (tmp_path / name).read_text()


def test_a_shape_run_exports_its_mesh_and_joins_a_comparison(sedan, tmp_path, quick):
    options = quick | {"victim": MapClassifier(), "steps": 3, "views": 2}
    run = camolab.generate(
        tmp_path / "shape", method="meshadv-shape", option={"learning_rate": 0.05}, **options
    )
    moved = sedan.mesh.vertices + np.load(run.folder / "displacement.npy")
    exported = trimesh.load_scene(run.folder / "vehicle.glb").bounds[:, [2, 0, 1]]
    assert np.allclose(exported, [moved.min(0), moved.max(0)]) and not np.allclose(
        exported, sedan.mesh.bounds
    )
    rows = camolab.compare(tmp_path / "all", method="eot", extra=run.folder, **options).metrics[
        "rows"
    ]
    assert rows[4]["paint"] == "shape"
    assert rows[4]["naturalness"] == pytest.approx(run.metrics["result"]["naturalness"], abs=1e-6)


def test_a_per_face_texture_goes_out_and_comes_back(tmp_path, winning):
    run = camolab.generate(tmp_path / "run", **winning)
    assert main(["export", str(run.folder), "--cube", "2", "--out", str(tmp_path / "faces")]) == 0
    same = {name: winning[name] for name in ("victim", "scene", "views", "size", "distance")}
    again = camolab.evaluate(tmp_path / "faces/faces.npy", tmp_path / "again", **same).metrics
    assert again["clean"]["accuracy"] == 1 and again["result"]["accuracy"] == 0


def test_names_stay_text_in_every_table():
    rows = [["name"], [r"=1+1 | <b> \input{x} 5%"]]
    assert to_csv(rows).splitlines()[1].startswith("'=")
    assert r"\| \<b\>" in to_markdown(rows, [])
    assert r"\textbackslash{}input\{x\} 5\%" in to_latex(rows, [])
