"""``report.html``: one file that needs no network."""

import io
import math
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from camolab.files import write_bytes, write_text
from camolab.tools import folders, summary
from camolab.tools.charts import breakdown_chart, frontier_chart, history_chart
from camolab.tools.folders import Result
from camolab.tools.tables import records_to_csv

_LARGEST_PICTURE = 1280, 1280


def build_report(
    metrics: dict[str, Any],
    views: Sequence[dict[str, Any]],
    examples: Sequence[np.ndarray],
    texture: np.ndarray | None,
    history: Sequence[dict[str, Any]],
    previews: Sequence[np.ndarray],
) -> str:
    """The page, from what a run's JSON files hold, and its pictures."""
    spans = {
        name: (math.floor(min(values) + 1e-6), math.ceil(max(values) - 1e-6))
        for name in ("distance", "pitch")
        for values in [[view[name] for view in views]]
    }
    model, curves, frontier = metrics["naturalness_model"], None, None
    if history:
        floor = metrics.get("naturalness_floor", {}).get("floor")
        curves = history_chart(history, floor, model["labels"])
    if previews:
        frontier = frontier_chart(metrics)
    return render_page(
        "report.html",
        metrics=metrics,
        views=views,
        examples=examples,
        texture=texture,
        curves=curves,
        spans=spans,
        frontier=frontier,
        previews=[picture[len(picture) // 2 :] for picture in previews],
        breakdowns=[breakdown_chart(views, i, spans) for i in range(len(metrics["victims"]))],
    )


@dataclass(frozen=True, eq=False)
class Section:
    """One part of a report. Its table goes to the terminal too, unless it is ``quiet``."""

    title: str
    note: str = ""
    table: list[list[str]] | None = None
    chart: bytes | None = None
    pictures: Sequence[tuple[str, np.ndarray]] = ()
    columns: int = 4
    quiet: bool = False


def publish_sections(
    folder: Path, command: str, metrics: dict[str, Any], sections: Sequence[Section]
) -> Result:
    """Write the report, its first chart, ``metrics["rows"]`` as CSV, and finish the folder."""
    notes = summary.notes(metrics)
    page = render_page("sections.html", command=command, notes=notes, sections=sections)
    write_text(folder / folders.REPORT, page)
    for chart in [section.chart for section in sections if section.chart][:1]:
        write_bytes(folder / "plot.svg", chart)
    if metrics.get("rows"):
        write_text(folder / "table.csv", records_to_csv(metrics["rows"]))
    tables = {one.title: one.table for one in sections if one.table and not one.quiet}
    return folders.finish(folder, command, metrics | {"tables": tables})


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
