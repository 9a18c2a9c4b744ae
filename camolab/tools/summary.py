"""Results in words and rows, shared by the terminal and the report."""

from typing import Any

PAINT_TITLES = {"clean": "Clean", "random": "Random paint", "result": "Result"}
PROXY_NOTE = "Proxy: trained on labels from a formula. No person rated its training images."
RENDERINGS = {
    "camolab": "Drawn by camolab's renderer.",
    "mitsuba": "Path-traced by Mitsuba.",
    "composited": "Composited: camolab drew the paint into stored frames, and the engine did not.",
    "in-engine": "In-engine: CARLA drew the paint.",
}
_LABEL_KEYS = "labels", "held_out_labels"


def table(metrics: dict[str, Any], victim: dict[str, Any]) -> list[list[str]]:
    """A header and one row for each paint, for one entry of ``metrics["victims"]``."""
    model, is_detector = metrics["naturalness_model"], "ap50" in victim["result"]
    rate = "detection_rate" if is_detector else "accuracy"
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
    for paint, title in PAINT_TITLES.items():
        figures = victim[paint]
        low, high = figures[f"{rate}_interval"]
        rows.append(
            [
                title,
                f"{figures[rate]:.1%} ({low:.0%} to {high:.0%})",
                *(format(figures[key], ".2f" if key == "ap50" else ".1%") for key in extras),
                f"{figures['naturalness']:.2f}",
                f"{figures['naturalness_held_out']:.2f}",
            ]
        )
    return rows


def cautions(metrics: dict[str, Any]) -> list[str]:
    """What a reader must know before quoting the figures."""
    notes = list(metrics.get("notes", ()))
    floor = metrics.get("naturalness_floor")
    if floor and not floor["held"]:
        notes.append(
            f"The naturalness floor of {floor['floor']:g} could not be held: the result scores "
            f"{metrics['result']['naturalness']:.2f} ({metrics['naturalness_model']['labels']}) "
            "on the test views. Try more --steps, or a lower floor."
        )
    for victim in metrics.get("victims", ()):
        clean = victim["clean"].get("detection_rate", victim["clean"].get("accuracy"))
        if clean < 0.5:
            notes.append(
                f"{victim['name']} sees the clean vehicle in only {clean:.0%} of views, "
                "so a low figure for the result says little."
            )
    return notes


def describe(metrics: dict[str, Any]) -> str:
    """Any command's metrics, for a terminal."""
    lines = []
    for victim in metrics.get("victims", ()):
        lines.append(
            f"{victim['name']}, {metrics['views']} unseen views at {metrics['image_size']} px. "
            + RENDERINGS[metrics["rendering"]]
        )
        lines += _aligned(table(metrics, victim))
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
