"""Output folders, and the run folders that ``generate`` leaves."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from camolab import __version__
from camolab.errors import InputError
from camolab.files import PathLike, read_json, write_json
from camolab.team import ALONE, Team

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
_TRAINING_FRAMES = "training_frames.json"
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


def write_training_frames(folder: Path, keys: Iterable[str]) -> None:
    write_json(folder / _TRAINING_FRAMES, {"format": FORMAT, "frames": sorted(keys)})


def read_training_frames(folder: Path) -> frozenset[str]:
    path = folder / _TRAINING_FRAMES
    return frozenset(read_json(path)["frames"] if path.exists() else ())
