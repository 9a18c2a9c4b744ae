"""A comparison's tables, plot and report, from the cells that ``compare`` stored."""

from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from camolab.evaluation.statistics import wilson_interval
from camolab.files import write_bytes, write_text
from camolab.images import read_image
from camolab.tools import folders, summary
from camolab.tools.charts import trade_off_chart
from camolab.tools.report import render_page
from camolab.tools.tables import records_to_csv, to_csv, to_latex, to_markdown

Cell = dict[str, Any]
_MEANS = "vehicle_score", "ap50", "detected_as_anything", "naturalness", "naturalness_held_out"


def write_comparison(folder: Path, cells: list[Cell], victims: list[str]) -> dict[str, Any]:
    """Write the files, and return the figures for ``metrics.json``."""
    groups: dict[tuple[str, int | None], list[Cell]] = {}
    for cell in cells:
        groups.setdefault((cell["paint"], cell["attacked"]), []).append(cell)
    rows = []
    for index, victim in enumerate(victims):
        random = _pool(groups["random", None], index)["rate"]
        for (_, attacked), group in groups.items():
            if attacked in (None, index):
                row = {"victim": victim} | _pool(group, index)
                rows.append(
                    row
                    | {"beats_random": None if row["kind"] == "control" else row["rate"] < random}
                )
    transfer: list[dict[str, Any]] = [
        {"method": paint, "attacked": victims[attacked]}
        | {"rates": {victim: _pool(group, i)["rate"] for i, victim in enumerate(victims)}}
        for (paint, attacked), group in groups.items()
        if attacked is not None
    ]
    model = cells[0]["naturalness_model"]
    table, notes = (
        _table(rows, model),
        list(dict.fromkeys(n for cell in cells for n in cell["notes"])),
    )
    beneath = [*notes, summary.RENDERINGS[cells[0]["rendering"]], summary.PROXY_NOTE]
    matrix = [["Method", "Attacked", *victims]]
    matrix += [[row["method"], row["attacked"], *row["rates"].values()] for row in transfer]
    labelled = [
        row | {"naturalness_labels": model["labels"], "held_out_labels": model["held_out_labels"]}
        for row in rows
    ]
    write_text(folder / "table.csv", records_to_csv(labelled))
    write_text(folder / "table.md", to_markdown(table, beneath))
    write_text(folder / "table.tex", to_latex(table, beneath))
    write_text(folder / "transfer.csv", to_csv(matrix))
    plot = trade_off_chart(rows, victims, model["held_out_labels"])
    write_bytes(folder / "plot.svg", plot)
    gallery = [
        (
            paint if attacked is None else f"{paint} against {victims[attacked]}",
            read_image(folder / "cells" / group[0]["picture"]),
        )
        for (paint, attacked), group in groups.items()
    ]
    page = render_page(
        "comparison.html",
        table=table,
        notes=beneath,
        matrix=matrix,
        plot=plot,
        gallery=gallery,
        rows=rows,
    )
    write_text(folder / folders.REPORT, page)
    return {
        "naturalness_model": model,
        "rendering": cells[0]["rendering"],
        "rows": rows,
        "transfer": transfer,
        "table": table,
        "notes": notes,
    }


def _pool(group: list[Cell], victim: int) -> dict[str, Any]:
    """One paint's figures for one victim, over all its seeds."""
    results = [cell["results"][victim] for cell in group]
    rates = [summary.seen(result)[0] for result in results]
    views = sum(cell["views"] for cell in group)
    low, high = wilson_interval(round(fmean(rates) * views), views)
    return (
        {name: group[0][name] for name in ("paint", "kind", "queries", "painted_share")}
        | {
            "seeds": len(group),
            "views": views,
            "rate": fmean(rates),
            "rate_low": low,
            "rate_high": high,
        }
        | {"rate_deviation": stdev(rates) if len(rates) > 1 else None}
        | {
            key: fmean(result[key] for result in results) if key in results[0] else None
            for key in _MEANS
        }
    )


def _table(rows: list[dict[str, Any]], model: dict[str, str]) -> list[list[str]]:
    header = [
        "Victim",
        "Paint",
        "Seen (95% interval)",
        "Score",
        "AP@0.5",
        f"Naturalness ({model['labels']})",
    ]
    table = [[*header, f"Held out ({model['held_out_labels']})", "Beats random"]]
    for row in rows:
        spread = "" if row["rate_deviation"] is None else f" ± {100 * row['rate_deviation']:.0f}"
        table.append(
            [
                row["victim"],
                row["paint"],
                f"{row['rate']:.0%}{spread} ({row['rate_low']:.0%} to {row['rate_high']:.0%})",
                *(
                    "" if row[key] is None else f"{row[key]:.2f}"
                    for key in (*_MEANS[:2], *_MEANS[3:])
                ),
                {None: "", True: "yes", False: "no"}[row["beats_random"]],
            ]
        )
    return table
