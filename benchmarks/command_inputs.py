"""The files that commands.py times the commands on."""

import numpy as np
import torch
import torchvision
import trimesh

from camolab.files import read_json, write_json
from camolab.images import save_image
from camolab.naturalness.datasets import load_rated
from camolab.renderer import load_vehicle
from tests.photography import photograph, rasterise


def link(source, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(source)


def make_inputs(data, folder):
    link(data / "meshes/audi_etron", folder / "audi")
    photographs, frames = (sorted(data.glob(p)) for p in ("imagenet/images/*", "carla/test/*"))
    for count in (500, 5000):
        for index in range(count):
            photograph, frame = photographs[index % len(photographs)], frames[index % len(frames)]
            link(photograph, folder / f"images{count}/{index}.png")
            link(frame, folder / f"frames{count}/frames/{index}.npz")
            link(
                data / f"carla/masks/{frame.stem}.png", folder / f"frames{count}/masks/{index}.png"
            )
    mesh = load_vehicle("suv").mesh
    vertices, faces = mesh.vertices, mesh.faces
    for count in (50_000, 500_000):
        while len(faces) < count - 3:
            split = np.arange(min(len(faces), (count - len(faces)) // 3))
            vertices, faces = trimesh.remesh.subdivide(vertices, faces, split)
        trimesh.Trimesh(vertices, faces, process=False).export(folder / f"{count}.obj")
    for count in (50, 500):
        rows = "".join(f"images500/{index}.png,{1 + index % 5}\n" for index in range(count))
        (folder / f"rated{count}.csv").write_text(f"file,rating\n{rows}")
    weights = torchvision.models.resnet50().state_dict(prefix="encoder.")
    torch.save(weights | {"score_prototype.weight": torch.randn(5, 1000)}, folder / "best.pth")


def photograph_sheets(folder):
    random = np.random.default_rng(0)
    for index, page in enumerate(rasterise(next(folder.glob("sheets/sheets/*.pdf")))):
        save_image(folder / f"photos/{index}.jpg", photograph(page, random, side=4000))


def rate_study(folder):
    names = [image.path.name for image in load_rated(folder / "study", rated=False)]
    study = read_json(folder / "study/metrics.json")["study"]
    for rater in range(1, 21):
        ratings = np.arange(len(names)) % 4 + np.random.default_rng(rater).integers(
            1, 3, len(names)
        )
        trials = [
            {"image": name, "kind": "rating", "rating": rating, "shown_at": 0, "hidden_at": 1}
            for name, rating in zip(names, ratings.tolist(), strict=True)
        ]
        answers = {"format": 1, "study": study, "rater": rater, "trials": trials}
        write_json(folder / f"answers/{rater}.json", answers)


# What people would do with a named row's output, before the next row.
AFTER = {"sheets": photograph_sheets, "study": rate_study}
