"""Recording what work began with, and taking it up again with that and nothing else."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from camolab.errors import InputError
from camolab.files import check_format, read_json, write_json
from camolab.journal import Journal
from camolab.team import ALONE, Team
from camolab.tools.folders import (
    FORMAT,
    JOURNAL,
    METRICS,
    SETTINGS,
    SOURCE,
    Result,
    is_run,
    refuse_to_overwrite,
)
from camolab.tools.setting import flag, pick
from camolab.tools.settings import GenerateSettings
from camolab.tools.upgrades import SETTINGS_FORMAT, upgrade_settings

_INPUTS = f"{JOURNAL}/inputs.json"
_FREE_TO_CHANGE = "cache_mb", "host", "port", "timeout", "any_version"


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
    is_resumed = resume and (folder / SETTINGS).exists()
    stored, fingerprints = read_settings(folder, kind) if is_resumed else ({}, None)
    settings = settle(kind(**stored | values))
    if is_resumed:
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
