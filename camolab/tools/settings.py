"""Every setting of every command, with its default and its help. It imports nothing heavy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar

from camolab.errors import InputError, check_choice, check_range
from camolab.home import default_dpa

LIST_TYPES = tuple[str, ...], tuple[int, ...], tuple[float, ...]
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


_GRIDS: dict[str, dict[str, Sequence[float]]] = {
    "pan": {"pitches": (22.5, 45, 67.5, 90), "yaws": range(0, 360, 45), "distances": (5, 8, 10)},
    "small": {"pitches": (22.5, 45), "yaws": (45, 90, 225), "distances": (5, 8)},
}
_THROUGH = "a transform for the attack to survive, such as print-photo or jpeg:50"
_DPA = "a naturalness model's file or folder, or proxy"
_VICTIM = "hub id, torchvision/NAME or FILE.py:NAME"


def _setting(default: Any, help: str, metavar: str | None = None) -> Any:
    about = {"help": help, "metavar": metavar}
    if callable(default):
        return field(default_factory=default, metadata=about)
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
    scene: str = _setting("street", "street, street:TIME, panoramas, photographs or CARLA frames")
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
        f"{_VICTIM}; repeat it or use commas for several",
        "MODEL",
    )
    vehicle_classes: tuple[int, ...] | None = _setting(
        None, "the victim's class numbers that count as the vehicle", "N,N"
    )
    dpa: str = _setting(default_dpa, f"{_DPA} (default: yours, or else the proxy)", "MODEL")
    renderer: str = _setting("camolab", "of the test views: camolab or mitsuba")

    def __post_init__(self) -> None:
        check_choice("--renderer", self.renderer, ("camolab", "mitsuba"))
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
    through: str | None = _setting(None, _THROUGH, "TRANSFORM")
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
    command: ClassVar = "generate"
    method: str = _setting("livery", ", ".join(_METHODS))
    option: dict[str, Any] = _setting(
        dict, "a setting of the method; repeat it for several", "NAME=VALUE"
    )


@dataclass(frozen=True, kw_only=True)
class CompareSettings(_OptimisationSettings):
    command: ClassVar = "compare"
    method: tuple[str, ...] = _setting(_METHODS, "the methods to compare", "A,B")
    option: dict[str, Any] = _setting(dict, "a setting of one method", "METHOD.NAME=VALUE")
    naturalness: float | None = _setting(
        None, "a score for every method to hold (default: off)", "FLOOR"
    )
    seeds: int = _setting(1, "runs of each method, with seeds from --seed on", "N")
    extra: tuple[str, ...] = _setting((), "a run, texture or painted mesh to add as a row", "PATH")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("--seeds", self.seeds, 1, 100)


@dataclass(frozen=True, kw_only=True)
class PerturbSettings:
    command: ClassVar = "perturb"
    images: tuple[str, ...] = ()
    method: tuple[str, ...] = _setting(("fgsm", "bim", "least-likely"), "the attacks", "A,B")
    eps: tuple[int, ...] = _setting((2, 4, 8, 16), "largest changes, in levels of 255", "N,N")
    victim: tuple[str, ...] = _setting(
        ("timm/inception_v3.tv_in1k",), "a classifier's hub id, or FILE.py:NAME", "MODEL"
    )
    labels: str | None = _setting(
        None, "a table of files and classes, or none (default: the folders' names, if any)", "CSV"
    )
    label_base: int | None = _setting(None, "the first class's number (default: checked)", "0|1")
    through: str | None = _setting(None, _THROUGH, "TRANSFORM")
    precision: str = _setting("auto", "of the iterative attacks' gradients: fp32, bf16 or auto")
    batch: int = _setting(4, "images attacked at once", "N")
    seed: int = _setting(0, "decides the random choices of --through", "N")

    def __post_init__(self) -> None:
        if not self.method or not self.eps:
            raise InputError("--method or --eps is empty; give at least one of each.")
        for eps in self.eps:
            if not isinstance(eps, int) or not 1 <= eps <= 255:
                raise InputError(f"--eps is {eps}; give whole levels from 1 to 255.")
        check_choice("--precision", self.precision, ("auto", "fp32", "bf16"))
        check_range("--label-base", self.label_base or 0, 0, 1)
        check_range("--batch", self.batch, 1, 4096)
        check_range("--seed", self.seed, 0, 2**32 - 1)


@dataclass(frozen=True, kw_only=True)
class _AttackChoice:
    method: tuple[str, ...] = _setting((), "only these of a perturb run's attacks", "A,B")
    eps: tuple[int, ...] = _setting((), "only these of its ε", "N,N")


@dataclass(frozen=True, kw_only=True)
class DestructionSettings(_AttackChoice):
    transform: tuple[str, ...] = _setting(
        ("brightness:20", "contrast:0.8", "blur:1", "noise:10", "jpeg:50", "print-photo"),
        "KIND:AMOUNT, KIND for a sweep, print-photo (simulated), mitsuba or carla:DIR",
        "A,B",
    )
    victim: tuple[str, ...] = _setting((), f"{_VICTIM} (default: the run's)", "MODEL")
    scene: str | None = _setting(None, "for a camouflage (default: the run's)")
    views: int | None = _setting(None, "for a camouflage (default: the run's)", "N")
    size: int | None = _setting(None, "for a camouflage (default: the run's)", "PIXELS")
    seed: int | None = _setting(None, "decides the noise, printers and views", "N")

    def __post_init__(self) -> None:
        check_range("--seed", self.seed or 0, 0, 2**32 - 1)


@dataclass(frozen=True, kw_only=True)
class PrintSettings(_AttackChoice):
    paper: str = _setting("a4", "a4 or letter")
    dpi: int = _setting(600, "the printer's resolution", "N")
    case: str = _setting("average", "average, or prefiltered for confident successes alone")
    pairs: int = _setting(102, "the most images to print for each attack", "N")
    seed: int = _setting(0, "decides which, if there are more", "N")
    scale: str = _setting("1:10", "of a camouflage's panels; 1:1 is full size", "1:N")

    def __post_init__(self) -> None:
        check_choice("--paper", self.paper.lower(), ("a4", "letter"))
        check_choice("--case", self.case, ("average", "prefiltered"))
        check_range("--dpi", self.dpi, 72, 4800)
        check_range("--pairs", self.pairs, 1, 1000)
        check_range("--seed", self.seed, 0, 2**32 - 1)


@dataclass(frozen=True, kw_only=True)
class ScanSettings:
    victim: tuple[str, ...] = _setting((), "a classifier (default: the run's)", "MODEL")


@dataclass(frozen=True, kw_only=True)
class ProxySettings:
    images: int = _setting(2000, "number of training images", "N")
    runs: int = _setting(2, "runs of each attack, on each body at each coverage", "N")
    steps: int = _setting(40, "their usual length", "N")
    victim: tuple[str, ...] = _setting(("timm/resnet18.a1_in1k",), "what they attack", "MODEL")
    vehicle: str = _setting("hatchback", "the vehicle to test on")
    scene: str = _setting("street", "the scene to test in")
    views: int = _setting(12, "test views of each paint", "N")
    seed: int = _setting(0, "decides every random choice", "N")

    def __post_init__(self) -> None:
        check_range("--images", self.images, 32, 100_000)
        check_range("--runs", self.runs, 1, 100)
        check_range("--steps", self.steps, 1, 100_000)
        check_range("--views", self.views, 1, 1000)
        check_range("--seed", self.seed, 0, 2**32 - 1)


@dataclass(frozen=True, kw_only=True)
class _RatedSettings:
    splits: str | None = _setting(
        None, "the folder of PAN's split lists; or, for training, random", "DIR"
    )
    baseline: tuple[str, ...] = _setting(
        ("psnr", "ssim", "lpips"), "other scorers: those, pyiqa:NAME or FILE.py:NAME", "A,B"
    )


@dataclass(frozen=True, kw_only=True)
class TrainSettings(_RatedSettings):
    command: ClassVar = "dpa train"
    data: str = ""
    backbone: str = _setting("timm/resnet50.a1_in1k", "the network to start from", "MODEL")
    frozen: bool = _setting(False, "train only a small head, which is quick without a GPU")
    preset: str = _setting("paper", "the losses and input of the paper, or its released code")
    ablation: tuple[str, ...] = _setting(
        ("full",), "models to train: full, rating, attention, regression", "A,B"
    )
    epochs: int = _setting(20, "passes over the training images", "N")
    batch: int | None = _setting(None, "images in a step (default: 8, or 32 if frozen)", "N")
    learning_rate: float | None = _setting(None, "(default: 3e-5, or 3e-3 if frozen)", "RATE")
    labels: str = _setting("human", "human if people gave the ratings, and otherwise proxy")
    seed: int = _setting(0, "decides every random choice", "N")

    def __post_init__(self) -> None:
        check_choice("--preset", self.preset, ("paper", "released"))
        check_choice("--labels", self.labels, ("human", "proxy"))
        if not self.ablation:
            raise InputError("--ablation is empty; name at least one model.")
        check_range("--epochs", self.epochs, 1, 10_000)
        check_range("--batch", 8 if self.batch is None else self.batch, 2, 4096)
        check_range("--learning-rate", self.learning_rate or 0, 0, 1)
        check_range("--seed", self.seed, 0, 2**32 - 1)


@dataclass(frozen=True, kw_only=True)
class TestSettings(_RatedSettings):
    dpa: tuple[str, ...] = _setting((), f"{_DPA}; several share the table", "MODEL")
    split: str | None = _setting(None, "train, valid, test or all (default: test, if marked)")

    def __post_init__(self) -> None:
        check_choice("--split", self.split or "all", ("train", "valid", "test", "all"))


@dataclass(frozen=True, kw_only=True)
class _GridSettings:
    grid: str = _setting("pan", "the poses: pan (96) or small (12)")
    pitches: tuple[float, ...] = _setting((), "in place of the grid's", "DEGREES")
    yaws: tuple[float, ...] = _setting((), "in place of the grid's", "DEGREES")
    distances: tuple[float, ...] = _setting((), "in place of the grid's", "METRES")
    fov: float = _setting(60.0, "field of view", "DEGREES")

    def __post_init__(self) -> None:
        check_choice("--grid", self.grid, _GRIDS)
        check_range("--fov", self.fov, 5, 120)
        for name, limits in (
            ("pitches", (0, 90)),
            ("yaws", (-360, 360)),
            ("distances", (0.5, 200)),
        ):
            for value in getattr(self, name):
                check_range(flag(name), value, *limits)

    def grid_levels(self) -> dict[str, Sequence[float]]:
        return {name: getattr(self, name) or usual for name, usual in _GRIDS[self.grid].items()}


@dataclass(frozen=True, kw_only=True)
class ServerSettings(_GridSettings):
    host: str = _setting("localhost", "where CARLA runs")
    port: int = _setting(2000, "its port", "N")
    timeout: float = _setting(20.0, "how long to wait for it", "SECONDS")
    any_version: bool = _setting(False, "go on with a source build whose version reads otherwise")
    spawn: tuple[int, ...] = _setting((0,), "numbers of the map's spawn points", "N,N")
    weather: tuple[str, ...] = _setting(("ClearNoon",), "CARLA's weather presets", "A,B")
    size: int = _setting(640, "width and height of the frames", "PIXELS")
    settle: int = _setting(4, "ticks to let pass before each picture", "N")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.spawn or not self.weather:
            raise InputError("--spawn or --weather is empty; give at least one of each.")
        check_range("--port", self.port, 1, 65535)
        check_range("--timeout", self.timeout, 0.1, 3600)
        check_range("--size", self.size, 32, 4096)
        check_range("--settle", self.settle, 0, 1000)


@dataclass(frozen=True, kw_only=True)
class CaptureSettings(ServerSettings):
    command: ClassVar = "carla capture"
    blueprint: str = _setting("vehicle.audi.etron", "the vehicle", "ID")


@dataclass(frozen=True, kw_only=True)
class EngineSettings(ServerSettings):
    command: ClassVar = "carla evaluate"
    blueprint: tuple[str, ...] = _setting(
        ("vehicle.audi.etron",), "one to paint at run time, or three: clean, random, result", "ID"
    )
    victim: tuple[str, ...] = _setting((), f"{_VICTIM} (default: the run's)", "MODEL")

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.blueprint) not in (1, 3):
            raise InputError(f"--blueprint names {len(self.blueprint)}; give one or three.")


@dataclass(frozen=True, kw_only=True)
class StudySettings(_GridSettings):
    backgrounds: int | None = _setting(
        None, "places in each scene (default: 2, or 1 if small)", "N"
    )
    scene: tuple[str, ...] = _setting(("street:noon", "street:dusk"), "the scenes or lights", "A,B")
    control: tuple[str, ...] = _setting(
        ("painting",), "paints to add beside clean: painting, random, military", "A,B"
    )
    size: int = _setting(1024, "width and height of the pictures", "PIXELS")
    per_rater: int = _setting(320, "the most images that one rater sees", "N")
    display: float = _setting(2.5, "how long each is shown", "SECONDS")
    rest: float = _setting(20.0, "the rest after every 40", "SECONDS")
    seed: int = _setting(0, "decides the backgrounds and controls", "N")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.scene:
            raise InputError("--scene is empty; name at least one.")
        check_range("--backgrounds", 1 if self.backgrounds is None else self.backgrounds, 1, 100)
        check_range("--size", self.size, 32, 4096)
        check_range("--per-rater", self.per_rater, 5, 10_000)
        check_range("--display", self.display, 0.01, 60)
        check_range("--rest", self.rest, 0, 600)
        check_range("--seed", self.seed, 0, 2**32 - 1)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def pick(kind: type, values: Mapping[str, Any]) -> dict[str, Any]:
    """The entries of ``values`` that are settings of ``kind``, with JSON's lists as tuples."""
    names = {setting.name for setting in fields(kind)}
    return {k: tuple(v) if isinstance(v, list) else v for k, v in values.items() if k in names}
