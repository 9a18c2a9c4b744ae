"""How a setting is declared, named as a flag, and picked out. It imports nothing heavy."""

from collections.abc import Mapping
from dataclasses import field, fields
from typing import Any

from camolab.errors import check_range

LIST_TYPES = tuple[str, ...], tuple[int, ...], tuple[float, ...]
SEEDS = 0, 2**32 - 1


def setting(
    default: Any,
    help: str | None = None,
    metavar: str | None = None,
    *,
    path: str | None = None,
    limits: tuple[float, float] | None = None,
) -> Any:
    """Args:
    help: None for a positional argument, which has no flag.
    path: the kind of thing that a value names, if it may be a file.
    limits: of each number given.
    """
    about = {"help": help, "metavar": metavar, "path": path, "limits": limits}
    if callable(default):
        return field(default_factory=default, metadata=about)
    return field(default=default, metadata=about)


class Settings:
    """The base of every command's settings."""

    def __post_init__(self: Any) -> None:
        for one in fields(self):
            value, limits = getattr(self, one.name), one.metadata["limits"]
            if limits and value is not None:
                for number in value if isinstance(value, tuple) else [value]:
                    check_range(flag(one.name), number, *limits)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def pick(kind: type, values: Mapping[str, Any]) -> dict[str, Any]:
    """The entries of ``values`` that are settings of ``kind``, with JSON's lists as tuples."""
    names = {one.name for one in fields(kind)}
    return {k: tuple(v) if isinstance(v, list) else v for k, v in values.items() if k in names}
