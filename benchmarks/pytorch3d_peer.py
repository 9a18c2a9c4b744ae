"""PyTorch3D's half of ``renderer.py``. It runs in PyTorch3D's own environment, on Python 3.9."""

import json
import statistics
import sys
import time
from pathlib import Path

import numpy as np
import torch
from pytorch3d import renderer
from pytorch3d.structures import Meshes

np.ones(30_000_000, np.uint8)  # See renderer.py.
folder = Path(sys.argv[1])
job = np.load(folder / "job.npz")
size = int(job["size"])
vertices, faces = torch.tensor(job["vertices"]), torch.tensor(job["faces"])
uv = torch.tensor(job["uv"].reshape(-1, 2) * (1, -1) + (0, 1)).float()
texture = torch.tensor(job["texture"]).permute(1, 2, 0)[None].contiguous().requires_grad_()
mesh = Meshes([vertices], [faces])
mesh.textures = renderer.TexturesUV(texture, torch.arange(len(uv)).view(1, -1, 3), uv[None])
mesh.verts_normals_packed()


def measure(camera):
    shader = renderer.HardPhongShader(cameras=camera, lights=renderer.DirectionalLights())
    rasteriser = renderer.MeshRasterizer(camera, renderer.RasterizationSettings(image_size=size))
    start = time.perf_counter()
    with torch.no_grad():
        fragments = rasteriser(mesh)
        shader(fragments, mesh)
    fresh, cached = time.perf_counter() - start, []
    for _ in range(20):
        start = time.perf_counter()
        torch.autograd.grad(shader(fragments, mesh)[..., :3].sum(), texture)
        cached.append(time.perf_counter() - start)
    silhouette = (fragments.pix_to_face >= 0).view(size, size).numpy()
    return 1000 * fresh, 1000 * statistics.median(cached), silhouette


results = []
for index, rotation in enumerate(job["rotations"]):
    rotation = rotation * [[-1], [-1], [1]]  # Its cameras have x to the left and y up.
    pose = {"R": rotation.T, "T": -rotation @ job["positions"][index]}
    pose = {name: torch.tensor(value).float()[None] for name, value in pose.items()}
    results.append(
        measure(renderer.FoVPerspectiveCameras(fov=float(job["fov"]), znear=0.05, **pose))
    )
times = {"fresh": [result[0] for result in results], "cached": [result[1] for result in results]}
(folder / "times.json").write_text(json.dumps(times))
np.save(folder / "masks.npy", [result[2] for result in results])
