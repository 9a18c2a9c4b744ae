"""The stand-in's world: a flat road, a post, and box-lit copies of one mesh.

It works in CARLA's own left-handed coordinates, and borrows only a z-buffer from camolab.
"""

from dataclasses import dataclass, field

import numpy as np

from camolab.renderer import Camera, load_vehicle
from camolab.renderer.raster import rasterise

GROUND = 1.5
SPAWN_POINTS = [
    [[10, 20, GROUND + 0.6], [0, 30, 0]],
    [[-80, 5, GROUND + 0.3], [0, -100, 0]],
    [[60, -70, GROUND + 0.6], [0, 180, 0]],
]
# A post stands 3 m to the left of the last spawn point.
POST = np.array([[59.7, -66.9, GROUND], [60.3, -66.9, GROUND], [60.3, -66.9, 9], [59.7, -66.9, 9]])
ROAD, POLE, SKY, CAR = 1, 6, 11, 14
PIVOT = np.array([0.3, 0, 0])


@dataclass
class Actor:
    description: list
    pose: list
    stream: int = 0
    texture: np.ndarray | None = None
    attributes: dict = field(init=False)

    def __post_init__(self):
        self.attributes = {name: value for name, _, value in self.description[2]}

    @property
    def kind(self):
        return self.description[1]


def matrix(pose):
    (cp, cy, cr), (sp, sy, sr) = np.cos(np.radians(pose[1])), np.sin(np.radians(pose[1]))
    forward = cp * cy, cp * sy, sp
    right = cy * sp * sr - sy * cr, sy * sp * sr + cy * cr, -cp * sr
    up = -cy * sp * cr - sy * sr, -sy * sp * cr + cy * sr, cp * cr
    return np.column_stack([forward, right, up])


class Scenery:
    def __init__(self):
        self.vehicle = load_vehicle("sedan")
        mesh = self.vehicle.mesh
        self.vertices = mesh.vertices * (1, -1, 1) + PIVOT
        half = (mesh.bounds[1] - mesh.bounds[0]) / 2
        self.box = [(PIVOT + np.array([0, 0, half[2]])).tolist(), half.tolist(), [0, 0, 0]]
        self.colours = np.array([m.colour for m in mesh.materials])[mesh.material_ids]

    def draw(self, sensor, vehicles, weather, *, flipped=False):
        """BGRA bytes for each kind of camera at this sensor's pose."""
        size, fov = int(sensor.attributes["image_size_x"]), float(sensor.attributes["fov"])
        eye, turn = np.array(sensor.pose[0]), matrix(sensor.pose)
        lens = Camera(np.zeros(3), np.eye(3), fov, size, size)
        to_lens = turn[:, [1, 2, 0]] * (1, -1, 1)
        rays = lens.rays().reshape(3, -1).T
        world_rays = rays @ to_lens.T
        reach = np.where(world_rays[:, 2] < 0, (GROUND - eye[2]) / (world_rays[:, 2] - 1e-9), 1e9)
        depth = np.minimum(reach * rays[:, 2], 1000)
        is_road = depth < 1000
        sun = matrix([0, [weather[5], weather[4], 0]])[:, 0]
        colour = np.where(is_road[:, None], 0.15, (0.3, 0.45, 0.8))
        tags = np.column_stack([np.where(is_road, ROAD, SKY), np.zeros((size * size, 2))])

        def paint(vertices, faces, shade, tag):
            local = (vertices - eye) @ to_lens
            found = rasterise(local, faces, lens, samples=1)
            z = (local[faces[found.faces], 2] * found.barycentric).sum(1)
            near = z < depth[found.pixels]
            pixels = found.pixels[near]
            colour[pixels], depth[pixels], tags[pixels] = shade(found)[near], z[near], tag

        post = np.array([[0, 1, 2], [0, 2, 3]])
        paint(
            POST, post, lambda found: np.full((len(found.faces), 3), (0.5, 0.1, 0.1)), (POLE, 9, 0)
        )
        for number, actor in vehicles.items():
            if actor.pose[0][2] > GROUND - 5:
                placed = self.vertices @ matrix(actor.pose).T + actor.pose[0]
                shade = lambda found, actor=actor: self._shade(found, actor, sun, flipped)  # noqa: E731
                paint(placed, self.vehicle.mesh.faces, shade, (CAR, number * 7 % 256, 3))
        colour *= (0.2 / colour.mean()) ** 0.5  # Automatic exposure.
        code = (depth / 1000 * (2**24 - 1)).astype(int)
        pictures = {
            "rgb": (1.055 * colour.clip(0.003, 1) ** (1 / 2.4) - 0.055) * 255 + 0.5,
            "depth": np.column_stack([code & 255, code >> 8 & 255, code >> 16]),
            "instance_segmentation": tags,
        }
        return {
            k: np.pad(v[:, ::-1], ((0, 0), (0, 1))).astype(np.uint8).tobytes()
            for k, v in pictures.items()
        }

    def _shade(self, found, actor, sun, flipped):
        vehicle, weights = self.vehicle, found.barycentric[..., None]
        levels = np.array(actor.attributes.get("color", "200,200,200").split(","), float)
        if actor.texture is not None:
            height, width = actor.texture.shape[:2]
            u, v = (vehicle.layout.uv[found.faces] * weights).sum(1).clip(0, 0.9999).T
            levels = actor.texture[:: -1 if flipped else 1][
                (v * height).astype(int), (u * width).astype(int)
            ]
        body = ((levels / 255 + 0.055) / 1.055) ** 2.4
        albedo = np.where(vehicle.painted[found.faces, None], body, self.colours[found.faces] * 0.3)
        normals = (
            (vehicle.mesh.normals[found.faces] * weights).sum(1) * (1, -1, 1) @ matrix(actor.pose).T
        )
        return albedo * (0.45 + 0.45 * (normals @ sun).clip(0)[:, None] * (1, 0.9, 0.7)) + 0.01
