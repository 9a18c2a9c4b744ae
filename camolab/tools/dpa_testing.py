"""``camolab dpa test``, and the table that ``dpa train`` ends with."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from camolab.devices import choose_device, full_precision
from camolab.errors import InputError
from camolab.files import PathLike
from camolab.images import to_picture
from camolab.naturalness import DPA, load_dpa
from camolab.naturalness.agreement import agreement, gaze_similarity
from camolab.naturalness.baselines import Scorer, load_scorer
from camolab.naturalness.datasets import load_rated
from camolab.naturalness.overlay import overlay
from camolab.naturalness.rated import RatedImage, decode, read_maps
from camolab.tools import folders
from camolab.tools.folders import Result
from camolab.tools.keywords import as_list, normalise
from camolab.tools.report import Section, publish_sections
from camolab.tools.settings import TestSettings

_BATCH = 16
_SHOWN = 6
_FIGURES = "srocc", "plcc", "s_c"


def test_dpa(
    data: PathLike,
    out: PathLike | None = None,
    *,
    device: str | torch.device | None = None,
    progress: bool = False,
    **given: Any,
) -> Result:
    """Measure how well naturalness models, and other scorers, agree with ratings.

    Images that any of the models was trained or selected on are left out.

    Args:
        given: fields of :class:`~camolab.tools.settings.TestSettings`. A ``baseline`` may also be
            a callable.
    """
    baselines = as_list(given.pop("baseline", TestSettings.baseline))
    sources = as_list(given.pop("dpa", [None]))
    settings = TestSettings(**normalise(TestSettings, given)[0])
    target = choose_device(device)
    with folders.claim(out, "test") as folder:
        folders.refuse_to_overwrite(folder)
        images = load_rated(Path(data), splits=Path(settings.splits) if settings.splits else None)
        split = settings.split or ("test" if any(image.split for image in images) else "all")
        images = [image for image in images if split in ("all", image.split)]
        models = {str(source or "DPA"): load_dpa(source, device=target) for source in sources}
        seen = {d for model in models.values() for d in model.provenance.get("trained_on", ())}
        unseen = [image for image in images if not seen or image.digest() not in seen]
        if len(unseen) < 3:
            raise InputError(
                f"{len(unseen)} images of --split {split} are new to the model; give 3 or more."
            )
        scorers = [load_scorer(source, target) for source in baselines]
        metrics, sections = compare_scorers(unseen, models, scorers, target, progress)
        if len(unseen) < len(images):
            metrics["notes"].append(f"Left out {len(images) - len(unseen)} training images.")
        if split == "all" and any("imported_from" in m.provenance for m in models.values()):
            metrics["notes"].append("The authors' model was trained on PAN's training split.")
        return publish_sections(folder, "dpa test", metrics | {"split": split}, sections)


def explain_all(
    model: DPA, pictures: Tensor, device: torch.device, progress: bool
) -> tuple[np.ndarray, Tensor]:
    """Scores and attention maps of uint8 pictures that :func:`decode` made for this model."""
    batches = tqdm(pictures.split(_BATCH), "scoring", unit="batch", disable=not progress)
    with full_precision():
        scores, _, maps = zip(*(model.explain(b.to(device) / 255) for b in batches), strict=True)
    return torch.cat(scores).cpu().numpy(), torch.cat(maps).cpu()


def compare_scorers(
    images: Sequence[RatedImage],
    models: Mapping[str, DPA],
    scorers: Sequence[Scorer],
    device: torch.device,
    progress: bool,
) -> tuple[dict[str, Any], list[Section]]:
    paths, groups = [image.path for image in images], [image.baseline for image in images]
    truth, gaze = np.array([i.score for i in images]), read_maps([i.gaze for i in images])
    styles = {not model.backbone.released_input for model in models.values()}
    styles |= {True} if scorers else set()
    pictures = {style: decode(paths, antialias=style, progress=progress) for style in styles}
    rows, notes, galleries = [], [], []
    for name, model in models.items():
        inputs = pictures[not model.backbone.released_input]
        scores, attention = explain_all(model, inputs, device, progress)
        similarity = None if gaze is None else gaze_similarity(attention, gaze)
        label = {"scorer": name, "labels": model.labels}
        rows.append(label | agreement(scores, truth, groups, similarity))
        galleries.append(
            _gallery(f"{name} ({model.labels})", images, inputs, scores, attention, gaze)
        )

    known = list(dict.fromkeys(image.reference for image in images if image.reference))
    has_references = all(image.reference for image in images)
    references = None
    if has_references and any(scorer.needs_reference for scorer in scorers):
        place = {path: index for index, path in enumerate(known)}
        references = decode(known, progress=progress)[
            [place[i.reference] for i in images if i.reference]
        ]
    for scorer in scorers:
        if scorer.needs_reference and references is None:
            notes.append(f"{scorer.name} was not run: it needs each image's view in clean paint.")
            continue
        inputs_of = [pictures[True]] + [references] * scorer.needs_reference
        with torch.no_grad():
            batches = zip(*(x.split(_BATCH) for x in inputs_of if x is not None), strict=True)
            values = [scorer.score(*(x.to(device) / 255 for x in batch)).cpu() for batch in batches]
        figures = agreement(torch.cat(values).numpy(), truth, groups, None)
        rows.append({"scorer": scorer.name, "labels": None} | figures)

    first = next(iter(models.values()))
    about = {"labels": first.labels, "backbone": first.backbone.name}
    metrics = {key: rows[0][key] for key in _FIGURES} | {"naturalness_model": about}
    return metrics | {"images": len(images), "rows": rows, "notes": notes}, _tables(
        rows
    ) + galleries


def _tables(rows: Sequence[dict[str, Any]]) -> list[Section]:
    def cells(figures: dict[str, Any]) -> list[str]:
        return ["" if figures[key] is None else f"{figures[key]:.3f}" for key in _FIGURES]

    titles = ["SROCC", "PLCC", "S_C"]
    overall = [["Scorer", *titles, *(f"{title}, mean of baselines" for title in titles)]]
    each = [["Scorer", "Baseline", "Images", *titles]]
    for row in rows:
        name = row["scorer"] + (f" ({row['labels']})" if row["labels"] else "")
        overall.append([name, *cells(row), *cells(row["baseline_mean"])])
        each += [
            [name, k, str(one["images"]), *cells(one)] for k, one in row["by_baseline"].items()
        ]
    note = "S_C is the cosine between attention and gaze. An empty cell is undefined."
    return [
        Section(f"Agreement on {rows[0]['images']} unseen images", note, overall),
        Section("By baseline", table=each, quiet=True),
    ]


def _gallery(
    name: str,
    images: Sequence[RatedImage],
    pictures: Tensor,
    scores: np.ndarray,
    attention: Tensor,
    gaze: Tensor | None,
) -> Section:
    shown = []
    for index in range(0, len(images), -(-len(images) // _SHOWN)):
        picture, image = to_picture(pictures[index] / 255), images[index]
        shown.append((f"{image.baseline}: rated {image.score:.2f}", picture))
        shown.append(
            (f"Attention; scored {scores[index]:.2f}", overlay(picture, attention[index].numpy()))
        )
        if gaze is not None:
            shown.append(("Gaze", overlay(picture, gaze[index].numpy())))
    return Section(f"Where {name} looks", pictures=shown, columns=6)
