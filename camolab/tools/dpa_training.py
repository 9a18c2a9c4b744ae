"""``camolab dpa train``."""

import copy
import hashlib
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn

from camolab.errors import InputError, check_choice
from camolab.files import PathLike
from camolab.naturalness import DPA, save_dpa
from camolab.naturalness.backbones import Backbone, load_backbone, load_encoder
from camolab.naturalness.baselines import load_scorer
from camolab.naturalness.datasets import load_rated
from camolab.naturalness.losses import ABLATIONS, Examples
from camolab.naturalness.model import Head
from camolab.naturalness.pan import has_official_splits
from camolab.naturalness.rated import SPLITS, RatedImage, decode, split_at_random, to_examples
from camolab.naturalness.storage import MODEL_FILE
from camolab.naturalness.training import HEAD_RECIPE, Recipe, Trainer, extract_features, seeded
from camolab.team import Team, join_team
from camolab.tools import folders, resuming
from camolab.tools.dpa_testing import compare_scorers
from camolab.tools.folders import Result
from camolab.tools.keywords import as_list, given_or_named, normalise, stored_names
from camolab.tools.report import Section, publish_sections
from camolab.tools.settings import TrainSettings


def train_dpa(
    data: PathLike | None = None,
    out: PathLike | None = None,
    *,
    resume: bool = False,
    device: str | torch.device | None = None,
    progress: bool = False,
    **given: Any,
) -> Result:
    """Train a naturalness model, keep its best epoch on validation, and test that.

    Args:
        data: PAN, PAN-phys, a table of ratings, or what ``study collect`` wrote.
        given: fields of :class:`~camolab.tools.settings.TrainSettings`. A ``baseline`` may also
            be a callable.
    """
    baselines = as_list(given["baseline"]) if "baseline" in given else None
    if baselines is not None:
        given["baseline"] = stored_names(baselines)
    values, _ = normalise(TrainSettings, given if data is None else given | {"data": data})
    team = join_team()
    target, progress = team.device(device), progress and team.leads
    with folders.claim(out, "dpa", resume=resume, team=team) as folder:
        start = team.lead(lambda: resuming.begin(folder, TrainSettings, values, resume))
        if start.finished:
            return start.finished
        settings = start.settings
        for ablation in settings.ablation:
            check_choice("--ablation", ablation, ABLATIONS)
        sources = given_or_named(settings.baseline, baselines, "--baseline")
        scorers = [load_scorer(source, target) for source in sources]
        parts = _split(settings)
        seen = [image.digest() for image in (*parts["train"], *parts["valid"])]
        ratings = [(i.name, i.split, i.score, i.distribution) for p in parts.values() for i in p]
        fingerprint = [hashlib.sha256(repr((seen, ratings)).encode()).hexdigest()]
        if start.fingerprints not in (None, fingerprint):
            raise InputError(f"The data have changed since {folder} began; choose another --out.")

        backbone, classifier = _backbone(settings, target)
        train, valid = (_examples(parts[s], backbone, team, progress) for s in ("train", "valid"))
        team.lead(lambda: resuming.write_settings(folder, settings, fingerprint))
        models, histories = {}, {}
        for index, ablation in enumerate(dict.fromkeys(settings.ablation)):
            recipe = _recipe(settings, ablation)
            trainer = Trainer(_network(backbone, classifier, recipe).to(target), recipe, team)
            checkpoint = folder / "checkpoints" / f"{ablation}.safetensors"
            trainer.fit(train, valid, checkpoint=checkpoint, progress=progress)
            best: Any = trainer.best
            provenance = {"recipe": asdict(recipe), "epoch": trainer.best_epoch, "trained_on": seen}
            provenance |= {"data": Path(settings.data).name, "started_from": settings.backbone}
            model = DPA(
                best[0] if backbone.is_own else backbone,
                best[-1],
                labels=settings.labels,
                provenance=provenance,
            )
            path = folder / (f"model-{ablation}.safetensors" if index else MODEL_FILE)
            team.lead(partial(save_dpa, model, path))
            models["DPA" if ablation == "full" else ablation] = model
            histories[ablation] = {"best_epoch": trainer.best_epoch, "epochs": trainer.history}

        def finish() -> Result:
            metrics, sections = compare_scorers(parts["test"], models, scorers, target, progress)
            if train.gaze is None:
                metrics["notes"].append("There is no gaze data, so the attention loss was off.")
            metrics |= {"splits": {split: len(part) for split, part in parts.items()}}
            metrics |= {"training": histories, "settings": asdict(settings)}
            return publish_sections(folder, "dpa train", metrics, [*sections, _epochs(histories)])

        return team.lead(finish)


def _split(settings: TrainSettings) -> dict[str, list[RatedImage]]:
    if not settings.data:
        raise InputError("DATA is missing; give rated images, or --resume a run.")
    lists = None if settings.splits in (None, "random") else Path(str(settings.splits))
    images = load_rated(Path(settings.data), splits=lists)
    is_split = any(image.split for image in images)
    if settings.splits is None and not is_split and has_official_splits(images):
        raise InputError(
            f"PAN's split lists are not in or beside {settings.data}; give --splits the data "
            "folder of its repository, or --splits random."
        )
    if settings.splits == "random" or not is_split:
        images = split_at_random(images, settings.seed)
    parts = {split: [image for image in images if image.split == split] for split in SPLITS}
    for split, part in parts.items():
        if len(part) < 3:
            raise InputError(
                f"The {split} split has {len(part)} images; give it 3 or more, or --splits random."
            )
    return parts


def _backbone(settings: TrainSettings, device: torch.device) -> tuple[Backbone, nn.Module | None]:
    backbone, classifier = (
        (load_backbone(settings.backbone), None)
        if settings.frozen
        else load_encoder(settings.backbone)
    )
    backbone.released_input = settings.preset == "released"
    return backbone.to(device), classifier


def _examples(images: list[RatedImage], backbone: Backbone, team: Team, progress: bool) -> Examples:
    part = team.part(len(images))
    paths = [image.path for image in images[part.rows]]
    inputs = decode(paths, antialias=not backbone.released_input, progress=progress)
    if not backbone.is_own:
        inputs = extract_features(backbone, inputs, progress=progress)
    return to_examples(images, part.whole(inputs))


def _recipe(settings: TrainSettings, ablation: str) -> Recipe:
    chosen = {
        name: getattr(settings, name) for name in ("epochs", "batch", "learning_rate", "seed")
    }
    return replace(
        HEAD_RECIPE if settings.frozen else Recipe(),
        ablation=ablation,
        released=settings.preset == "released",
        **{name: value for name, value in chosen.items() if value is not None},
    )


def _network(backbone: Backbone, classifier: nn.Module | None, recipe: Recipe) -> nn.Sequential:
    """As in the paper, a whole network's embedding starts as its ImageNet classifier."""
    regression = not ABLATIONS[recipe.ablation][0]
    with seeded(recipe.seed):
        if not backbone.is_own:
            return nn.Sequential(Head(backbone.channels, regression=regression))
        head = Head(backbone.channels, width=0, embedding=1000, regression=regression)
    if isinstance(classifier, nn.Linear) and classifier.weight.shape == head.embed.weight.shape:
        head.embed.load_state_dict(classifier.state_dict(), strict=False)
    return nn.Sequential(copy.deepcopy(backbone), head)


def _epochs(histories: dict[str, Any]) -> Section:
    table = [["Model", "Epoch", "Training loss", "Validation SROCC", "Kept"]]
    for name, history in histories.items():
        for epoch in history["epochs"]:
            srocc = "undefined" if epoch["srocc"] is None else f"{epoch['srocc']:.3f}"
            kept = "yes" * (epoch["epoch"] == history["best_epoch"])
            table.append([name, str(epoch["epoch"]), f"{epoch['loss']:.3f}", srocc, kept])
    return Section("Training", table=table, quiet=True)
