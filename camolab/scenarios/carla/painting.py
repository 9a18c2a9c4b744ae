"""CARLA's runtime texture call. It reports success when nothing changed, so pixels decide."""

from typing import Any

import cv2
import numpy as np

from camolab.errors import InputError
from camolab.images import to_picture, to_tensor
from camolab.renderer import Vehicle
from camolab.scenarios.carla.frames import DARK, LIGHT, Pixels
from camolab.scenarios.carla.lighting import match_exposure
from camolab.scenarios.carla.session import import_carla
from camolab.scenarios.carla.stand import Stand
from camolab.scenarios.carla.views import LEAST_OVERLAP, composite, overlap

_WIDEST = 1024
_LEAST_CHANGE, _LEAST_CHANGED, _LEAST_LIKENESS = 25, 0.8, 0.7
_EDITOR = "take the editor's route, with camolab carla export"


def apply_texture(stand: Stand, name: str, texture: np.ndarray, *, flip: bool = False) -> None:
    """Send an ``(H, W, 3)`` uint8 texture to one copy. The client takes it a texel at a time."""
    carla = import_carla()
    if not stand.objects[name]:
        raise InputError(f"The engine lists no object to paint for this --blueprint; {_EDITOR}.")
    if texture.shape[1] > _WIDEST:
        size = _WIDEST, round(len(texture) * _WIDEST / texture.shape[1])
        texture = cv2.resize(texture, size, interpolation=cv2.INTER_AREA)
    message = carla.TextureColor(texture.shape[1], len(texture))
    for y, row in enumerate(texture[:: -1 if flip else 1].tolist()):
        for x, colour in enumerate(row):
            message.set(x, y, carla.Color(*colour, 255))
    world = stand.session.world
    world.apply_color_texture_to_objects(
        stand.objects[name], carla.MaterialParameter.Diffuse, message
    )


def prove_painting(stand: Stand, vehicle: Vehicle) -> dict[str, Any]:
    """Check that textures show on the body, and land where our layout puts them.

    Two greys must change the body. A chart must then match our own render of it, one way up or
    the other, which also says whether to ``flip`` the rows.
    """
    name, camera = next(iter(stand.actors)), stand.camera(1.4 * stand.size[0], 35, 50)
    cells = np.random.default_rng(0).integers(DARK, LIGHT, (12, 16, 3), np.uint8)
    chart = cells.repeat(8, 0).repeat(8, 1)
    exposures = []
    for texture in (np.full_like(cells, DARK), np.full_like(cells, LIGHT), chart):
        apply_texture(stand, name, texture)
        exposures.append(stand.expose(camera, name))
    dark, light, shown = (exposure.rgb for exposure in exposures)
    mask = stand.mask(camera, exposures[1])
    view, ours = composite(
        vehicle, camera, Pixels({"dark": dark, "light": light}, mask, exposures[1].depth)
    )
    if (fit := overlap(ours, mask)) < LEAST_OVERLAP:
        raise InputError(f"The engine's vehicle is not the run's (IoU {fit:.2f}); {_EDITOR}.")
    body = view.paint_mask.numpy() * mask > 0
    change = (light.astype(int) - match_exposure(dark, light, mask)).mean(2)
    changed = float((change[body] > _LEAST_CHANGE).mean()) if body.any() else 0.0
    if changed < _LEAST_CHANGED:
        raise InputError(
            f"The server accepted a texture for {', '.join(stand.objects[name])}, but only "
            f"{changed:.0%} of the body changed; {_EDITOR}."
        )
    likeness = [
        np.corrcoef(
            to_picture(view.shade(to_tensor(one.copy()).contiguous()))[body].ravel(),
            shown[body].ravel(),
        )[0, 1]
        for one in (chart, chart[::-1])
    ]
    if not max(likeness) >= _LEAST_LIKENESS:
        raise InputError(
            f"The engine's mesh has other texture coordinates than the run's; {_EDITOR}."
        )
    return {
        "changed_share": changed,
        "likeness": float(max(likeness)),
        "flip": bool(np.argmax(likeness)),
    }
