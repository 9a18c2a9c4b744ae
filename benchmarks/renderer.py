"""Time our renderer beside PyTorch3D's, on the same mesh, cameras and texture.

    micromamba create -y -p /tmp/pytorch3d -c conda-forge python=3.9 pytorch3d=0.7.4
    python benchmarks/renderer.py MESH --peer-python /tmp/pytorch3d/bin/python

Fresh: from a camera to a finished picture. Cached: from a texture to a picture and back to the
texture's gradient, with visibility already known. Both renderers use every core.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from camolab.renderer import Camera, capture, load_vehicle
from camolab.renderer.raster import visible_faces
from camolab.scenarios import Split, Street
from camolab.tools.settings import GenerateSettings

POSES = [(5, 10, 35), (8, 25, 160), (12, 40, 280)]

# Loading any network frees a large block, after which glibc keeps freed memory instead of paying
# page faults on every step. Both renderers are timed in that state.
np.ones(30_000_000, np.uint8)


def median_ms(work, repeats):
    work()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def time_ours(vehicle, camera, texture):
    stage = Street("noon").stage(camera, np.random.default_rng(0), Split.TEST)

    def fresh():
        return capture(vehicle, camera, stage.light, stage.backdrop).shade(texture.detach())

    def cached():
        return torch.autograd.grad(view.shade(texture).sum(), texture)

    view = capture(vehicle, camera, stage.light, stage.backdrop)
    # PyTorch3D has no antialiasing, so silhouettes are compared at one sample a pixel.
    seen = visible_faces(vehicle.mesh.vertices, vehicle.mesh.faces, camera, samples=1)
    return median_ms(fresh, 30), median_ms(cached, 60), seen >= 0


def time_peer(python, vehicle, cameras, texture):
    with tempfile.TemporaryDirectory() as folder:
        np.savez(
            f"{folder}/job.npz",
            vertices=vehicle.mesh.vertices,
            faces=vehicle.mesh.faces,
            uv=vehicle.layout.uv,
            texture=texture.detach().numpy(),
            rotations=[camera.rotation for camera in cameras],
            positions=[camera.position for camera in cameras],
            fov=cameras[0].fov,
            size=cameras[0].width,
        )
        subprocess.run([python, Path(__file__).with_name("pytorch3d_peer.py"), folder], check=True)
        return json.loads(Path(folder, "times.json").read_text()), np.load(f"{folder}/masks.npy")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mesh")
    parser.add_argument("--peer-python", required=True)
    parser.add_argument("--sizes", type=int, nargs="+", default=[224, 640])
    arguments = parser.parse_args()
    vehicle = load_vehicle(arguments.mesh)
    shape = vehicle.layout.texture_shape(GenerateSettings.texture_size)
    texture = torch.rand(3, *shape, requires_grad=True)
    print(
        "| Size | View | camolab | PyTorch3D | Ratio | Lowest silhouette IoU |\n" + "|---" * 6 + "|"
    )
    for size in arguments.sizes:
        cameras = [
            Camera.orbit(distance=d, pitch=p, yaw=y, target=vehicle.centre, width=size)
            for d, p, y in POSES
        ]
        fresh, cached, masks = zip(*(time_ours(vehicle, c, texture) for c in cameras), strict=True)
        peer, peer_masks = time_peer(arguments.peer_python, vehicle, cameras, texture)
        overlap = np.minimum(masks, peer_masks).sum((1, 2)) / np.maximum(masks, peer_masks).sum(
            (1, 2)
        )
        for name, times in (("fresh", fresh), ("cached", cached)):
            ours, theirs = statistics.mean(times), statistics.mean(peer[name])
            print(
                f"| {size}² | {name} | {ours:.1f} ms | {theirs:,.0f} ms "
                f"| {theirs / ours:.1f}× | {overlap.min():.4f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
