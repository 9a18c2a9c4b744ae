"""The one exception that means "fix the input", and checks that raise it."""

from collections.abc import Collection


class InputError(ValueError):
    """Bad input. The message names the file or setting, and the remedy."""


def check_range(name: str, value: float, low: float, high: float) -> None:
    """Refuse a value outside ``[low, high]``, and NaN."""
    if not low <= value <= high:
        raise InputError(f"{name} is {value:g}; give a value from {low:g} to {high:g}.")


def check_choice(name: str, value: str, choices: Collection[str]) -> None:
    """Refuse a value that is not one of ``choices``."""
    if value not in choices:
        raise InputError(f"{name} is {value!r}; choose from {', '.join(choices)}.")


def first_line(error: BaseException) -> str:
    """A library's exception, short enough to quote inside one of our messages."""
    lines = str(error).strip().splitlines()
    return lines[0][:200].rstrip(".") if lines else type(error).__name__
