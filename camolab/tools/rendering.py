"""``camolab render``."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

import torch

from camolab.devices import choose_device
from camolab.files import PathLike
from camolab.images import save_image, to_picture
from camolab.renderer import Mipmap
from camolab.scenarios.carla.views import FrameViews
from camolab.tools import folders, resuming
from camolab.tools.folders import Result
from camolab.tools.inputs import Subject, judging_views, open_subject, open_vehicle
from camolab.tools.keywords import normalise
from camolab.tools.settings import RenderSettings


def render(
    source: PathLike | None = None,
    out: PathLike | None = None,
    *,
    resume: bool = False,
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
    with folders.claim(out, "render", resume=resume) as folder:
        resuming.check_free(folder, resume)
        if source is None:
            settings = RenderSettings(**values)
            subject = Subject(open_vehicle(settings), None)
        else:
            subject, settings = open_subject(source, RenderSettings, values)
        vehicle, moved = subject.vehicle, subject.displacement
        paint = None if subject.texture is None else Mipmap.from_texture(subject.texture.to(target))
        views = judging_views(settings, subject, target)

        def draw(indices: Sequence[int]) -> Iterator[dict[str, object]]:
            for index, plain in zip(indices, views.stream(indices), strict=True):
                shot = plain if moved is None else views.shoot(index, moved)
                name = f"{views.name(index)}.png"
                save_image(folder / "views" / name, to_picture(shot.view.shade(paint)))
                save_image(folder / "masks" / name, to_picture(shot.view.mask[None])[..., 0])
                yield {"file": name} | shot.describe()

        inputs = asdict(settings) | {"sha256": subject.fingerprint()}
        journal = resuming.open_journal(folder, "render", inputs, progress)
        frames = list(journal.results("rendering", len(views), draw, "view"))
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
