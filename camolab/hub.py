"""Fetching models from the Hugging Face hub, or from a folder in its layout."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from torch import nn

from camolab.errors import InputError, first_line


@contextmanager
def fetching(name: str) -> Iterator[None]:
    """Turn the many ways in which a download fails into one message."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"Cannot load the model {name} ({first_line(error)}). "
            "Check its name and your connection, or give a folder that holds it."
        ) from error


def read_config(name: str) -> dict[str, Any]:
    from huggingface_hub import hf_hub_download

    with fetching(name):
        local = Path(name, "config.json")
        path = local if Path(name).is_dir() else Path(hf_hub_download(name, "config.json"))
        return json.loads(path.read_bytes())


def load_timm(name: str, **options: Any) -> nn.Module:
    import timm

    with fetching(name):
        source = "local-dir" if Path(name).is_dir() else "hf-hub"
        return timm.create_model(f"{source}:{name}", pretrained=True, **options)


def load_transformers(auto_class: str, name: str, **options: Any) -> Any:
    """``transformers.<auto_class>.from_pretrained``, quietly, and never running a model's code."""
    import transformers
    from transformers.utils import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        with fetching(name):
            loader = getattr(transformers, auto_class)
            return loader.from_pretrained(name, trust_remote_code=False, **options)
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
