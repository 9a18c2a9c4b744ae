"""Generated data in PAN's layout, with a planted rule. It tests the trainer, and is not PAN."""

from itertools import product

import cv2
import numpy as np
import torch

from camolab.images import save_image


def pan_names(
    baselines=7, yaws=(-135, -90, -45, 0, 45, 90, 135, 180), pitches=(22.5, 45, 67.5, 90)
):
    levels = range(baselines), (0, 1), ("Dark", "Light"), pitches, yaws, (5, 8, 10)
    return [
        f"baseline{b}/background{g}/data{index % 96}-background{g}-pitch{pitch}-yaw{yaw}"
        f"-distance{distance}-luminance{light}-baseline{b}-seed{index % 10}.png"
        for index, (b, g, light, pitch, yaw, distance) in enumerate(product(*levels))
    ]


def write_planted(folder, splits, *, size=64):
    """A patch is rated by how red it is. Gaze rests on a blue disc, one of three that are idle.

    Args:
        splits: the file names in each of train, valid and test.
    """
    random = np.random.default_rng(0)
    for kind in ("score", "gaze"):
        (folder / "PAN" / kind).mkdir(parents=True)
    for split, names in splits.items():
        (folder / f"{split}_data_08_label.txt").write_text("\n".join(names) + "\n")
        for name in names:
            redness = random.uniform(0, 0.2 if name.startswith("baseline0") else 1)
            picture = random.integers(104, 117, (size, size, 3), np.uint8)
            places = random.permutation([[0.27, 0.27], [0.73, 0.27], [0.27, 0.73], [0.73, 0.73]])
            colours = (110 + 140 * redness, 110, 110), (40, 60, 240), (40, 220, 60), (20, 20, 20)
            disc = places[1]
            for centre, colour in zip(places, colours, strict=True):
                cv2.circle(picture, (centre * size).astype(int).tolist(), size // 5, colour, -1)
            save_image(folder / "PAN/image" / name, picture)
            across, down = np.exp(-(((np.arange(224) / 224 - disc[:, None]) / 0.15) ** 2))
            shares = np.exp(-0.5 * (np.arange(1, 6) - (3.9 - 1.8 * redness)) ** 2)
            shares /= shares.sum()
            record = {"score": shares @ np.arange(1, 6), "score_distribution": list(shares)}
            file = name.rpartition("/")[2] + ".npy"
            np.save(folder / "PAN/gaze" / file, np.outer(down, across).astype(np.float32))
            np.save(folder / "PAN/score" / file, record, allow_pickle=True)
    return folder / "PAN"


def slow_attention(rating, outputs, shares):
    """Grad-CAM with a whole backward pass for each level, as the authors' code does it."""
    rating.maps.retain_grad()
    weights = 0
    for level in range(5):
        rating.maps.grad = None
        outputs[:, level].sum().backward(retain_graph=True)
        weights = weights + shares[:, level, None].detach() * rating.maps.grad.mean((2, 3))
    return torch.einsum("bk,bkhw->bhw", weights, rating.maps).relu()
