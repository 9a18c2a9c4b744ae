"""``report.html``: one file that needs no network."""

import io
from base64 import b64encode
from collections.abc import Sequence
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from camolab.tools import summary
from camolab.tools.charts import breakdown_chart, history_chart

_LARGEST_PICTURE = 1280, 1280


def build_report(
    metrics: dict[str, Any],
    views: Sequence[dict[str, Any]],
    examples: Sequence[np.ndarray],
    texture: np.ndarray | None,
    history: Sequence[dict[str, Any]],
) -> str:
    """The page, from what ``metrics.json``, ``views.json`` and ``history.json`` hold."""
    settings = metrics["settings"]
    curves = None
    if history:
        curves = history_chart(
            history, settings["naturalness"], metrics["naturalness_model"]["labels"]
        )
    return render_page(
        "report.html",
        metrics=metrics,
        views=views,
        examples=examples,
        texture=texture,
        curves=curves,
        breakdowns=[breakdown_chart(views, i, settings) for i in range(len(metrics["victims"]))],
    )


def render_page(template: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader("camolab.tools"), autoescape=True, undefined=StrictUndefined
    )
    environment.filters |= {"jpeg": _jpeg_address, "svg": _svg_address}
    return environment.get_template(template).render(summary=summary, **values)


def _jpeg_address(picture: np.ndarray) -> str:
    image, file = Image.fromarray(picture), io.BytesIO()
    image.thumbnail(_LARGEST_PICTURE)
    image.save(file, "JPEG", quality=90, subsampling=0)
    return f"data:image/jpeg;base64,{b64encode(file.getvalue()).decode()}"


def _svg_address(chart: bytes) -> str:
    return f"data:image/svg+xml;base64,{b64encode(chart).decode()}"
