"""Every setting of every command, with its default and its help. It imports nothing heavy."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from camolab.errors import InputError, check_choice, check_range

_METHODS = (
    "livery",
    "eot",
    "camou",
    "meshadv",
    "meshadv-shape",
    "advcam",
    "upc",
    "das",
    "fca",
    "active",
)


def _setting(default: Any, help: str, metavar: str | None = None) -> Any:
    about = {"help": help, "metavar": metavar}
    if isinstance(default, dict):
        return field(default_factory=dict, metadata=about)
    return field(default=default, metadata=about)


@dataclass(frozen=True, kw_only=True)
class VehicleSettings:
    vehicle: str = _setting("sedan", "sedan, hatchback, suv, or an OBJ, GLB, PLY or STL file")
    paint: str = _setting(
        "full",
        "the paintable area: full, panels (bonnet,roof,doors), materials or a face list",
        "AREA",
    )
    units: str | None = _setting(None, "the mesh's m, cm, mm, in, ft, or metres per unit")
    up: str | None = _setting(None, "the mesh's up axis, such as y or -z", "AXIS")
    forward: str | None = _setting(None, "the axis that the mesh's nose points along", "AXIS")


@dataclass(frozen=True, kw_only=True)
class RenderSettings(VehicleSettings):
    scene: str = _setting("street", "street, street:TIME, or panoramas or photographs")
    views: int = _setting(40, "number of test views", "N")
    size: int = _setting(480, "width and height of the test views", "PIXELS")
    distance: tuple[float, float] = _setting((5.0, 15.0), "camera distance in metres", "MIN,MAX")
    pitch: tuple[float, float] = _setting((0.0, 45.0), "camera pitch in degrees", "MIN,MAX")
    fov: float = _setting(60.0, "field of view", "DEGREES")
    seed: int = _setting(0, "decides every random choice", "N")


@dataclass(frozen=True, kw_only=True)
class EvaluateSettings(RenderSettings):
    victim: tuple[str, ...] = _setting(
        ("facebook/detr-resnet-50",),
        "hub id, torchvision/NAME or FILE.py:NAME; repeat it or use commas for several",
        "MODEL",
    )
    vehicle_classes: tuple[int, ...] | None = _setting(
        None, "the victim's class numbers that count as the vehicle", "N,N"
    )
    dpa: str | None = _setting(
        None, "a naturalness model file instead of the bundled proxy", "MODEL"
    )
    renderer: str = _setting("camolab", "the renderer of the test views")

    def __post_init__(self) -> None:
        check_choice("--renderer", self.renderer, ["camolab"])
        if not self.victim:
            raise InputError("--victim is empty; name at least one model.")


@dataclass(frozen=True, kw_only=True)
class _OptimisationSettings(EvaluateSettings):
    naturalness: float | None = _setting(2.4, "the score to hold, from 1 to 5, or off", "FLOOR")
    steps: int = _setting(250, "optimisation steps", "N")
    batch: int = _setting(4, "views in each step", "N")
    train_views: int = _setting(192, "number of training views", "N")
    train_size: int = _setting(320, "longest side that a detector is shown in training", "PIXELS")
    texture_size: int = _setting(512, "width of the texture during optimisation", "TEXELS")
    cache_mb: int = _setting(1024, "memory for cached training views", "MB")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.naturalness is not None:
            check_range("--naturalness", self.naturalness, 1, 5)
        check_range("--steps", self.steps, 1, 1_000_000)
        check_range("--batch", self.batch, 1, 256)
        check_range("--train-views", self.train_views, 1, 100_000)
        check_range("--train-size", self.train_size, 32, 4096)
        check_range("--texture-size", self.texture_size, 32, 4096)
        check_range("--cache-mb", self.cache_mb, 0, 10**7)


@dataclass(frozen=True, kw_only=True)
class GenerateSettings(_OptimisationSettings):
    method: str = _setting("livery", ", ".join(_METHODS))
    option: dict[str, Any] = _setting(
        {}, "a setting of the method; repeat it for several", "NAME=VALUE"
    )


@dataclass(frozen=True, kw_only=True)
class CompareSettings(_OptimisationSettings):
    method: tuple[str, ...] = _setting(_METHODS, "the methods to compare", "A,B")
    option: dict[str, Any] = _setting({}, "a setting of one method", "METHOD.NAME=VALUE")
    naturalness: float | None = _setting(
        None, "a score for every method to hold (default: off)", "FLOOR"
    )
    seeds: int = _setting(1, "runs of each method, with seeds from --seed on", "N")
    extra: tuple[str, ...] = _setting((), "a run, texture or painted mesh to add as a row", "PATH")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("--seeds", self.seeds, 1, 100)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def pick(kind: type, values: Mapping[str, Any]) -> dict[str, Any]:
    """The entries of ``values`` that are settings of ``kind``, with JSON's lists as tuples."""
    names = {setting.name for setting in fields(kind)}
    return {k: tuple(v) if isinstance(v, list) else v for k, v in values.items() if k in names}
