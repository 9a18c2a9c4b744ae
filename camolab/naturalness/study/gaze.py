"""From an eye tracker's fixations to gaze maps, and the PAN study's two measures of those."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
from torch import Tensor

from camolab.errors import InputError
from camolab.naturalness.backbones import INPUT_SIZE
from camolab.naturalness.datasets import IMAGE_HEADINGS
from camolab.naturalness.study.responses import Rater
from camolab.spreadsheet import FileIndex, Row, find_header, read_rows

_SPREAD = 0.035
_X, _Y = (tuple(f"{p}{axis}" for p in ("", "fixation", "gaze", "fixationpoint")) for axis in "xy")


def read_fixations(
    path: Path, raters: Sequence[Rater], images: Collection[str], size: int
) -> dict[str, np.ndarray]:
    """For each image, ``(N, 3)`` x and y as shares of its side, and duration.

    Only the fixations of ``raters`` count. A row names its image, or gives a time at which that
    rater had one on show.

    Args:
        size: the images' side, for coordinates in pixels.
    """
    header, rows = find_header(read_rows(path), path, _X)
    x, y, image = header.find(_X), header.find(_Y), header.find(IMAGE_HEADINGS)
    rater = header.find(("rater", "participant", "subject"))
    time = header.find(("time", "timestamp", "start"))
    duration = header.find(("duration", "fixationduration"))
    if x is None or y is None or rater is None or (image is None and time is None):
        raise InputError(f"{path} needs columns rater, x, y, and image or time; add them.")
    index, by_number = FileIndex(images), {one.number: one for one in raters}

    def subject(row: Row, who: Rater) -> str | None:
        if image is not None:
            return index.look_up(row, image)
        assert time is not None
        moment = row.number(time)
        trial = who.trials[bisect_right(who.trials, moment, key=lambda t: t.shown_at) - 1]
        is_shown = trial.kind == "rating" and trial.shown_at <= moment <= trial.hidden_at
        return trial.image if is_shown else None

    found = defaultdict(list)
    for row in (row for row in rows if row[x] and row[y]):  # Trackers leave blinks empty.
        who = by_number.get(int(row.number(rater)))
        if who is not None and (name := subject(row, who)):
            found[name].append(
                [row.number(x), row.number(y), 1 if duration is None else row.number(duration)]
            )
    if not found:
        raise InputError(
            f"No row of {path} falls on an image that a kept rater saw; check its rater numbers, "
            "and its file names or times (milliseconds since 1970)."
        )
    places = np.vstack(list(found.values()))[:, :2]
    unit = 1 if np.median(np.abs(places)) <= 1 else size
    if _inside(places / unit).mean() < 0.7:
        raise InputError(
            f"Many fixations in {path} fall outside the picture; give x and y from its top left, "
            f"as shares of its side or in its {size} pixels, not the screen's."
        )
    scaled = {name: np.divide(rows, (unit, unit, 1)) for name, rows in found.items()}
    return {name: points[_inside(points[:, :2])] for name, points in scaled.items()}


def _inside(places: np.ndarray) -> np.ndarray:
    return np.abs(places - 0.5).max(1) <= 0.5


def gaze_map(fixations: np.ndarray) -> np.ndarray:
    """``(224, 224)`` with a peak of 1: a Gaussian on each fixation, weighted by its duration."""
    centres = (np.arange(INPUT_SIZE) + 0.5) / INPUT_SIZE
    across, down = np.exp(-0.5 * ((centres - fixations.T[:2, :, None]) / _SPREAD) ** 2)
    heat = (down * fixations[:, 2:].clip(0)).T @ across
    return (heat / max(heat.max(), 1e-30)).astype(np.float32)


def gaze_measures(gaze: Tensor, masks: Tensor | None) -> dict[str, np.ndarray]:
    """``(N,)`` values, NaN for an image with no gaze. Each map is first scaled to a mean of 1.

    Centralisation is the map's standard deviation. Focus is the share of it on the vehicle.
    """
    heat = gaze.flatten(1).float()
    heat /= heat.mean(1, keepdim=True)
    measures = {"centralisation": heat.std(1).numpy()}
    if masks is not None:
        focus = (heat * masks.flatten(1)).mean(1).numpy()
        measures["focus"] = np.where(masks.flatten(1).any(1), focus, np.nan)
    return measures
