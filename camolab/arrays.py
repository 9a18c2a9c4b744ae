"""Reading ``.npy`` and ``.npz`` files: never a pickle, and never more than a limit."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import Any
from zipfile import BadZipFile, ZipFile, is_zipfile
from zlib import error as ZlibError

import numpy as np

from camolab.errors import InputError, first_line

MAX_UNPACKED_BYTES = 2 * 10**9
_DAMAGE = (
    *(OSError, ValueError, KeyError, TypeError, EOFError, MemoryError, OverflowError),
    *(SyntaxError, TokenError, BadZipFile, ZlibError, RuntimeError),
)


def check_unpacked_size(path: Path) -> None:
    size = path.stat().st_size
    if is_zipfile(path):
        with ZipFile(path) as archive:
            size = sum(entry.file_size for entry in archive.infolist())
    if size > MAX_UNPACKED_BYTES:
        raise ValueError(f"it unpacks to over the limit of {MAX_UNPACKED_BYTES / 1e9:g} GB")


def read_array(path: Path) -> np.ndarray:
    """Numbers, mapped and not yet read, so that the caller can check their shape first."""
    with _explaining(path, "a plain array of numbers", "save it with numpy.save"):
        check_unpacked_size(path)
        array = np.lib.format.open_memmap(path, "r")
        if array.dtype.kind not in "biuf":
            raise ValueError(f"it holds {array.dtype}")
        return array


@contextmanager
def open_arrays(path: Path, kind: str) -> Iterator[Any]:
    """An ``.npz``. Whatever goes wrong while it is open means that it is not ``kind``."""
    with _explaining(path, kind, "remove or restore it"):
        check_unpacked_size(path)
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
            yield arrays


@contextmanager
def _explaining(path: Path, kind: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(f"{path} is not {kind} ({first_line(error)}); {remedy}.") from error
