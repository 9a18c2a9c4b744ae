"""The command line's grammar. It imports nothing heavy, so that ``--help`` is quick."""

import argparse
from dataclasses import Field, fields
from typing import Any, NoReturn

import shtab

from camolab import __version__
from camolab.errors import InputError
from camolab.tools.setting import flag
from camolab.tools.settings import (
    CaptureSettings,
    CompareSettings,
    DestructionSettings,
    EngineSettings,
    EvaluateSettings,
    GenerateSettings,
    PerturbSettings,
    PrintSettings,
    ProxySettings,
    RenderSettings,
    ScanSettings,
    StudySettings,
    TestSettings,
    TrainSettings,
    VehicleSettings,
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see {self.prog} --help.")


class _Update(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
        setattr(namespace, self.dest, getattr(namespace, self.dest, {}) | values)


# argparse quotes these functions' names in its messages.
def span(text: str) -> tuple[float, float]:
    low, high = text.split(",") if "," in text else (text, text)
    return float(low), float(high)


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def integers(text: str) -> list[int]:
    return [int(number) for number in names(text)]


def numbers(text: str) -> list[float]:
    return [float(number) for number in names(text)]


def floors(text: str) -> list[float]:
    return [] if text.lower() == "off" else numbers(text)


def assignment(text: str) -> dict[str, str]:
    name, value = text.split("=", 1)
    return {name.replace("-", "_"): value}


_LISTS: dict[Any, Any] = {
    tuple[str, ...]: names,
    tuple[int, ...]: integers,
    tuple[float, ...]: numbers,
}
# Every other command can be resumed.
_QUICK = (
    "export",
    "print_run",
    "import_dpa",
    "test_dpa",
    "collect_study",
    "analyse_study",
    "export_to_unreal",
)
_READERS: dict[str, dict[str, Any]] = {
    "distance": {"type": span},
    "pitch": {"type": span},
    "vehicle_classes": {"type": integers},
    "naturalness": {"type": floors},
    "option": {"type": assignment, "action": _Update},
}


def build_parser() -> argparse.ArgumentParser:
    """Only the flags that were typed are set, so that a run's own settings can fill the rest."""
    parser = _Parser(
        prog="camolab",
        description="Adversarial vehicle camouflage, for testing models that you own or may test.",
    )
    shtab.add_argument_to(parser, "--completion", help="print a shell's completion script")
    parser.add_argument("--version", action="version", version=f"camolab {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    _command(commands, "generate", "optimise a camouflage", GenerateSettings)

    evaluate = _command(
        commands, "evaluate", "judge a run, texture or painted mesh", EvaluateSettings
    )
    evaluate.add_argument(
        "source", metavar="RUN_OR_TEXTURE", help="a run's settings are the defaults"
    )

    render = _command(commands, "render", "write pictures and masks of a vehicle", RenderSettings)
    render.add_argument("source", nargs="?", metavar="RUN_OR_TEXTURE", help="the paint to show")

    _command(commands, "compare", "run several methods on one protocol", CompareSettings)

    export = _command(
        commands,
        "export",
        "write a paint as a per-face texture for DAS or FCA",
        VehicleSettings,
        runs=False,
    )
    export.add_argument("source", metavar="RUN_OR_TEXTURE", help="the paint to write")
    export.add_argument(
        "--cube", type=int, metavar="T", help="colours along a cube's side (default: 6)"
    )

    perturb = _command(
        commands, "perturb", "attack a classifier with FGSM, BIM and least-likely", PerturbSettings
    )
    perturb.add_argument("images", nargs="*", metavar="IMAGES", help="files, a folder or a tree")

    destruction = _command(
        commands, "destruction", "measure how much of an attack survives", DestructionSettings
    )
    destruction.add_argument("run", metavar="RUN", help="a perturb or generate run")

    sheets = _command(
        commands,
        "print",
        "write PDF sheets or wrap panels",
        PrintSettings,
        function="print_run",
        runs=False,
    )
    sheets.set_defaults(progress=True)
    sheets.add_argument("run", metavar="RUN", help="a perturb or generate run")

    scan = _command(commands, "scan", "score photographs of printed sheets", ScanSettings)
    scan.add_argument("photos", nargs="+", metavar="PHOTOS", help="files or folders")
    scan.add_argument("--run", required=True, help="the perturb run that was printed")

    score = _command(commands, "score", "rate the naturalness of pictures")
    score.add_argument("images", nargs="+", metavar="IMAGES", help="files or folders")
    _add_setting(score, EvaluateSettings.__dataclass_fields__["dpa"])

    _add_dpa(_group(commands, "dpa", "import, train and test naturalness models"))
    _add_study(_group(commands, "study", "gather and analyse people's ratings"))
    _add_carla(_group(commands, "carla", "capture scenes in CARLA, and paint vehicles there"))
    return parser


def _add_carla(commands: Any) -> None:
    help = "record frames for --scene"
    capture = _command(
        commands, "capture", help, CaptureSettings, function="capture_carla", runs=False
    )
    capture.set_defaults(progress=True)

    help = "judge a run's paint as the engine draws it"
    evaluate = _command(commands, "evaluate", help, EngineSettings, function="evaluate_in_carla")
    evaluate.add_argument("run", metavar="RUN", help="a generate run")

    help = "write what the Unreal editor needs"
    export = _command(commands, "export", help, function="export_to_unreal", runs=False)
    export.add_argument("run", metavar="RUN", help="a generate run")


def _add_dpa(commands: Any) -> None:
    data = "PAN, PAN-phys, a CSV of images and ratings, or what study collect wrote"
    imported = _command(
        commands, "import", "convert the authors' checkpoint", function="import_dpa", runs=False
    )
    imported.add_argument("checkpoint", metavar="CHECKPOINT", help="their checkpoint_best.pth")
    imported.add_argument("--default", action="store_true", help="use it from now on")

    default = commands.add_parser("default", help="show or set your default model")
    default.set_defaults(function="set_default_dpa")
    default.add_argument("model", nargs="?", metavar="MODEL", help="a file, a folder or proxy")

    train = _command(commands, "train", "train on ratings", TrainSettings, function="train_dpa")
    train.add_argument("data", nargs="?", metavar="DATA", help=data)

    test = _command(commands, "test", "compare with ratings", TestSettings, function="test_dpa")
    test.add_argument("data", metavar="DATA", help=data)

    help = "train the bundled proxy and its held-out judge again"
    _command(commands, "proxy", help, ProxySettings, function="rebuild_proxy")


def _add_study(commands: Any) -> None:
    help = "render paints, and write a page for raters"
    build = _command(commands, "build", help, StudySettings, function="build_study")
    build.add_argument("runs", nargs="+", metavar="RUNS", help="runs or painted meshes")

    help = "merge and screen raters' files into a data set"
    collect = _command(commands, "collect", help, function="collect_study", runs=False)
    collect.add_argument("responses", nargs="+", metavar="FILES", help="files or folders")
    collect.add_argument("--study", required=True, metavar="DIR", help="what study build wrote")
    collect.add_argument("--fixations", metavar="CSV", help="an eye tracker's fixations")

    analyse = _command(commands, "analyse", "test ratings by factor", function="analyse_study")
    analyse.add_argument("data", metavar="DATA", help="what dpa train reads, or a built study")
    analyse.add_argument("--dpa", metavar="MODEL", help="analyse its scores, not the ratings")
    analyse.add_argument("--masks", metavar="DIR", help="vehicle masks, named as the images are")


def _group(commands: Any, name: str, help: str) -> Any:
    return commands.add_parser(name, help=help).add_subparsers(required=True, metavar="COMMAND")


def _command(
    commands: Any,
    name: str,
    help: str,
    settings: Any = None,
    *,
    function: str | None = None,
    runs: bool = True,
) -> argparse.ArgumentParser:
    """Args:
    runs: the command runs models, so it takes a device and shows its progress.
    """
    parser = commands.add_parser(
        name,
        help=help,
        description=f"{help[0].upper()}{help[1:]}.",
        argument_default=argparse.SUPPRESS,
    )
    parser.set_defaults(function=function or name)
    parser.add_argument(
        "--out", metavar="DIR", help="the folder to write (default: a new one in runs/)"
    )
    if runs:
        parser.set_defaults(progress=True)
        parser.add_argument("--device", help="such as cpu or cuda:1 (default: the best present)")
    if (function or name) not in _QUICK:
        parser.add_argument("--resume", action="store_true", help="continue the work in --out")
    for setting in fields(settings) if settings else ():
        if setting.metadata["help"]:
            _add_setting(parser, setting)
    return parser


def _add_setting(parser: argparse.ArgumentParser, setting: Field) -> None:
    default, help = setting.default, setting.metadata["help"]
    if setting.type is bool:
        parser.add_argument(flag(setting.name), help=help, action="store_true")
        return
    if isinstance(default, str | int | float | tuple) and default != ():
        shown = ",".join(map(str, default)) if isinstance(default, tuple) else default
        help += f" (default: {shown})"
    if setting.type in _LISTS:
        reader: dict[str, Any] = {"type": _LISTS[setting.type], "action": "extend"}
    else:
        kind = next((k for k in (int, float) if setting.type in (k, k | None)), str)
        reader = _READERS.get(setting.name, {"type": kind})
    parser.add_argument(
        flag(setting.name), help=help, metavar=setting.metadata["metavar"], **reader
    )
