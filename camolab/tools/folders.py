"""Output folders, and the run folders that ``generate`` leaves."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from camolab import __version__
from camolab.errors import InputError
from camolab.files import PathLike, check_format, read_json, write_json
from camolab.journal import Journal
from camolab.team import ALONE, Team
from camolab.tools.setting import flag, pick
from camolab.tools.settings import GenerateSettings
from camolab.tools.upgrades import SETTINGS_FORMAT, upgrade_settings

FORMAT = 1
METRICS = "metrics.json"
SETTINGS = "settings.json"
CHECKPOINT = "checkpoint.safetensors"
SOURCE = "source.npz"
TEXTURE = "texture.png"
DISPLACEMENT = "displacement.npy"
REPORT = "report.html"
ANSWERS = "answers"
JOURNAL = "journal"
_INPUTS = f"{JOURNAL}/inputs.json"
_TRAINING_FRAMES = "training_frames.json"
_FREE_TO_CHANGE = "cache_mb", "host", "port", "timeout", "any_version"
_UNFINISHED = (
    *(CHECKPOINT, f"{ANSWERS}/[0-9]*", "cells/[0-9]*", "checkpoints/[!.]*", f"{JOURNAL}/*.jsonl"),
    *("frames/*.npz", "server.json", "runs/*-victim*-seed*"),
)
_OUR_FILES = (
    *(SETTINGS, SOURCE, DISPLACEMENT, REPORT, "history.json", "views.json", "preview.png"),
    *("texture*.png", "part_*.png", "vehicle.glb", "vehicle.obj", "vehicle.mtl", "faces.npy"),
    *("table.csv", "table.md", "table.tex", "transfer.csv", "plot.svg", "views", "masks"),
    *("clean", "fgsm", "bim", "least-likely", "crops", "sheets", "wrap.pdf", "attention"),
    *("model*.safetensors", "proxy*.safetensors", "site", "key.csv", "ratings.csv", "gaze"),
)


@dataclass(frozen=True)
class Result:
    """What a command left: its folder, and the contents of ``metrics.json`` there."""

    folder: Path
    metrics: dict[str, Any]


@contextmanager
def claim(
    out: PathLike | None, command: str, *, resume: bool = False, team: Team = ALONE
) -> Iterator[Path]:
    """A folder that no other command is writing to. If it stays empty, it is removed again."""
    if resume and out is None:
        raise InputError("--resume needs the folder to continue; give it with --out.")
    name = f"runs/{command}-{datetime.now():%Y%m%d-%H%M%S}" if out is None else out
    with ExitStack() as stack:
        folder = team.lead(lambda: stack.enter_context(_locked(Path(name).expanduser())))
        if not all(team.gather(folder.is_dir())):
            raise InputError(f"Not every process can see {folder}; put --out on a shared disk.")
        yield folder


@contextmanager
def _locked(folder: Path) -> Iterator[Path]:
    is_new = not folder.exists()
    if not is_new and not folder.is_dir():
        raise InputError(f"--out {folder} is a file; give a folder.")
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(blocking=False)
    except Timeout as error:
        raise InputError(
            f"Another command is writing to {folder}; choose another --out."
        ) from error
    try:
        yield folder
    finally:
        lock.release()
        if is_new and {path.name for path in folder.iterdir()} <= {".lock"}:
            (folder / ".lock").unlink(missing_ok=True)
            folder.rmdir()


def refuse_to_overwrite(folder: Path, *, spare: Iterable[str] = ()) -> None:
    if (folder / METRICS).exists():
        raise InputError(f"{folder} holds a finished result; choose another --out.")
    if any(path for pattern in _UNFINISHED for path in folder.glob(pattern)):
        raise InputError(
            f"{folder} holds unfinished work; continue it with --resume, or choose another --out."
        )
    patterns = (pattern for pattern in _OUR_FILES if pattern not in spare)
    for path in (path for pattern in patterns for path in folder.glob(pattern)):
        raise InputError(f"{path} is in the way; move it, or choose another --out.")


@dataclass(frozen=True)
class Start:
    """Attributes:
    fingerprints: those of the models that the work began with; None if it is new.
    finished: the result, if nothing is left to do.
    """

    settings: Any
    fingerprints: list[str] | None
    finished: Result | None


def begin(
    folder: Path,
    kind: type,
    values: dict[str, Any],
    resume: bool,
    settle: Callable[[Any], Any] = lambda settings: settings,
) -> Start:
    """Complete settings for new work in a free folder, or the stored ones for work resumed.

    Args:
        settle: fills in what the settings leave open, before they are compared.
    """
    resuming = resume and (folder / SETTINGS).exists()
    stored, fingerprints = read_settings(folder, kind) if resuming else ({}, None)
    settings = settle(kind(**stored | values))
    if resuming:
        _check_same(folder, asdict(settle(kind(**stored))), asdict(settings))
    else:
        # A run that stopped before its first checkpoint has nothing to lose.
        refuse_to_overwrite(folder, spare=(SETTINGS, SOURCE) if is_run(folder) else ())
    done = (folder / METRICS).exists()
    return Start(
        settings, fingerprints, Result(folder, read_json(folder / METRICS)) if done else None
    )


def check_free(folder: Path, resume: bool) -> None:
    """For a command that keeps a journal: the folder is free, or holds the work to continue."""
    if not (resume and (folder / _INPUTS).exists()):
        refuse_to_overwrite(folder)


def open_journal(
    folder: Path, command: str, inputs: dict[str, Any], progress: bool, team: Team = ALONE
) -> Journal:
    """The journal of work on these settings, files and models, and on no others."""
    inputs = json.loads(json.dumps(inputs))

    def bind() -> None:
        if any(folder.glob(f"{JOURNAL}/*.jsonl")):
            stored = _read_stored(folder / _INPUTS, FORMAT, command)["inputs"]
            if stored.pop("sha256", None) != inputs.get("sha256"):
                raise InputError(
                    f"The files or models are not those that {folder} began with; "
                    "use those, or choose another --out."
                )
            _check_same(folder, stored, inputs)
        write_json(folder / _INPUTS, {"format": FORMAT, "command": command, "inputs": inputs})

    team.lead(bind)
    return Journal(folder / JOURNAL, team, progress and team.leads)


def finish(folder: Path, command: str, metrics: dict[str, Any]) -> Result:
    """Write ``metrics.json``. It comes last, so its presence means that the rest is whole."""
    versions = {"camolab": __version__} | {
        name: version(name) for name in ("torch", "timm", "transformers")
    }
    write_json(
        folder / METRICS, {"format": FORMAT, "command": command, **metrics, "versions": versions}
    )
    return Result(folder, read_json(folder / METRICS))


def is_run(folder: Path) -> bool:
    return (folder / SETTINGS).is_file() and (folder / SOURCE).is_file()


def check_attack_run(run: PathLike, is_perturbed: bool, stray_flags: Iterable[str]) -> None:
    """For commands that take either kind of run, and have flags for only one of them."""
    if not is_perturbed and not is_run(Path(run)):
        raise InputError(f"{run} is not a run; give a folder that perturb or generate wrote.")
    for name in stray_flags:
        raise InputError(f"{name} does not apply to {run}; leave it out.")


def write_settings(folder: Path, settings: Any, fingerprints: list[str]) -> None:
    write_json(
        folder / SETTINGS,
        {
            "format": SETTINGS_FORMAT,
            "command": settings.command,
            **asdict(settings),
            "sha256": fingerprints,
        },
    )


def read_settings(folder: Path, kind: Any = GenerateSettings) -> tuple[dict[str, Any], list[str]]:
    """A run's settings, and the fingerprints of its victims."""
    stored = upgrade_settings(_read_stored(folder / SETTINGS, SETTINGS_FORMAT, kind.command))
    return pick(kind, stored), stored["sha256"]


def _read_stored(path: Path, newest: int, command: str) -> dict[str, Any]:
    stored = read_json(path)
    check_format(path, isinstance(stored, dict) and stored.get("format"), newest)
    if stored["command"] != command:
        raise InputError(f"{path} belongs to camolab {stored['command']}; choose another --out.")
    return stored


def write_training_frames(folder: Path, keys: Iterable[str]) -> None:
    write_json(folder / _TRAINING_FRAMES, {"format": FORMAT, "frames": sorted(keys)})


def read_training_frames(folder: Path) -> frozenset[str]:
    path = folder / _TRAINING_FRAMES
    return frozenset(read_json(path)["frames"] if path.exists() else ())


def _check_same(folder: Path, stored: dict[str, Any], current: dict[str, Any]) -> None:
    for name, value in stored.items():
        if current[name] != value and name not in _FREE_TO_CHANGE:
            raise InputError(
                f"{folder} began with {flag(name)} {value}, not {current[name]}; "
                "resume with that, or choose another --out."
            )


def check_same_victims(folder: Path, stored: list[str] | None, current: list[str]) -> None:
    if stored not in (None, current):
        raise InputError(
            f"The victim's weights are not those that {folder} began with; "
            "use those, or choose another --out."
        )
