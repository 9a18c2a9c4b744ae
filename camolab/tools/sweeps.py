"""Tables and plots of accuracy against ε, and of destruction rate against a transform."""

from collections.abc import Sequence
from typing import Any

from camolab.scenarios.distortions import KINDS, Distortion
from camolab.tools.charts import Curve, Panel, curves_chart
from camolab.tools.report import Section

Row = dict[str, Any]
MEANING = "The share of successful attacks that a transform undoes (95% interval), of how many."


def percent(rate: float, interval: Sequence[float]) -> str:
    return f"{rate:.1%} ({interval[0]:.0%} to {interval[1]:.0%})"


def rate_text(figures: Row) -> str:
    if not figures["eligible"]:
        return "undefined"
    return f"{percent(figures['destruction_rate'], figures['interval'])} of {figures['eligible']}"


def accuracy_section(metrics: Row) -> Section:
    """From ``clean``, ``rows``, ``images`` and ``victim``."""
    clean = metrics["clean"] | {"method": "clean", "eps": 0}
    table = [["Method", "ε", "Top-1 (95% interval)", "Top-5 (95% interval)"]]
    for row in (clean, *metrics["rows"]):
        cells = (percent(row[k], row[f"{k}_interval"]) for k in ("top1", "top5"))
        table.append([row["method"], str(row["eps"]), *cells])
    panels = []
    for key, title in (("top1", "Top-1"), ("top5", "Top-5")):
        curves: dict[str, Curve] = {}
        for row in metrics["rows"]:
            curve = curves.setdefault(row["method"], [(0, clean[key], clean[f"{key}_interval"])])
            curve.append((row["eps"], row[key], row[f"{key}_interval"]))
        panels.append(Panel(title, "ε (levels)", curves))
    title = f"Accuracy of {metrics['victim']} on {metrics['images']} images"
    return Section(title, table=table, chart=curves_chart(panels, "Accuracy (%)"))


def destruction_table(rows: Sequence[Row]) -> list[list[str]]:
    table = [
        ["Transform", "Method", "ε", "Top-1", "Top-5", "Prefiltered top-1", "Prefiltered top-5"]
    ]
    for row in rows:
        cases = row, row["top5"], row["prefiltered"], row["prefiltered"]["top5"]
        table.append([row["transform"], row["method"], str(row["eps"]), *map(rate_text, cases)])
    return table


def destruction_chart(rows: Sequence[Row], distortions: Sequence[Distortion]) -> bytes:
    """A panel for each kind: against its amount where that was swept, and otherwise against ε."""
    panels = []
    for kind in dict.fromkeys(one.kind for one in distortions):
        amounts = {one.name: one.amount for one in distortions if one.kind == kind}
        mine = [row for row in rows if row["transform"] in amounts]
        is_sweep = len(amounts) > 1 or (kind in KINDS and mine[0]["eps"] is None)
        largest = {row["method"]: row["eps"] for row in mine}
        curves: dict[str, Curve] = {}
        for row in mine:
            if is_sweep and row["eps"] != largest[row["method"]]:
                continue
            label = str(row.get("victim", row["method"]))
            label += f", ε {row['eps']}" if is_sweep and row["eps"] else ""
            place = amounts[row["transform"]] if is_sweep else row["eps"]
            for name, figures in ((label, row), (f"{label}, top-5", row.get("top5"))):
                if figures and figures["eligible"]:
                    point = place or 0, figures["destruction_rate"], figures["interval"]
                    curves.setdefault(name, []).append(point)
        title = kind if is_sweep else mine[0]["transform"]
        panels.append(Panel(title, KINDS[kind].unit if is_sweep else "ε (levels)", curves))
    return curves_chart(panels, "Destruction rate (%)")
