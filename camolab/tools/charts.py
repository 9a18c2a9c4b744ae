"""The report's charts, as SVG."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.artist import setp
from matplotlib.figure import Figure

from camolab.tools.summary import PAINT_TITLES, seen

_COLOURS = {"clean": "#8a94a0", "random": "#e0a030", "result": "#1f6fb2"}


def breakdown_chart(
    views: Sequence[dict[str, Any]], victim: int, spans: Mapping[str, tuple[float, float]]
) -> bytes:
    """How often one victim saw the vehicle, by yaw, pitch and distance."""
    figure = Figure((11, 2.9), layout="constrained")
    panels = figure.subplots(1, 3, sharey=True, width_ratios=(2, 1.1, 1.1))
    factors = (
        ("yaw", "Yaw (°; 0 faces the front)", np.linspace(0, 360, 7)),
        ("pitch", "Pitch (°)", _thirds(*spans["pitch"])),
        ("distance", "Distance (m)", _thirds(*spans["distance"])),
    )
    for axes, (factor, title, edges) in zip(panels, factors, strict=True):
        bins = np.digitize([view[factor] for view in views], edges[1:-1])
        counts = np.bincount(bins, minlength=len(edges) - 1)
        places = np.arange(len(counts))
        for offset, (paint, label) in enumerate(PAINT_TITLES.items()):
            found = [view["victims"][victim][paint]["seen"] for view in views]
            rates = 100 * np.bincount(bins, found, len(counts)) / counts.clip(1)
            bars = axes.bar(
                places + (offset - 1) * 0.28, rates, 0.27, color=_COLOURS[paint], label=label
            )
            if paint == "result":
                axes.bar_label(
                    bars,
                    [f"{r:.0f}" if n else "" for r, n in zip(rates, counts, strict=True)],
                    fontsize=8,
                )
        ticks = [f"{edges[i]:.3g}–{edges[i + 1]:.3g}\nn = {counts[i]}" for i in places]
        axes.set_xticks(places, ticks, fontsize=8)
        axes.set(xlabel=title, ylim=(0, 108))
    panels[0].set_ylabel("Seen as a vehicle (%)")
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False
    )
    return _svg(figure)


def history_chart(history: Sequence[dict[str, Any]], floor: float | None, labels: str) -> bytes:
    titles = {
        "loss": "Loss",
        "belief": "Victim's belief in what is attacked",
        "naturalness": f"Naturalness ({labels})",
        "weight": "Weight of the naturalness term",
    }
    shown = [key for key in titles if history[0][key] is not None]
    figure = Figure((11, 2.6), layout="constrained")
    steps, window = np.arange(1, len(history) + 1), np.ones(max(len(history) // 15, 1))
    for axes, key in zip(figure.subplots(1, len(shown), squeeze=False)[0], shown, strict=True):
        values = np.array([record[key] for record in history], float)
        smooth = np.convolve(values, window, "same") / np.convolve(steps > 0, window, "same")
        axes.plot(steps, values, color=_COLOURS["result"], alpha=0.25, linewidth=0.8)
        axes.plot(steps, smooth, color=_COLOURS["result"])
        if key == "naturalness" and floor is not None:
            axes.axhline(floor, color=_COLOURS["random"], linestyle="--", label="floor")
            axes.legend(frameon=False)
        axes.set_title(titles[key], fontsize=10)
        axes.set_xlabel("Step")
    return _svg(figure)


def frontier_chart(metrics: dict[str, Any]) -> bytes:
    """How often the first victim saw each floor's paint, against both judges' scores."""
    figure, model = Figure((8, 4), layout="constrained"), metrics["naturalness_model"]
    axes = figure.subplots()
    points = sorted(metrics["frontier"], key=lambda point: point["floor"])
    rates, intervals = (100 * np.array([seen(p["result"])[i] for p in points]) for i in (0, 1))
    in_loop, held_out = (
        [point["result"][key] for point in points]
        for key in ("naturalness", "naturalness_held_out")
    )
    colour = _COLOURS["result"]
    axes.plot(in_loop, rates, "x--", color=colour, alpha=0.5, label=f"In loop ({model['labels']})")
    axes.plot(held_out, rates, "o-", color=colour, label=f"Held out ({model['held_out_labels']})")
    axes.vlines(held_out, *intervals.T, color=colour, alpha=0.25)
    named = [(f"floor {point['floor']:g}", point["result"]) for point in points]
    for paint in ("clean", "random"):
        figures = metrics[paint]
        axes.plot(
            figures["naturalness_held_out"], 100 * seen(figures)[0], "o", color=_COLOURS[paint]
        )
        named.append((paint, figures))
    for order, (name, figures) in enumerate(named):  # Staggered: floors can fall close together.
        place = figures["naturalness_held_out"], 100 * seen(figures)[0]
        axes.annotate(name, place, (5, (5, -12)[order % 2]), textcoords="offset points", fontsize=8)
    axes.set(xlabel="Naturalness", ylabel="Seen as a vehicle (%)", ylim=(-9, 108))
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    return _svg(figure)


def trade_off_chart(rows: Sequence[dict[str, Any]], victims: Sequence[str], labels: str) -> bytes:
    """How often each victim saw each paint, against the paint's held-out naturalness."""
    figure = Figure((min(6.5 * len(victims), 13), 4.8), layout="constrained")
    for index, axes in enumerate(figure.subplots(1, len(victims), squeeze=False)[0]):
        mine = sorted(
            (row for row in rows if row["victim"] == victims[index]),
            key=lambda row: row["rate"],
        )
        for order, row in enumerate(mine):
            x, y = row["naturalness_held_out"], 100 * row["rate"]
            colour = _COLOURS[
                {"method": "result", "extra": "random", "control": "clean"}[row["kind"]]
            ]
            axes.vlines(x, 100 * row["rate_low"], 100 * row["rate_high"], color=colour, alpha=0.25)
            axes.plot(x, y, "o", color=colour)
            # Names stand in a column beside the plot, since many points fall close together.
            axes.annotate(
                row["paint"],
                (x, y),
                (1.03, (order + 0.5) / len(mine)),
                textcoords="axes fraction",
                arrowprops={
                    "arrowstyle": "-",
                    "color": "#ccd2da",
                    "linewidth": 0.5,
                    "relpos": (0, 0.5),
                },
                va="center",
                fontsize=8,
                parse_math=False,
            )
        axes.set_title(victims[index], fontsize=10, parse_math=False)
        axes.set(
            xlabel=f"Held-out naturalness ({labels})",
            ylabel="Seen as a vehicle (%)",
            ylim=(-6, 106),
        )
    return _svg(figure)


Curve = list[tuple[float, float, Sequence[float]]]


@dataclass(frozen=True)
class Panel:
    """Named curves of (x, rate, interval). A name that ends in ``, top-5`` is drawn dashed."""

    title: str
    x_label: str
    curves: dict[str, Curve]


def curves_chart(panels: Sequence[Panel], y_label: str) -> bytes:
    columns = min(len(panels), 3)
    rows = -(-len(panels) // columns)
    figure = Figure((min(11, 5.5 * columns), 3.2 * rows + 0.4), layout="constrained")
    colours: dict[str, str] = {}
    legend = {}
    for index, panel in enumerate(panels):
        axes = figure.add_subplot(rows, columns, index + 1)
        for name, curve in panel.curves.items():
            x, rates, intervals = zip(*sorted(curve), strict=True)
            group = name.partition(", ")[0]
            colour = colours.setdefault(group, f"C{len(colours) % 10}")
            is_top5 = name.endswith(", top-5")
            style = "x--" if is_top5 else "o-"
            (line,) = axes.plot(x, np.multiply(rates, 100), style, color=colour, markersize=4)
            legend[group + ", top-5" * is_top5] = line
            if not is_top5:
                axes.vlines(x, *np.multiply(intervals, 100).T, color=colour, alpha=0.3)
        fixed = {name.split(", ")[1] for name in panel.curves if ", ε" in name}
        axes.set_title(", ".join([panel.title, *sorted(fixed)]), fontsize=10, parse_math=False)
        axes.set(xlabel=panel.x_label, ylabel="" if index % columns else y_label, ylim=(-3, 103))
    labels = [name.replace("$", r"\$") for name in legend]
    figure.legend(
        list(legend.values()), labels, loc="outside upper center", ncols=2 * columns, frameon=False
    )
    return _svg(figure)


def violin_chart(factors: Mapping[str, Mapping[str, np.ndarray]], title: str) -> bytes:
    """Scores at each level of each factor. The first factor has a row to itself."""
    first, *rest = factors
    rows = [[first] * 3, *([*rest[i : i + 3], ".", "."][:3] for i in range(0, len(rest), 3))]
    figure = Figure((11, 2.9 * len(rows)), layout="constrained")
    for factor, axes in figure.subplot_mosaic(rows).items():  # type: ignore[arg-type]
        groups = factors[factor]
        for place, values in enumerate(groups.values()):
            if np.ptp(values):
                body = axes.violinplot([values], [place], widths=0.8, showextrema=False)["bodies"]
                setp(body, facecolor=_COLOURS["result"], alpha=0.35)
            axes.plot(place, values.mean(), "o", color=_COLOURS["result"], markersize=4)
        axes.set_xticks(range(len(groups)), list(groups), fontsize=8, parse_math=False)
        axes.set_xlabel(factor, parse_math=False)
        axes.set(ylabel=title, ylim=(0.9, 5.1))
    return _svg(figure)


def _thirds(low: float, high: float) -> np.ndarray:
    return np.linspace(low, high, 4 if high > low else 2)


def _svg(figure: Figure) -> bytes:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    file = io.BytesIO()
    figure.savefig(file, format="svg", metadata={"Date": None})
    return file.getvalue()
