"""Adversarial vehicle camouflage with naturalness in the loop, for testing your own models.

Each command is a function here. They load on first use, because importing torch takes seconds.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from camolab.errors import InputError

if TYPE_CHECKING:
    from camolab.tools.comparing import compare
    from camolab.tools.evaluating import evaluate
    from camolab.tools.exporting import export
    from camolab.tools.generating import generate
    from camolab.tools.rendering import render
    from camolab.tools.scoring import rebuild_proxy, score

__version__ = "0.1.0"
__all__ = [
    "InputError",
    "compare",
    "evaluate",
    "export",
    "generate",
    "rebuild_proxy",
    "render",
    "score",
]

_HOMES = {
    "compare": "comparing",
    "evaluate": "evaluating",
    "export": "exporting",
    "generate": "generating",
    "rebuild_proxy": "scoring",
    "render": "rendering",
    "score": "scoring",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'camolab' has no attribute {name!r}")
    return getattr(import_module(f"camolab.tools.{_HOMES[name]}"), name)
