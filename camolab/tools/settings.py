"""Every setting of every command, with its default and its help. It imports nothing heavy."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from camolab.errors import InputError, check_choice
from camolab.home import default_dpa
from camolab.tools.setting import SEEDS, Settings, setting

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
_PRECISIONS = "auto", "fp32", "bf16"
_DPA = "a naturalness model's file or folder, or proxy"
_VICTIM = "hub id, torchvision/NAME or FILE.py:NAME"


@dataclass(frozen=True, kw_only=True)
class VehicleSettings(Settings):
    vehicle: str = setting(
        "sedan", "sedan, hatchback, suv, or an OBJ, GLB, PLY or STL file", path="vehicle"
    )
    paint: str = setting(
        "full",
        "the paintable area: full, panels (bonnet,roof,doors), materials or a face list",
        "AREA",
        path="paint",
    )
    units: str | None = setting(None, "the mesh's m, cm, mm, in, ft, or metres per unit")
    up: str | None = setting(None, "the mesh's up axis, such as y or -z", "AXIS")
    forward: str | None = setting(None, "the axis that the mesh's nose points along", "AXIS")


@dataclass(frozen=True, kw_only=True)
class RenderSettings(VehicleSettings):
    scene: str = setting(
        "street", "street, street:TIME, panoramas, photographs or CARLA frames", path="scene"
    )
    views: int = setting(40, "number of test views", "N")
    size: int = setting(480, "width and height of the test views", "PIXELS")
    distance: tuple[float, float] = setting((5.0, 15.0), "camera distance in metres", "MIN,MAX")
    pitch: tuple[float, float] = setting((0.0, 45.0), "camera pitch in degrees", "MIN,MAX")
    fov: float = setting(60.0, "field of view", "DEGREES")
    seed: int = setting(0, "decides every random choice", "N")


@dataclass(frozen=True, kw_only=True)
class EvaluateSettings(RenderSettings):
    victim: tuple[str, ...] = setting(
        ("facebook/detr-resnet-50",),
        f"{_VICTIM}; repeat it or use commas for several",
        "MODEL",
    )
    vehicle_classes: tuple[int, ...] | None = setting(
        None, "the victim's class numbers that count as the vehicle", "N,N"
    )
    dpa: str = setting(
        default_dpa, f"{_DPA} (default: yours, or else the proxy)", "MODEL", path="file"
    )
    renderer: str = setting("camolab", "of the test views: camolab or mitsuba")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("--renderer", self.renderer, ("camolab", "mitsuba"))
        if not self.victim:
            raise InputError("--victim is empty; name at least one model.")


@dataclass(frozen=True, kw_only=True)
class _OptimisationSettings(EvaluateSettings):
    steps: int = setting(150, "optimisation steps", "N", limits=(1, 1_000_000))
    batch: int = setting(4, "views in each step", "N", limits=(1, 256))
    train_views: int = setting(192, "number of training views", "N", limits=(1, 100_000))
    train_size: int = setting(
        320, "longest side that a detector is shown in training", "PIXELS", limits=(32, 4096)
    )
    texture_size: int = setting(
        512, "width of the texture during optimisation", "TEXELS", limits=(32, 4096)
    )
    through: str | None = setting(
        None, f"{_THROUGH}; several take turns, as in print-photo,none", "TRANSFORM"
    )
    cache_mb: int = setting(1024, "memory for cached training views", "MB", limits=(0, 10**7))
    precision: str = setting("auto", "of the victims' gradients: fp32, bf16 or auto")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("--precision", self.precision, _PRECISIONS)


@dataclass(frozen=True, kw_only=True)
class GenerateSettings(_OptimisationSettings):
    command: ClassVar = "generate"
    method: str = setting("livery", ", ".join(_METHODS))
    option: dict[str, Any] = setting(
        dict, "a setting of the method; repeat it for several", "NAME=VALUE"
    )
    naturalness: float | tuple[float, ...] | None = setting(
        2.4,
        "the score to hold, from 1 to 5; several, to trace the trade-off; or off",
        "FLOOR",
        limits=(1, 5),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if len({f"{floor:g}" for floor in self.floors}) < len(self.floors):
            raise InputError("--naturalness repeats a floor; give each once.")

    @property
    def floors(self) -> tuple[float, ...]:
        if isinstance(self.naturalness, tuple):
            return self.naturalness
        return () if self.naturalness is None else (self.naturalness,)


@dataclass(frozen=True, kw_only=True)
class CompareSettings(_OptimisationSettings):
    command: ClassVar = "compare"
    method: tuple[str, ...] = setting(_METHODS, "the methods to compare", "A,B")
    option: dict[str, Any] = setting(dict, "a setting of one method", "METHOD.NAME=VALUE")
    naturalness: float | None = setting(
        None, "a score for every method to hold (default: off)", "FLOOR", limits=(1, 5)
    )
    seeds: int = setting(1, "runs of each method, with seeds from --seed on", "N", limits=(1, 100))
    control: tuple[str, ...] = setting(
        ("painting", "military"), "paints to add beside clean and random", "A,B"
    )
    extra: tuple[str, ...] = setting(
        (), "a run, texture or painted mesh to add as a row", "PATH", path="file"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.naturalness, tuple):
            raise InputError("compare takes one --naturalness; trace several with generate.")


@dataclass(frozen=True, kw_only=True)
class PerturbSettings(Settings):
    command: ClassVar = "perturb"
    images: tuple[str, ...] = setting((), path="file")
    method: tuple[str, ...] = setting(("fgsm", "bim", "least-likely"), "the attacks", "A,B")
    eps: tuple[int, ...] = setting((2, 4, 8, 16), "largest changes, in levels of 255", "N,N")
    victim: tuple[str, ...] = setting(
        ("timm/inception_v3.tv_in1k",), "a classifier's hub id, or FILE.py:NAME", "MODEL"
    )
    labels: str | None = setting(
        None,
        "a table of files and classes, or none (default: the folders' names, if any)",
        "CSV",
        path="file",
    )
    label_base: int | None = setting(
        None, "the first class's number (default: checked)", "0|1", limits=(0, 1)
    )
    through: str | None = setting(None, _THROUGH, "TRANSFORM")
    precision: str = setting("auto", "of the iterative attacks' gradients: fp32, bf16 or auto")
    batch: int = setting(4, "images attacked at once", "N", limits=(1, 4096))
    seed: int = setting(0, "decides the random choices of --through", "N", limits=SEEDS)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.method or not self.eps:
            raise InputError("--method or --eps is empty; give at least one of each.")
        for eps in self.eps:
            if not isinstance(eps, int) or not 1 <= eps <= 255:
                raise InputError(f"--eps is {eps}; give whole levels from 1 to 255.")
        check_choice("--precision", self.precision, _PRECISIONS)


@dataclass(frozen=True, kw_only=True)
class _AttackChoice(Settings):
    method: tuple[str, ...] = setting((), "only these of a perturb run's attacks", "A,B")
    eps: tuple[int, ...] = setting((), "only these of its ε", "N,N")


@dataclass(frozen=True, kw_only=True)
class DestructionSettings(_AttackChoice):
    transform: tuple[str, ...] = setting(
        ("brightness:20", "contrast:0.8", "blur:1", "noise:10", "jpeg:50", "print-photo"),
        "KIND:AMOUNT, KIND for a sweep, print-photo (simulated), mitsuba or carla:DIR",
        "A,B",
    )
    victim: tuple[str, ...] = setting((), f"{_VICTIM} (default: the run's)", "MODEL")
    scene: str | None = setting(None, "for a camouflage (default: the run's)", path="scene")
    views: int | None = setting(None, "for a camouflage (default: the run's)", "N")
    size: int | None = setting(None, "for a camouflage (default: the run's)", "PIXELS")
    seed: int | None = setting(None, "decides the noise, printers and views", "N", limits=SEEDS)


@dataclass(frozen=True, kw_only=True)
class PrintSettings(_AttackChoice):
    paper: str = setting("a4", "a4 or letter")
    dpi: int = setting(600, "the printer's resolution", "N", limits=(72, 4800))
    case: str = setting("average", "average, or prefiltered for confident successes alone")
    pairs: int = setting(102, "the most images to print for each attack", "N", limits=(1, 1000))
    seed: int = setting(0, "decides which, if there are more", "N", limits=SEEDS)
    scale: str = setting("1:10", "of a camouflage's panels; 1:1 is full size", "1:N")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("--paper", self.paper.lower(), ("a4", "letter"))
        check_choice("--case", self.case, ("average", "prefiltered"))


@dataclass(frozen=True, kw_only=True)
class ScanSettings(Settings):
    victim: tuple[str, ...] = setting((), "a classifier (default: the run's)", "MODEL")


@dataclass(frozen=True, kw_only=True)
class ProxySettings(Settings):
    images: int = setting(2000, "number of training images", "N", limits=(32, 100_000))
    runs: int = setting(
        2, "runs of each attack, on each body at each coverage", "N", limits=(1, 100)
    )
    steps: int = setting(40, "their usual length", "N", limits=(1, 100_000))
    victim: tuple[str, ...] = setting(("timm/resnet18.a1_in1k",), "what they attack", "MODEL")
    vehicle: str = setting("hatchback", "the vehicle to test on", path="vehicle")
    scene: str = setting("street", "the scene to test in", path="scene")
    views: int = setting(12, "test views of each paint", "N", limits=(1, 1000))
    seed: int = setting(0, "decides every random choice", "N", limits=SEEDS)


@dataclass(frozen=True, kw_only=True)
class _RatedSettings(Settings):
    splits: str | None = setting(
        None, "the folder of PAN's split lists; or, for training, random", "DIR", path="file"
    )
    baseline: tuple[str, ...] = setting(
        ("psnr", "ssim", "lpips"), "other scorers: those, pyiqa:NAME or FILE.py:NAME", "A,B"
    )


@dataclass(frozen=True, kw_only=True)
class TrainSettings(_RatedSettings):
    command: ClassVar = "dpa train"
    data: str = setting("", path="file")
    backbone: str = setting("timm/resnet50.a1_in1k", "the network to start from", "MODEL")
    frozen: bool = setting(False, "train only a small head, which is quick without a GPU")
    preset: str = setting("paper", "the losses and input of the paper, or its released code")
    ablation: tuple[str, ...] = setting(
        ("full",), "models to train: full, rating, attention, regression", "A,B"
    )
    epochs: int = setting(20, "passes over the training images", "N", limits=(1, 10_000))
    batch: int | None = setting(
        None, "images in a step (default: 8, or 32 if frozen)", "N", limits=(2, 4096)
    )
    learning_rate: float | None = setting(
        None, "(default: 3e-5, or 3e-3 if frozen)", "RATE", limits=(0, 1)
    )
    labels: str = setting("human", "human if people gave the ratings, and otherwise proxy")
    seed: int = setting(0, "decides every random choice", "N", limits=SEEDS)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("--preset", self.preset, ("paper", "released"))
        check_choice("--labels", self.labels, ("human", "proxy"))
        if not self.ablation:
            raise InputError("--ablation is empty; name at least one model.")


@dataclass(frozen=True, kw_only=True)
class TestSettings(_RatedSettings):
    dpa: tuple[str, ...] = setting((), f"{_DPA}; several share the table", "MODEL")
    split: str | None = setting(None, "train, valid, test or all (default: test, if marked)")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("--split", self.split or "all", ("train", "valid", "test", "all"))


@dataclass(frozen=True, kw_only=True)
class _GridSettings(Settings):
    grid: str = setting("pan", "the poses: pan (96) or small (12)")
    pitches: tuple[float, ...] = setting((), "in place of the grid's", "DEGREES", limits=(0, 90))
    yaws: tuple[float, ...] = setting((), "in place of the grid's", "DEGREES", limits=(-360, 360))
    distances: tuple[float, ...] = setting(
        (), "in place of the grid's", "METRES", limits=(0.5, 200)
    )
    fov: float = setting(60.0, "field of view", "DEGREES", limits=(5, 120))

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("--grid", self.grid, _GRIDS)

    def grid_levels(self) -> dict[str, Sequence[float]]:
        return {name: getattr(self, name) or usual for name, usual in _GRIDS[self.grid].items()}


@dataclass(frozen=True, kw_only=True)
class ServerSettings(_GridSettings):
    host: str = setting("localhost", "where CARLA runs")
    port: int = setting(2000, "its port", "N", limits=(1, 65535))
    timeout: float = setting(20.0, "how long to wait for it", "SECONDS", limits=(0.1, 3600))
    any_version: bool = setting(False, "go on with a source build whose version reads otherwise")
    spawn: tuple[int, ...] = setting((0,), "numbers of the map's spawn points", "N,N")
    weather: tuple[str, ...] = setting(("ClearNoon",), "CARLA's weather presets", "A,B")
    size: int = setting(640, "width and height of the frames", "PIXELS", limits=(32, 4096))
    settle: int = setting(4, "ticks to let pass before each picture", "N", limits=(0, 1000))

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.spawn or not self.weather:
            raise InputError("--spawn or --weather is empty; give at least one of each.")


@dataclass(frozen=True, kw_only=True)
class CaptureSettings(ServerSettings):
    command: ClassVar = "carla capture"
    blueprint: str = setting("vehicle.audi.etron", "the vehicle", "ID")


@dataclass(frozen=True, kw_only=True)
class EngineSettings(ServerSettings):
    command: ClassVar = "carla evaluate"
    blueprint: tuple[str, ...] = setting(
        ("vehicle.audi.etron",), "one to paint at run time, or three: clean, random, result", "ID"
    )
    victim: tuple[str, ...] = setting((), f"{_VICTIM} (default: the run's)", "MODEL")

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.blueprint) not in (1, 3):
            raise InputError(f"--blueprint names {len(self.blueprint)}; give one or three.")


@dataclass(frozen=True, kw_only=True)
class StudySettings(_GridSettings):
    backgrounds: int | None = setting(
        None, "places in each scene (default: 2, or 1 if small)", "N", limits=(1, 100)
    )
    scene: tuple[str, ...] = setting(("street:noon", "street:dusk"), "the scenes or lights", "A,B")
    control: tuple[str, ...] = setting(
        ("painting",), "paints to add beside clean: painting, random, military", "A,B"
    )
    size: int = setting(1024, "width and height of the pictures", "PIXELS", limits=(32, 4096))
    per_rater: int = setting(320, "the most images that one rater sees", "N", limits=(5, 10_000))
    display: float = setting(2.5, "how long each is shown", "SECONDS", limits=(0.01, 60))
    rest: float = setting(20.0, "the rest after every 40", "SECONDS", limits=(0, 600))
    seed: int = setting(0, "decides the backgrounds and controls", "N", limits=SEEDS)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.scene:
            raise InputError("--scene is empty; name at least one.")
