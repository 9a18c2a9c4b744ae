"""Writing files so that a crash never leaves half of one."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from camolab.errors import InputError, first_line

PathLike = str | os.PathLike[str]


@contextmanager
def atomic_writer(path: Path) -> Iterator[IO[bytes]]:
    """A binary file that appears at ``path`` only once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with atomic_writer(path) as file:
        file.write(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def write_array(path: Path, array: np.ndarray) -> None:
    with atomic_writer(path) as file:
        np.save(file, array)


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path} ({first_line(error)}); restore the file.") from error


def read_text(path: Path) -> str:
    """A user's text file, with or without a byte-order mark."""
    return path.read_text(encoding="utf-8-sig", errors="replace")


def check_format(path: Path, found: object, newest: int) -> None:
    """Refuse a stored file whose format version this release does not know."""
    if found not in range(1, newest + 1):
        raise InputError(
            f"{path} has format version {found}, and this camolab reads up to {newest}; "
            "check that camolab wrote it, and upgrade camolab."
        )
