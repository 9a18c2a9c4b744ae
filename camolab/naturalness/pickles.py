"""Reading PAN's pickled score files without running their code.

NumPy's own rebuilding functions are never called. Inert stand-ins collect their arguments.
"""

import io
import pickle
import re
from pathlib import Path
from typing import Any

import numpy as np

from camolab.errors import InputError, first_line

_LARGEST_FILE = 100_000


class _Stored:
    """An array or a dtype: what it was made with, and the state that it was given."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


def _numbers(dtype: _Stored, data: Any) -> list[Any]:
    code = dtype.arguments[0]
    if code in ("O4", "O8"):
        return list(data)
    if not re.fullmatch(r"[fiub]\d", code):
        raise ValueError(f"it holds values of type {code}")
    return np.frombuffer(data, np.dtype(code).newbyteorder(dtype.state[1])).tolist()


_STAND_INS: dict[tuple[str, str], Any] = {
    ("numpy", "ndarray"): _Stored,
    ("numpy", "dtype"): _Stored,
    ("numpy", "_reconstruct"): _Stored,
    ("numpy", "scalar"): lambda dtype, data: _numbers(dtype, data)[0],
    ("numpy", "_frombuffer"): lambda data, dtype, *_: _numbers(dtype, data),
    ("_codecs", "encode"): lambda text, _: text.encode("latin-1"),
}


class _Unpickler(pickle._Unpickler):  # The C one allocates whatever size a file asks for.
    def find_class(self, module: str, name: str) -> Any:
        key = module.partition(".")[0], name
        if key not in _STAND_INS:
            raise ValueError(f"it asks for {module}.{name}")
        # A fresh function, because a pickle can also set attributes on what it is handed.
        return lambda *arguments: _STAND_INS[key](*arguments)


def read_score(path: Path) -> tuple[float, list[float]]:
    """The mean opinion score and the rating distribution."""
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise ValueError("it is too large")
        file = io.BytesIO(path.read_bytes())
        major, _ = np.lib.format.read_magic(file)
        file.read(int.from_bytes(file.read(2 if major == 1 else 4), "little"))
        (record,) = _items(_Unpickler(file).load())
        (score,) = _flatten(record["score"])
        return score, _flatten(record["score_distribution"])
    except Exception as error:  # A damaged pickle fails in every way.
        raise InputError(
            f"{path} is not a PAN score file ({first_line(error)}); download it again."
        ) from error


def _items(value: Any) -> list[Any]:
    if isinstance(value, _Stored):
        return _numbers(value.state[2], value.state[4])
    if not isinstance(value, list | tuple) or len(value) > 16:
        raise ValueError(f"it holds a {type(value).__name__} where numbers belong")
    return list(value)


def _flatten(value: Any, depth: int = 3) -> list[float]:
    if isinstance(value, int | float):
        return [float(value)]
    if not depth:
        raise ValueError("it is nested too deeply")
    return [number for item in _items(value)[:16] for number in _flatten(item, depth - 1)]
