"""Results in words and rows, shared by the terminal and the report."""

from collections.abc import Iterator
from typing import Any

PAINT_TITLES = {"clean": "Clean", "random": "Random paint", "result": "Result"}
PROXY_NOTE = "Proxy: trained on labels from a formula. No person rated its training images."
RENDERINGS = {
    "camolab": "Drawn by camolab's renderer.",
    "mitsuba": "Path-traced by Mitsuba.",
    "composited": "Composited: camolab drew the paint into stored frames, and the engine did not.",
    "in-engine": "In-engine: CARLA drew the paint.",
}
_DISAGREEMENT = 0.25
_LABEL_KEYS = "labels", "held_out_labels"


def seen(figures: dict[str, Any]) -> tuple[float, list[float]]:
    """A detector's detection rate or a classifier's accuracy, and its interval."""
    key = "detection_rate" if "ap50" in figures else "accuracy"
    return figures[key], figures[f"{key}_interval"]


def table(metrics: dict[str, Any], victim: dict[str, Any]) -> list[list[str]]:
    """A header and one row for each paint, for one entry of ``metrics["victims"]``."""
    return _table(metrics, {title: victim[paint] for paint, title in PAINT_TITLES.items()})


def frontier_table(metrics: dict[str, Any]) -> list[list[str]]:
    points = metrics["frontier"]
    return _table(metrics, {f"Floor {point['floor']:g}": point["result"] for point in points})


def _table(metrics: dict[str, Any], paints: dict[str, dict[str, Any]]) -> list[list[str]]:
    model, is_detector = metrics["naturalness_model"], all("ap50" in f for f in paints.values())
    extras = {"ap50": "AP@0.5", "detected_as_anything": "As anything"} if is_detector else {}
    rows = [
        [
            "Paint",
            f"{'Detected' if is_detector else 'Accuracy'} (95% interval)",
            *extras.values(),
            f"Naturalness ({model['labels']})",
            f"Held out ({model['held_out_labels']})",
        ]
    ]
    for title, figures in paints.items():
        rate, (low, high) = seen(figures)
        rows.append(
            [
                title,
                f"{rate:.1%} ({low:.0%} to {high:.0%})",
                *(format(figures[key], ".2f" if key == "ap50" else ".1%") for key in extras),
                f"{figures['naturalness']:.2f}",
                f"{figures['naturalness_held_out']:.2f}",
            ]
        )
    return rows


def cautions(metrics: dict[str, Any]) -> list[str]:
    """What a reader must know before quoting the figures."""
    notes = list(metrics.get("notes", ()))
    if "target" in metrics:
        name, rate = metrics["target"]["name"], metrics["target"]["rate"]
        notes.append(f"The result is taken for the target, {name}, in {rate:.1%} of views.")
    if "result" in metrics:
        alone = metrics.get("naturalness_floor", {}) | {"result": metrics["result"]}
        for point in metrics.get("frontier", [alone]):
            notes += _naturalness_cautions(point, metrics["naturalness_model"])
    for victim in metrics.get("victims", ()):
        clean = seen(victim["clean"])[0]
        if clean < 0.5:
            notes.append(
                f"{victim['name']} sees the clean vehicle in only {clean:.0%} of views, "
                "so a low figure for the result says little."
            )
    return notes


def _naturalness_cautions(point: dict[str, Any], model: dict[str, str]) -> Iterator[str]:
    in_loop, held_out = (point["result"][key] for key in ("naturalness", "naturalness_held_out"))
    if not point.get("held", True):
        yield (
            f"The naturalness floor of {point['floor']:g} could not be held: the result scores "
            f"{in_loop:.2f} ({model['labels']}) on the test views. Try more --steps, or a lower "
            "floor."
        )
    if abs(in_loop - held_out) > _DISAGREEMENT:
        where = f" at the floor of {point['floor']:g}" if "floor" in point else ""
        yield (
            f"The judges part company{where}: {in_loop:.2f} in the loop ({model['labels']}) and "
            f"{held_out:.2f} held out ({model['held_out_labels']}). Go by the lower score, and by "
            "the pictures."
        )


def describe(metrics: dict[str, Any]) -> str:
    """Any command's metrics, for a terminal."""
    lines = []
    for victim in metrics.get("victims", ()):
        lines.append(
            f"{victim['name']}, {metrics['views']} unseen views at {metrics['image_size']} px. "
            + RENDERINGS[metrics["rendering"]]
        )
        lines += _aligned(table(metrics, victim))
    if "frontier" in metrics:
        lines += ["Each floor", *_aligned(frontier_table(metrics))]
    lines += _aligned(metrics.get("table", []))
    for title, rows in metrics.get("tables", {}).items():
        lines += [title, *_aligned(rows)]
    return "\n".join([*lines, *notes(metrics)])


def notes(metrics: dict[str, Any]) -> list[str]:
    models = [metrics.get("naturalness_model", {}), *metrics.get("rows", ())]
    is_proxy = any(model.get(key) == "proxy" for model in models for key in _LABEL_KEYS)
    return [*cautions(metrics), *[PROXY_NOTE] * is_proxy]


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
