from dataclasses import replace

import numpy as np
import pytest
import torch

import camolab
from camolab.evaluation.path_tracing import PathTracer
from camolab.renderer import capture
from camolab.scenarios import Street, Viewpoints, ViewSet

pytest.importorskip("mitsuba")


def test_both_renderers_draw_the_same_paint_in_the_same_place(sedan):
    positions = sedan.layout.canvas(128).positions
    texture = 0.15 + 0.7 * (positions > torch.tensor([0, 0, 0.7])[:, None, None])
    views = ViewSet(
        sedan, Street("morning"), count=3, size=128, viewpoints=Viewpoints(distance=(5, 6))
    )
    tracer = PathTracer(sedan, texture)
    for index in range(3):
        camera, stage = views.set_up(index)
        view, traced = views[index].view, tracer.render(camera, stage)
        gaps = (traced - view.shade(texture)).abs().mean(0)
        assert 0.005 < gaps[view.mask == 1].mean() < 0.08 and gaps[view.mask == 0].mean() < 0.02


def test_the_sky_is_the_right_way_round(sedan):
    camera, stage = ViewSet(sedan, Street("overcast"), count=1, size=96).set_up(0)
    sky = np.zeros_like(stage.light.environment)
    sky[:32, :32, 0] = sky[:32, 32:64, 1] = sky[:32, 64:96, 2] = 3
    stage = replace(stage, light=replace(stage.light, environment=sky))
    view = capture(sedan, camera, stage.light, stage.backdrop)
    ours, traced = (
        x[:, view.mask == 1].mean(1)
        for x in (view.shade(), PathTracer(sedan, None).render(camera, stage))
    )
    assert torch.allclose(ours, traced, atol=0.08) and ours.std() > 0.08


def test_evaluate_and_destruction_take_it(tmp_path, winning):
    run, victim = camolab.generate(tmp_path / "run", **winning), {"victim": winning["victim"]}
    metrics = camolab.evaluate(run.folder, tmp_path / "e", renderer="mitsuba", **victim).metrics
    assert (metrics["rendering"], metrics["clean"]["accuracy"], metrics["result"]["accuracy"]) == (
        "mitsuba",
        1,
        0,
    )
    assert metrics["result"]["vehicle_score"] != run.metrics["result"]["vehicle_score"]
    (row,) = camolab.destruction(run.folder, tmp_path / "d", transform="mitsuba", **victim).metrics[
        "rows"
    ]
    assert (row["transform"], row["eligible"], row["destruction_rate"]) == ("mitsuba", 6, 0)
