"""``camolab render``."""

from dataclasses import asdict
from typing import Any

import torch
from tqdm import tqdm

from camolab.devices import choose_device
from camolab.files import PathLike
from camolab.images import save_image, to_picture
from camolab.renderer import Mipmap
from camolab.scenarios import load_scene
from camolab.tools import folders
from camolab.tools.folders import Result
from camolab.tools.inputs import Subject, normalise, open_subject, open_vehicle, open_views
from camolab.tools.settings import RenderSettings


def render(
    source: PathLike | None = None,
    out: PathLike | None = None,
    *,
    device: str | torch.device | None = None,
    progress: bool = False,
    **given: Any,
) -> Result:
    """Write the test views as ``views/*.png``, and their silhouettes as ``masks/*.png``.

    Args:
        source: a run, a texture or a painted mesh; None for the vehicle as it is.
        given: fields of :class:`~camolab.tools.settings.RenderSettings`.
    """
    values, _ = normalise(RenderSettings, given)
    target = choose_device(device)
    with folders.claim(out, "render") as folder:
        folders.refuse_to_overwrite(folder)
        if source is None:
            settings = RenderSettings(**values)
            subject = Subject(open_vehicle(settings), None)
        else:
            subject, settings = open_subject(source, RenderSettings, values)
        vehicle = subject.vehicle
        paint = None if subject.texture is None else Mipmap.from_texture(subject.texture.to(target))
        views = open_views(settings, vehicle, load_scene(settings.scene), device=target)
        frames = []
        for index in tqdm(range(len(views)), "rendering", unit="view", disable=not progress):
            shot = views.shoot(index, subject.displacement)
            name = f"{index:0{max(4, len(str(len(views))))}}.png"
            save_image(folder / "views" / name, to_picture(shot.view.shade(paint)))
            save_image(folder / "masks" / name, to_picture(shot.view.mask[None])[..., 0])
            frames.append({"file": name} | shot.describe())
        metrics = {
            "views": len(views),
            "vehicle_size_m": (vehicle.mesh.bounds[1] - vehicle.mesh.bounds[0]).tolist(),
            "layout": vehicle.layout.describe() | {"painted_share": vehicle.painted_share},
            "frames": frames,
            "settings": asdict(settings),
        }
        return folders.finish(folder, "render", metrics)
