"""Fetching what the user names as ``file.py:name`` or ``package.module:name``."""

import importlib
import runpy
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from camolab.errors import InputError, first_line


def is_python_reference(name: str) -> bool:
    """Whether loading this runs the user's code."""
    source, _, attribute = name.rpartition(":")
    return bool(source) and attribute.isidentifier()


def import_reference(
    reference: str, flag: str, build: Callable[[Any], Any] = lambda found: found
) -> Any:
    """``build`` of the named object, run while the object's neighbours can still be imported."""
    source, _, attribute = reference.rpartition(":")
    is_file = source.endswith(".py")
    sys.path.insert(0, str(Path(source).resolve().parent if is_file else Path.cwd()))
    try:
        names = runpy.run_path(source) if is_file else vars(importlib.import_module(source))
        if attribute not in names:
            raise NameError(f"it does not define {attribute}")
        return build(names[attribute])
    except Exception as error:
        raise InputError(
            f"Cannot load {flag} {reference} ({first_line(error)}); correct the name or the code."
        ) from error
    finally:
        sys.path.pop(0)
