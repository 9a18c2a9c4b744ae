import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from safetensors.torch import load_file

from camolab.images import read_image, save_image, to_picture
from camolab.team import Team
from tests.helpers import blobs
from tests.tools.team_script import run_all


def torchrun(*arguments):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launcher = (
        f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
    )
    return subprocess.run(
        [sys.executable, *launcher.split(), "-m", "tests.tools.team_script", *map(str, arguments)],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1)},
        capture_output=True,
        text=True,
        timeout=600,
    )


@pytest.mark.parametrize(("size", "total"), [(1, 4), (2, 3), (3, 8), (4, 2)])
def test_parts_cover_a_batch_once(size, total):
    parts = [Team(rank, size).part(total) for rank in range(size)]
    rows = [row for part in parts if part.weight for row in range(total)[part.rows]]
    assert rows == list(range(total)) and sum(part.weight for part in parts) == pytest.approx(1)
    assert all(range(total)[part.rows] for part in parts)


def test_two_processes_match_one_and_resume_after_a_kill(tmp_path, tiny_judges, tiny_features):
    rows = ["file,rating"]
    for index, picture in enumerate(to_picture(blobs(13))):
        save_image(tmp_path / "pictures" / f"{index:02}.png", picture)
        rows.append(f"pictures/{index:02}.png,{1.5 + index / 5}")
    (tmp_path / "ratings.csv").write_text("\n".join(rows))
    one, two = tmp_path / "one", tmp_path / "two"
    run_all(tmp_path, one)
    killed = torchrun(tmp_path, two, 4)
    assert killed.returncode and (two / "generate/checkpoint.safetensors").exists(), killed.stderr
    assert not (two / "generate/metrics.json").exists()
    resumed = torchrun(tmp_path, two)
    assert not resumed.returncode, resumed.stderr

    def both(name, read=lambda path: json.loads(path.read_text())):
        return read(one / name), read(two / name)

    for name in ("generate", "camou"):
        alone, shared = both(f"{name}/texture.png", read_image)
        assert alone.std() > 5 and abs(alone.astype(int) - shared).mean() < 0.1
        for alone, shared in zip(*(x["steps"] for x in both(f"{name}/history.json")), strict=True):
            assert shared == pytest.approx(alone, abs=1e-3)
    alone, shared = both("evaluate/metrics.json")
    assert shared["result"]["vehicle_score"] == pytest.approx(
        alone["result"]["vehicle_score"], 0.01
    )
    assert len(list((two / "evaluate/journal").glob("*.jsonl"))) == 2
    for name, key in (("compare", "table"), ("perturb", "rows")):
        alone, shared = both(f"{name}/metrics.json")
        assert alone[key] == shared[key]
    alone, shared = (x["training"]["full"]["epochs"] for x in both("dpa/metrics.json"))
    assert [e["loss"] for e in shared] == pytest.approx([e["loss"] for e in alone], 1e-3)
    alone, shared = both("dpa/checkpoints/full.safetensors", load_file)
    for key in (key for key in alone if key.startswith("network")):
        assert (alone[key] - shared[key]).abs().float().mean() < (
            2e-4 if "running" in key else 2e-5
        ), key
