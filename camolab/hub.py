"""Fetching models from the Hugging Face hub, or from a folder in its layout."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from torch import nn

from camolab.errors import InputError, first_line

_TIMM_WEIGHTS = "model.safetensors", "pytorch_model.bin"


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
    with fetching(name):
        return json.loads((_locate(name) / "config.json").read_bytes())


def load_timm(name: str, **options: Any) -> nn.Module:
    import timm

    with fetching(name):
        folder = _locate(name)
        has_weights = Path(name).is_dir() or any((folder / file).exists() for file in _TIMM_WEIGHTS)
        source = f"local-dir:{folder}" if has_weights else f"hf-hub:{name}"
        return timm.create_model(source, pretrained=True, **options)


def _locate(name: str) -> Path:
    """A model's folder. The hub is asked only for what the cache lacks."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if Path(name).is_dir():
        return Path(name)
    cached = try_to_load_from_cache(name, "config.json")
    return Path(cached if isinstance(cached, str) else hf_hub_download(name, "config.json")).parent


def load_transformers(auto_class: str, name: str, **options: Any) -> Any:
    """``transformers.<auto_class>.from_pretrained``, quietly, and never running a model's code."""
    import transformers
    from transformers.utils import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        with fetching(name):
            load = getattr(transformers, auto_class).from_pretrained
            with suppress(OSError):
                return load(name, trust_remote_code=False, local_files_only=True, **options)
            return load(name, trust_remote_code=False, **options)
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
