"""The user's own default naturalness model. It imports nothing heavy."""

import os
from pathlib import Path

from platformdirs import user_data_path

PROXY = "proxy"


def home() -> Path:
    return Path(os.environ.get("CAMOLAB_HOME") or user_data_path("camolab", False)).resolve()


def default_pointer() -> Path:
    """A file that holds the name of the default model, which lies beside it."""
    return home() / "dpa" / "default"


def default_dpa() -> str:
    pointer = default_pointer()
    return str(pointer.with_name(pointer.read_text().strip())) if pointer.exists() else PROXY
