"""The real client library, against the stand-in server."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import torch

import camolab
from camolab.images import read_image, to_picture
from camolab.scenarios import load_scene
from camolab.scenarios.carla.frames import Frame
from camolab.scenarios.carla.views import FrameViews

pytest.importorskip("carla")
msgpack = pytest.importorskip("msgpack")

ROOT = Path(__file__).parents[2]
POSES = "--distances 6 --pitches 20,90 --yaws 0,90,200 --size 128 --fov 60 --settle 0"
VICTIM = "tests.helpers:GreenClassifier"


class StandIn:
    def __init__(self, port):
        self.port = port

    def call(self, method, *arguments):
        with socket.create_connection(("127.0.0.1", self.port)) as link:
            link.sendall(msgpack.packb([0, 1, method, [[False], *arguments]]))
            return next(msgpack.Unpacker(link.makefile("rb", 0)))[3][0][1]

    def start(self, text, out):
        arguments = f"{text} --host 127.0.0.1 --port {self.port}".split()
        command = [
            sys.executable,
            "-m",
            "tests.carla_server.client",
            "carla",
            *arguments,
            "--out",
            out,
        ]
        return subprocess.Popen(command, cwd=ROOT, stderr=subprocess.PIPE, text=True)

    def run(self, text, out, **faults):
        """The exit status, and the last line of complaint."""
        if faults:
            self.call("reset", faults)
        process = self.start(text, out)
        errors = process.communicate(timeout=120)[1]
        assert "Traceback" not in errors, errors
        return process.returncode, ["", *errors.splitlines()][-1]

    def is_as_found(self):
        report = self.call("report")
        return report["actors"] == 0 and report["restored"]


@contextmanager
def serving():
    command = [sys.executable, "-m", "tests.carla_server.server"]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE) as process:
        try:
            yield StandIn(int(process.stdout.readline()))
        finally:
            process.kill()


@pytest.fixture(scope="module")
def shared_server():
    with serving() as server:
        yield server


@pytest.fixture
def server(shared_server):
    shared_server.call("reset", {})
    return shared_server


@pytest.fixture(scope="module")
def captured(shared_server, tmp_path_factory):
    out = tmp_path_factory.mktemp("capture")
    shared_server.call("reset", {})
    status, message = shared_server.run(f"capture {POSES} --spawn 0,2 --weather ClearNoon", out)
    assert status == 0 and shared_server.is_as_found(), message
    return out


def same_frames(folder, reference):
    paths = sorted(folder.glob("frames/*.npz"))
    pairs = [(Frame(p).pixels(), Frame(reference / "frames" / p.name).pixels()) for p in paths]
    assert all(np.array_equal(a.pictures[k], b.pictures[k]) for a, b in pairs for k in b.pictures)
    return len(paths)


def test_capture_generate_evaluate(captured, tmp_path, winning):
    options = winning | {"scene": captured, "size": 128, "views": 40}
    run = camolab.generate(tmp_path / "run", **options)
    assert (run.metrics["rendering"], run.metrics["views"]) == ("composited", 4)
    assert run.metrics["result"]["accuracy"] == 0 < run.metrics["clean"]["accuracy"]
    moved = tmp_path / "moved"
    moved.symlink_to(captured)
    again = camolab.evaluate(run.folder, tmp_path / "again", scene=moved, victim=winning["victim"])
    assert again.metrics["result"] == run.metrics["result"]


def test_measured_light_predicts_the_engine_and_respects_occluders(captured, sedan, tmp_path):
    views = FrameViews(sedan, load_scene(captured).for_judging(()), count=99, size=128)
    assert min(views.overlaps(tmp_path / "overlay.png").values()) > 0.93
    for index, frame in enumerate(views.frames):
        pixels, view = frame.pixels(), views[index].view
        drawn = to_picture(view.shade(torch.full((3, 4, 4), 225 / 255)))
        assert np.abs(drawn.astype(int) - pixels.pictures["light"]).max() <= 2
        green = to_picture(view.shade(torch.tensor([0.1, 0.9, 0.1])[:, None, None].repeat(1, 4, 4)))
        changed = np.abs(green.astype(int) - drawn).max(2) > 40
        assert changed[pixels.mask > 0].mean() > 0.3 and not changed[pixels.mask == 0].any()
    behind_the_post = [frame.name for frame in views.frames].index("spawn002-ClearNoon-00001")
    assert (
        views[behind_the_post].view.mask.numpy() - views.frames[behind_the_post].pixels().mask > 0.9
    ).sum() > 100


@pytest.mark.parametrize("faults", [{"late": True, "lag": True}, {"dropped": True}])
def test_late_lost_and_stale_images_are_recovered(server, captured, tmp_path, faults):
    status, _ = server.run(f"capture {POSES} --spawn 0,1", tmp_path, blocked=[1], **faults)
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert status == 0 and metrics["retakes"] > 0 and metrics["blocked"] == [1]
    assert same_frames(tmp_path, captured) == 6 and server.is_as_found()


@pytest.mark.parametrize(
    ("faults", "cause"),
    [({"version": "0.9.15"}, "0.9.15"), ({"blocked": [0]}, "blocked"), ({"blind": True}, "missed")],
)
def test_a_fault_is_named_and_leaves_nothing_behind(server, tmp_path, faults, cause):
    status, message = server.run(f"capture {POSES} --timeout 0.7", tmp_path, **faults)
    assert status == 2 and cause in message and server.is_as_found()
    assert ("get_episode_info" in server.call("report")["calls"]) == ("version" not in faults)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_capture_is_cleaned_up_and_resumed(server, captured, tmp_path, ending):
    server.call("reset", {"slow": 0.15})
    with server.start(f"capture {POSES}", tmp_path) as process:
        while not list(tmp_path.glob("frames/*.npz")) and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(ending)
        process.communicate(timeout=60)
    assert (
        server.is_as_found() == (ending != signal.SIGKILL) and same_frames(tmp_path, captured) < 6
    )
    assert server.run("capture --resume", tmp_path)[0] == 0
    assert same_frames(tmp_path, captured) == 6 and server.is_as_found()


def test_a_server_that_dies_loses_no_finished_frame(server, captured, tmp_path):
    with serving() as doomed:
        status, message = doomed.run(f"capture {POSES} --timeout 1", tmp_path, die_after=14)
    assert status == 2 and "did not answer" in message and 0 < same_frames(tmp_path, captured) < 6
    assert server.run("capture --resume", tmp_path)[0] == 0
    assert same_frames(tmp_path, captured) == 6 and server.is_as_found()


def test_runtime_painting_is_proved_by_pixels(server, tmp_path, quick):
    run = camolab.generate(tmp_path / "run", **quick | {"method": "eot"})
    command = f"evaluate {run.folder} {POSES} --victim {VICTIM} --device cpu"
    status, message = server.run(command, tmp_path / "ignored", ignore_textures=True)
    assert status == 2 and "0% of the body changed" in message and server.is_as_found()
    assert server.run(command, tmp_path / "shown", flip_textures=True)[0] == 0
    metrics = json.loads((tmp_path / "shown/metrics.json").read_text())
    assert metrics["rendering"] == "in-engine" and metrics["proof"]["flip"] and server.is_as_found()
    assert (metrics["clean"]["accuracy"], metrics["result"]["accuracy"]) == (1, 0)


def test_the_export_for_unreal(tmp_path, quick, sedan):
    run = camolab.generate(tmp_path / "run", **quick | {"steps": 1})
    folder = camolab.export_to_unreal(run.folder, tmp_path / "unreal").folder
    lines = (folder / "vehicle.obj").read_text().splitlines()
    points = np.array([line.split()[1:4] for line in lines if line.startswith("v ")], float)
    assert np.allclose([points.min(0), points.max(0)], 100 * sedan.mesh.bounds, atol=0.01)
    assert {read_image(path).shape for path in folder.glob("texture*.png")} == {(2048, 2048, 3)}


@pytest.mark.skipif("CAMOLAB_CARLA" not in os.environ, reason="set CAMOLAB_CARLA=HOST:PORT")
def test_your_own_real_server(tmp_path):
    host, port = os.environ["CAMOLAB_CARLA"].split(":")
    arguments = f"carla capture --pitches 20 --distances 7 --host {host} --port {port}".split()
    subprocess.run([sys.executable, "-m", "camolab", *arguments, "--out", tmp_path], check=True)
    for path in tmp_path.glob("frames/*.npz"):
        pixels = Frame(path).pixels()
        on_the_car = pixels.mask > 0
        assert 0.005 < on_the_car.mean() < 0.5 and 4 < np.median(pixels.depth[on_the_car]) < 8
        assert (
            pixels.pictures["light"][on_the_car].mean() > pixels.pictures["dark"][on_the_car].mean()
        )
