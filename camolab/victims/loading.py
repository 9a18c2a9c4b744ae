"""Turning ``--victim`` into a victim."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from camolab import hub
from camolab.devices import choose_device
from camolab.errors import InputError, first_line
from camolab.networks import Normalise, freeze
from camolab.user_code import import_reference, is_python_reference
from camolab.victims.base import Classifier, Detector, Victim, evaluation_mode
from camolab.victims.outputs import decode_queries, decode_records

# Ambulance, estate, cab, convertible, jeep, limousine, minibus, minivan, Model T, pickup,
# police van, racer and sports car; and the car's wheel, grille and mirror.
IMAGENET_VEHICLES = (407, 436, 468, 511, 609, 627, 654, 656, 661, 717, 734, 751, 817, 479, 581, 475)
_VEHICLE_NAMES = ("car", "truck", "bus")
_PROBE_SIZE = 224


def load_victim(
    source: str | nn.Module | Victim,
    *,
    vehicle_classes: Sequence[int] | None = None,
    device: torch.device | str | None = None,
) -> Victim:
    """A model ready to be attacked.

    Args:
        source: a timm or transformers hub id or folder; ``torchvision/NAME``; a module, as
            :func:`wrap_module` describes; or ``file.py:name`` or ``package.module:name``, where
            ``name`` is such a module or a function that returns one.
        vehicle_classes: the class numbers that count as the vehicle. By default, those named
            car, truck or bus, or ImageNet's cars for a classifier with 1,000 classes.
        device: where to put a model that is loaded here. A module stays where it is.
    """
    victim = _load(source, vehicle_classes, device)
    if not victim.vehicle_classes:
        raise InputError(f"{victim.name} names no car, truck or bus class; give --vehicle-classes.")
    return victim


def load_classifier(
    source: str | nn.Module | Victim, *, device: torch.device | str | None = None
) -> Classifier:
    """As :func:`load_victim`, for a classifier that need know nothing of vehicles."""
    victim = _load(source, None, device)
    if not isinstance(victim, Classifier):
        raise InputError(f"{victim.name} is a detector; give --victim a classifier.")
    return victim


def _load(
    source: str | nn.Module | Victim,
    vehicle_classes: Sequence[int] | None,
    device: torch.device | str | None,
) -> Victim:
    if isinstance(source, Victim):
        return replace(source, vehicle_classes=vehicle_classes) if vehicle_classes else source
    if isinstance(source, nn.Module):
        return wrap_module(source, vehicle_classes=vehicle_classes)
    target = choose_device(device)
    if is_python_reference(source):
        victim = replace(_load(_import(source), vehicle_classes, target), name=source)
    elif source.startswith("torchvision/"):
        victim = _torchvision_detector(source, vehicle_classes)
    elif Path(source).is_file():
        raise InputError(
            f"--victim {source} is a file; give FILE.py:NAME, where the function NAME builds "
            "your model and loads its weights."
        )
    elif "pretrained_cfg" in hub.read_config(source):
        victim = _timm_classifier(source, vehicle_classes)
    else:
        victim = _transformers_model(source, vehicle_classes)
    victim.module.to(target)
    return victim


def wrap_module(
    module: nn.Module, *, vehicle_classes: Sequence[int] | None = None, name: str | None = None
) -> Victim:
    """The user's own model, which must take RGB images in [0, 1] and normalise them itself.

    It may return ``(B, C)`` logits, or torchvision's list of ``boxes``, ``scores`` and
    ``labels``. These attributes are read if it has them: ``class_names``, ``vehicle_classes``,
    ``input_size`` and, for a detector, ``takes_crops``.
    """
    name = name or type(module).__name__
    size = getattr(module, "input_size", None)
    size = (size, size) if isinstance(size, int) else size and tuple(size)[-2:]
    shape = 1, 3, *(size or (_PROBE_SIZE, _PROBE_SIZE))
    try:
        with torch.no_grad(), evaluation_mode(module):
            device = next(module.parameters(), torch.empty(0)).device
            output = module(torch.full(shape, 0.5, device=device))
    except Exception as error:
        raise InputError(
            f"{name} failed on a {shape} image ({first_line(error)}); "
            "if it needs one size, set its input_size attribute."
        ) from error
    names = tuple(getattr(module, "class_names", ()))
    chosen = vehicle_classes or getattr(module, "vehicle_classes", None)
    if isinstance(output, Tensor) and output.ndim == 2:
        if output.min() >= 0 and abs(float(output.sum()) - 1) < 1e-4:
            raise InputError(f"{name} returns probabilities; remove its softmax and return logits.")
        return _classifier(module, name, names, output.shape[1], size or shape[2:], chosen)
    if isinstance(output, list | tuple) and all(
        isinstance(record, Mapping) and {"boxes", "scores", "labels"} <= set(record)
        for record in output
    ):
        from torchvision.models.detection import FasterRCNN_ResNet50_FPN_Weights as Coco

        heads = (getattr(part, "num_classes", None) for part in module.modules())
        predictor = getattr(getattr(module, "roi_heads", None), "box_predictor", None)
        is_coco = 91 in heads or (predictor is not None and predictor.cls_score.out_features == 91)
        names = names or (tuple(Coco.DEFAULT.meta["categories"]) if is_coco else ())
        return Detector(
            module=module,
            name=name,
            class_names=names,
            vehicle_classes=_vehicle_classes(name, names, chosen),
            input_size=size,
            decode=decode_records,
            takes_crops=getattr(module, "takes_crops", False),
        )
    raise InputError(
        f"{name} returned a {type(output).__name__}; return (batch, classes) logits, or a list "
        "of dicts with boxes, scores and labels."
    )


def _vehicle_classes(
    name: str, names: Sequence[str], chosen: Sequence[int] | None
) -> tuple[int, ...]:
    found = chosen or [i for i, label in enumerate(names) if label.lower() in _VEHICLE_NAMES]
    if any(index < 0 or (names and index >= len(names)) for index in found):
        raise InputError(f"--vehicle-classes must be among {name}'s classes, numbered from 0.")
    return tuple(found)


def _classifier(
    module: nn.Module,
    name: str,
    names: Sequence[str],
    count: int,
    size: Sequence[int],
    chosen: Sequence[int] | None,
) -> Classifier:
    if count == 1000 and not chosen and not set(names) & set(_VEHICLE_NAMES):
        from torchvision.models import ResNet18_Weights

        chosen, names = IMAGENET_VEHICLES, names or ResNet18_Weights.DEFAULT.meta["categories"]
    names = tuple(names) or tuple(f"class {index}" for index in range(count))
    return Classifier(
        module=module,
        name=name,
        class_names=names,
        vehicle_classes=_vehicle_classes(name, names, chosen),
        input_size=(size[0], size[1]),
    )


def _import(reference: str) -> nn.Module | Victim:
    found = import_reference(
        reference, "--victim", lambda one: one if isinstance(one, nn.Module | Victim) else one()
    )
    if not isinstance(found, nn.Module | Victim):
        raise InputError(
            f"--victim {reference} gave a {type(found).__name__}; return a torch module."
        )
    return found


def _torchvision_detector(name: str, chosen: Sequence[int] | None) -> Victim:
    from torchvision import models

    key, known = name.removeprefix("torchvision/"), models.list_models(models.detection)
    if key not in known:
        raise InputError(f"{name} is not a torchvision detector; choose from {', '.join(known)}.")
    weights = models.get_model_weights(key).DEFAULT
    with hub.fetching(name):
        module = models.get_model(key, weights=weights).eval().requires_grad_(False)
    module.class_names = weights.meta["categories"]
    return wrap_module(module, vehicle_classes=chosen, name=name)


def _timm_classifier(name: str, chosen: Sequence[int] | None) -> Classifier:
    network: Any = hub.load_timm(name)
    config = network.pretrained_cfg
    module = nn.Sequential(Normalise(config["mean"], config["std"]), network)
    freeze(module, torch.zeros(1, *config["input_size"]))
    names = config.get("label_names") or ()
    return _classifier(module, name, names, network.num_classes, config["input_size"][1:], chosen)


class _Logits(nn.Module):
    def forward(self, output: Any) -> Tensor:
        return output.logits


def _drop_masks(part: nn.Module, args: tuple, kwargs: dict[str, Any]) -> tuple[tuple, dict]:
    """We never pad. To find that out from a mask, the model would have to wait for the GPU."""
    return args, {k: None if k.endswith("attention_mask") else v for k, v in kwargs.items()}


def _transformers_model(name: str, chosen: Sequence[int] | None) -> Victim:
    architecture = " ".join(hub.read_config(name).get("architectures") or ())
    task = next((t for t in ("ObjectDetection", "ImageClassification") if t in architecture), None)
    if task is None:
        raise InputError(
            f"{name} is neither a detector nor an image classifier; choose one that is."
        )
    network = hub.load_transformers(f"AutoModelFor{task}", name, dtype=torch.float32)
    processor = hub.load_transformers("AutoImageProcessor", name)
    names = [network.config.id2label[index] for index in range(network.config.num_labels)]
    scaling = (
        (processor.image_mean, processor.image_std) if processor.do_normalize else ([0.0], [1.0])
    )
    module = nn.Sequential(Normalise(*scaling), network)
    sizes = dict(getattr(processor, "crop_size", None) or processor.size)
    size = (sizes["height"], sizes["width"]) if sizes.get("height") else None
    if task == "ImageClassification":
        size = size or (sizes["shortest_edge"],) * 2
        freeze(module.append(_Logits()), torch.zeros(1, 3, *size))
        return _classifier(module, name, names, len(names), size, chosen)
    if network.config.model_type == "detr":
        for part in (network.model.encoder, network.model.decoder):
            part.register_forward_pre_hook(_drop_masks, with_kwargs=True)
    example = torch.zeros(1, 3, *(size or (128, 128)))
    background = freeze(module, example)(example).logits.shape[-1] > len(names)
    return Detector(
        module=module,
        name=name,
        class_names=names,
        vehicle_classes=_vehicle_classes(name, names, chosen),
        input_size=size,
        decode=partial(decode_queries, background=background),
        takes_crops=size is None,
    )
