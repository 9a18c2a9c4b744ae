"""``camolab study analyse``."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from camolab.devices import choose_device
from camolab.files import PathLike
from camolab.images import find_images
from camolab.naturalness import load_dpa
from camolab.naturalness.agreement import correlations
from camolab.naturalness.datasets import load_rated
from camolab.naturalness.rated import RatedImage, decode, read_maps
from camolab.naturalness.study.factors import MAX_LEVELS, analyse_factor, group_by, mean_interval
from camolab.naturalness.study.gaze import gaze_measures
from camolab.spreadsheet import FileIndex
from camolab.tools import folders
from camolab.tools.charts import violin_chart
from camolab.tools.dpa_testing import explain_all
from camolab.tools.folders import Result
from camolab.tools.report import Section, publish_sections


def analyse_study(
    data: PathLike,
    out: PathLike | None = None,
    *,
    dpa: PathLike | None = None,
    masks: PathLike | None = None,
    device: str | torch.device | None = None,
    progress: bool = False,
) -> Result:
    """Mean opinion scores by each factor, with ANOVA, Tukey's test and the gaze measures.

    Args:
        data: what ``dpa train`` reads; or, with ``dpa``, a study that nobody has rated yet.
        dpa: analyse this model's scores in place of the ratings.
        masks: a folder of vehicle masks named as the images are, for data that has none.
    """
    target, images = choose_device(device), load_rated(Path(data), rated=dpa is None)
    if masks is not None:
        found = find_images([masks])
        index = FileIndex(found)
        names = (index.matches(str(Path(image.name).with_suffix(""))) for image in images)
        images = [
            replace(i, mask=found[n[0]] if len(n) == 1 else None)
            for i, n in zip(images, names, strict=True)
        ]
    with folders.claim(out, "analysis") as folder:
        folders.refuse_to_overwrite(folder)
        metrics: dict[str, Any] = {"notes": []}
        scores, title = np.array([image.score for image in images]), "MOS"
        if dpa is not None:
            model = load_dpa(dpa, device=target)
            paths, smooth = [image.path for image in images], not model.backbone.released_input
            pictures = decode(paths, antialias=smooth, progress=progress)
            scores, title = (
                explain_all(model, pictures, target, progress)[0],
                f"Score ({model.labels})",
            )
            metrics["naturalness_model"] = {"labels": model.labels, "backbone": model.backbone.name}

        grouped = {}
        for factor in images[0].factors:
            levels = [image.factors.get(factor, "") for image in images]
            if 1 < len(set(levels)) <= MAX_LEVELS:
                grouped[factor] = group_by(levels, scores)
            elif len(set(levels)) > 1:
                metrics["notes"].append(f"{factor} has over {MAX_LEVELS} levels, and was left out.")
        factors = {factor: analyse_factor(groups) for factor, groups in grouped.items()}
        metrics |= {"overall": mean_interval(scores), "factors": factors}
        metrics["rows"] = [
            {"factor": factor, "level": level} | figures
            for factor, result in factors.items()
            for level, figures in result["levels"].items()
        ]
        sections = _factor_sections(
            metrics, title, violin_chart(grouped, title) if grouped else None
        )
        metrics["gaze"] = _gaze(images, scores)
        if metrics["gaze"]:
            sections.append(_gaze_section(metrics["gaze"], title))
        if metrics["gaze"].keys() == {"centralisation"}:
            metrics["notes"].append("Gaze's focus on the vehicle needs its masks; give --masks.")
        return publish_sections(folder, "study analyse", metrics, sections)


def _gaze(images: Sequence[RatedImage], scores: np.ndarray) -> dict[str, Any]:
    gaze = read_maps([image.gaze for image in images])
    if gaze is None:
        return {}
    results = {}
    for name, values in gaze_measures(gaze, read_maps([image.mask for image in images])).items():
        known = np.isfinite(values)
        if known.any():
            baselines = [image.baseline for image, has in zip(images, known, strict=True) if has]
            groups = analyse_factor(group_by(baselines, values[known]))
            results[name] = correlations(values[known], scores[known]) | groups
    return results


def _mean(figures: dict[str, Any], key: str = "mean") -> str:
    bounds = " ({:.2f} to {:.2f})".format(*figures["interval"]) if figures["interval"] else ""
    return f"{figures[key]:.2f}{bounds}"


def _p(value: float) -> str:
    return "< 0.001" if value < 0.001 else f"{value:.3f}"


def _factor_sections(metrics: dict[str, Any], title: str, chart: bytes | None) -> list[Section]:
    means = [["Factor", "Level", "Images", f"{title} (95% interval)"]]
    for row in ({"factor": "all", "level": ""} | metrics["overall"], *metrics["rows"]):
        means.append([row["factor"], row["level"], str(row["images"]), _mean(row)])
    anova = [["Factor", "F", "Degrees of freedom", "p"]]
    tukey = [["Factor", "Levels", "Difference (95% interval)", "p"]]
    for factor, result in metrics["factors"].items():
        if test := result["anova"]:
            anova.append(
                [factor, f"{test['f']:.2f}", "{}, {}".format(*test["degrees"]), _p(test["p"])]
            )
        for pair in result["tukey"]:
            tukey.append(
                [factor, " − ".join(pair["levels"]), _mean(pair, "difference"), _p(pair["p"])]
            )
    return [
        Section(f"{title} by factor", "Each image counts once. Dots are means.", means, chart),
        Section("One-way ANOVA", table=anova),
        Section("Tukey's HSD", table=tukey, quiet=True),
    ]


def _gaze_section(gaze: dict[str, Any], title: str) -> Section:
    table = [["Measure", "Baseline", "Mean (95% interval)", f"SROCC with {title}, all images"]]
    for name, result in gaze.items():
        table.append(
            [name, "", "", "undefined" if result["srocc"] is None else f"{result['srocc']:.2f}"]
        )
        table += [[name, level, _mean(figures), ""] for level, figures in result["levels"].items()]
    note = (
        "Centralisation is a gaze map's deviation over its mean; focus is its share on the vehicle."
    )
    return Section("Gaze", note, table)
