"""Seeded properties of our parsers and metrics."""

import csv
import io

import numpy as np
import pytest
import trimesh

from camolab.errors import InputError
from camolab.evaluation.statistics import average_precision, wilson_interval
from camolab.naturalness.pickles import read_score
from camolab.renderer import load_vehicle
from camolab.renderer.loading import load_mesh
from camolab.renderer.paint_area import choose_paint_area
from camolab.renderer.storage import read_vehicle, save_vehicle
from camolab.scenarios.distortions import parse_distortions
from camolab.scenarios.paper.sheet import SheetCode
from camolab.spreadsheet import find_header, read_rows


def mutations(content, count=60):
    random = np.random.default_rng(0)
    for _ in range(count):
        start = random.integers(len(content))
        noise = bytes(random.choice(list(content + b"-/9 \n"), random.integers(4)).tolist())
        yield content[:start] + noise + content[start + random.choice([0, 1, 5, len(content)]) :]


def outcomes(read, path, content):
    """A damaged file is read, or refused with a message. Any other exception fails the test."""
    path.write_bytes(content)
    read(path)
    refusals = 0
    for damaged in mutations(content):
        path.write_bytes(damaged)
        try:
            read(path)
        except InputError:
            refusals += 1
    return refusals


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("suffix", ["obj", "ply", "stl", "glb"])
def test_damaged_meshes_never_crash(tmp_path, suffix):
    content = trimesh.creation.box((4, 2, 1.5)).export(file_type=suffix)
    content = content.encode() if isinstance(content, str) else content
    assert outcomes(load_mesh, tmp_path / f"car.{suffix}", content)


def test_damaged_stored_files_never_crash(tmp_path):
    trimesh.creation.box((4, 2, 1.5)).export(tmp_path / "box.stl")
    box = load_vehicle(tmp_path / "box.stl", up="z")
    save_vehicle(box, tmp_path / "a.npz")
    assert outcomes(read_vehicle, tmp_path / "b.npz", (tmp_path / "a.npz").read_bytes())
    np.save(tmp_path / "a.npy", {"score": 3.0, "score_distribution": np.full(5, 0.2)})
    assert outcomes(read_score, tmp_path / "b.npy", (tmp_path / "a.npy").read_bytes())

    def faces(path):
        return choose_paint_area(box.mesh, str(path), np.ones(12))

    assert outcomes(faces, tmp_path / "faces.txt", b"Faces\n1, 2\n11;12\n")


def test_any_table_reads_back_as_it_was_written(tmp_path):
    random = np.random.default_rng(0)
    for _ in range(100):
        separator = random.choice([",", ";", "\t"])
        names = ["".join(random.choice(list('ab é,;"'), 6)).strip() + ".png" for _ in range(6)]
        numbers = random.uniform(1, 5, 6).round(2)
        written = [str(n).replace(".", random.choice([".", ","])) for n in numbers]
        rows = [[random.choice(["file", "FILE"]), "Rating"], *zip(names, written, strict=True)]
        rows.insert(random.integers(len(rows)), ["", ""])
        text = io.StringIO()
        writer = csv.writer(text, delimiter=separator, lineterminator=random.choice(["\n", "\r\n"]))
        writer.writerows([["My ratings"]] * random.integers(2) + rows)
        path = tmp_path / "a.csv"
        path.write_bytes(text.getvalue().encode(random.choice(["utf-8", "utf-8-sig"])))
        _, body = find_header(read_rows(path), path, ["file"])
        assert [(row[0], row.number(1)) for row in body] == list(zip(names, numbers, strict=True))


def test_damaged_codes_and_transforms_parse_or_are_refused():
    code = SheetCode("AB12", 1, 2, True, 600, (3, 4))
    for text in map(bytes.decode, mutations(str(code).encode())):
        parsed = SheetCode.parse(text)
        assert parsed is None or SheetCode.parse(str(parsed)) == parsed
    for text in map(bytes.decode, mutations(b"blur:1.5")):
        try:
            assert all(0 <= one.amount <= 20 for one in parse_distortions([text]))
        except InputError as error:
            assert "--transform" in str(error)


def test_intervals_hold_their_rate_and_narrow_with_trials():
    random = np.random.default_rng(0)
    for trials in random.integers(1, 500, 200).tolist():
        hits = int(random.integers(trials + 1))
        (low, high), (inner_low, inner_high) = (
            wilson_interval(k * hits, k * trials) for k in (1, 4)
        )
        assert 0 <= low <= inner_low <= hits / trials <= inner_high <= high <= 1


def test_average_precision_is_bounded_by_recall_and_ignores_order():
    random = np.random.default_rng(0)
    for _ in range(100):
        images = [
            [(random.random(), random.random() < 0.5) for _ in range(random.integers(4))]
            for _ in range(8)
        ]
        value = average_precision(images)
        recall = np.mean([any(hit for _, hit in boxes) for boxes in images])
        assert 0 <= value <= recall + 1e-9
        assert average_precision([boxes[::-1] for boxes in images[::-1]]) == pytest.approx(value)
        assert average_precision([[*images[0], (2, False)], *images[1:]]) <= value + 1e-9
