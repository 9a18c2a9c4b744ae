"""One paint on a set of views, by either renderer."""

from collections.abc import Callable
from importlib.util import find_spec

from torch import Tensor

from camolab.errors import InputError
from camolab.evaluation.path_tracing import PathTracer
from camolab.renderer import Mipmap
from camolab.renderer.deformation import deform
from camolab.scenarios import Shot, ViewSet

Painter = Callable[[int, Shot], tuple[Tensor, Tensor]]


def check_renderer(views: ViewSet, renderer: str) -> None:
    if renderer == "mitsuba":
        if views.rendering != "camolab":
            raise InputError(
                "Mitsuba needs a sky and a sun, which frames lack; give --scene street."
            )
        if not find_spec("mitsuba"):
            raise InputError("Mitsuba is missing; install camolab's [mitsuba] extra.")


def open_painter(
    views: ViewSet,
    texture: Tensor | None,
    displacement: Tensor | None = None,
    *,
    renderer: str = "camolab",
) -> Painter:
    """From a view's number and its plain shot to a ``(3, H, W)`` picture and the vehicle's box."""
    check_renderer(views, renderer)
    paint = tracer = None
    if renderer == "mitsuba":
        vehicle = views.vehicle if displacement is None else deform(views.vehicle, displacement)
        tracer = PathTracer(vehicle, texture)
    elif texture is not None:
        paint = Mipmap.from_texture(texture.to(views.device).contiguous())

    def draw(index: int, shot: Shot) -> tuple[Tensor, Tensor]:
        view = (shot if displacement is None else views.shoot(index, displacement)).view
        if tracer is None:
            return view.shade(paint), view.box
        return tracer.render(*views.set_up(index)).to(views.device), view.box

    return draw
