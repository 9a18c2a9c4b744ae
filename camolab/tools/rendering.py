"""``camolab render``."""

from dataclasses import asdict
from typing import Any

import torch
from tqdm import tqdm

from camolab.devices import choose_device
from camolab.files import PathLike
from camolab.images import save_image, to_picture
from camolab.renderer import Mipmap
from camolab.scenarios.carla.views import FrameViews
from camolab.tools import folders
from camolab.tools.folders import Result
from camolab.tools.inputs import Subject, judging_views, normalise, open_subject, open_vehicle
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
        views = judging_views(settings, subject, target)
        frames = []
        for index in tqdm(range(len(views)), "rendering", unit="view", disable=not progress):
            shot = views.shoot(index, subject.displacement)
            name = f"{views.name(index)}.png"
            save_image(folder / "views" / name, to_picture(shot.view.shade(paint)))
            save_image(folder / "masks" / name, to_picture(shot.view.mask[None])[..., 0])
            frames.append({"file": name} | shot.describe())
        metrics: dict[str, Any] = {
            "views": len(views),
            "rendering": views.rendering,
            "vehicle_size_m": (vehicle.mesh.bounds[1] - vehicle.mesh.bounds[0]).tolist(),
            "layout": vehicle.layout.describe() | {"painted_share": vehicle.painted_share},
            "frames": frames,
            "settings": asdict(settings),
        }
        if isinstance(views, FrameViews):
            found = metrics["alignment"] = views.overlaps(
                folder / "alignment.png", count=len(views)
            )
            metrics["notes"] = [f"The lowest IoU with a frame's mask is {min(found.values()):.3f}."]
        return folders.finish(folder, "render", metrics)
