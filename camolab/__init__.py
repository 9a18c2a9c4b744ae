"""Adversarial vehicle camouflage with naturalness in the loop, for testing your own models.

Each command is a function here. They load on first use, because importing torch takes seconds.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from camolab.errors import InputError

if TYPE_CHECKING:
    from camolab.tools.comparing import compare
    from camolab.tools.destroying import destruction
    from camolab.tools.evaluating import evaluate
    from camolab.tools.exporting import export
    from camolab.tools.generating import generate
    from camolab.tools.perturbing import perturb
    from camolab.tools.printing import print_run
    from camolab.tools.rendering import render
    from camolab.tools.scanning import scan
    from camolab.tools.scoring import rebuild_proxy, score

__version__ = "0.1.0"
__all__ = [
    "InputError",
    "compare",
    "destruction",
    "evaluate",
    "export",
    "generate",
    "perturb",
    "print_run",
    "rebuild_proxy",
    "render",
    "scan",
    "score",
]

_HOMES = {
    "compare": "comparing",
    "destruction": "destroying",
    "evaluate": "evaluating",
    "export": "exporting",
    "generate": "generating",
    "perturb": "perturbing",
    "print_run": "printing",
    "rebuild_proxy": "scoring",
    "render": "rendering",
    "scan": "scanning",
    "score": "scoring",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'camolab' has no attribute {name!r}")
    return getattr(import_module(f"camolab.tools.{_HOMES[name]}"), name)
