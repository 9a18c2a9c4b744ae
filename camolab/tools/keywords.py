"""From keywords, as typed or as passed in Python, to settings as they are stored."""

import os
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from torch import nn

from camolab.errors import InputError, check_choice
from camolab.renderer.car_styles import STYLES
from camolab.renderer.paint_area import is_face_list
from camolab.scenarios.loading import is_built_in
from camolab.tools.setting import LIST_TYPES, flag, pick
from camolab.user_code import is_python_reference
from camolab.victims import Victim

Model = str | nn.Module | Victim
_OBJECT = "python-object:"
_LEFT_OPEN = ("dpa", None), ("precision", "auto")
# For each kind of setting that may name a file: whether a value does.
_NAMES_A_FILE = {
    "file": lambda value: value not in ("", "none", "random", "proxy"),
    "vehicle": lambda value: value not in STYLES,
    "scene": lambda value: not is_built_in(value),
    "paint": is_face_list,
}


def as_list(value: Any) -> list[Any]:
    """One value or several, as several."""
    return list(value) if isinstance(value, list | tuple | range) else [value]


def normalise(kind: type, given: dict[str, Any]) -> tuple[dict[str, Any], list[Model] | None]:
    """Settings with absolute paths, and without those left to be chosen; and any victims given."""
    known = {setting.name: setting for setting in fields(kind)}
    values: dict[str, Any] = {}
    for name, value in given.items():
        check_choice("The name of a setting", name, known)
        path, wanted = known[name].metadata.get("path"), known[name].type
        if isinstance(value, list | tuple):
            if wanted in (int, float, int | None):
                raise InputError(f"{flag(name)} is a list; give one number.")
            if wanted in (str, str | None):
                value = ",".join(map(str, value))
        if wanted in LIST_TYPES:
            values[name] = tuple(_absolute(one, path) for one in as_list(value))
        elif (name, value) not in _LEFT_OPEN:
            values[name] = _absolute(value, path)
    values = pick(kind, values)
    floors: Any = values.get("naturalness")
    if floors == "off" or (isinstance(floors, tuple) and len(floors) < 2):
        values["naturalness"] = None if floors in ("off", ()) else floors[0]
    if "victim" not in values:
        return values, None
    return values | {"victim": stored_names(values["victim"])}, list(values["victim"])


def _absolute(value: Any, path: str | None) -> Any:
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    if path and isinstance(value, str) and _NAMES_A_FILE[path](value):
        return str(Path(value).expanduser().resolve())
    return value


def stored_names(models: Sequence[Any]) -> tuple[str, ...]:
    return tuple(m if isinstance(m, str) else _OBJECT + type(m).__name__ for m in models)


def given_or_named(named: Sequence[str], given: Sequence[Any] | None, flag: str) -> Sequence[Any]:
    """The models that the caller gave, or else those that the settings name."""
    if given is not None:
        return given
    for name in named:
        # A run folder may come from anyone, so what it names is never imported.
        if is_python_reference(name):
            raise InputError(
                f"This run names Python code ({name}), which only you can ask to run; "
                f"give it again with {flag}."
            )
    return named
