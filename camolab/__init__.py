"""Adversarial vehicle camouflage with naturalness in the loop, for testing your own models.

Each command is a function here. They load on first use, because importing torch takes seconds.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from camolab.errors import InputError

if TYPE_CHECKING:
    from camolab.tools.carla_capturing import capture_carla
    from camolab.tools.carla_painting import evaluate_in_carla, export_to_unreal
    from camolab.tools.comparing import compare
    from camolab.tools.destroying import destruction
    from camolab.tools.dpa_models import import_dpa, set_default_dpa
    from camolab.tools.dpa_testing import test_dpa
    from camolab.tools.dpa_training import train_dpa
    from camolab.tools.evaluating import evaluate
    from camolab.tools.exporting import export
    from camolab.tools.generating import generate
    from camolab.tools.perturbing import perturb
    from camolab.tools.printing import print_run
    from camolab.tools.proxy_building import rebuild_proxy
    from camolab.tools.rendering import render
    from camolab.tools.scanning import scan
    from camolab.tools.scoring import score
    from camolab.tools.study_analysing import analyse_study
    from camolab.tools.study_building import build_study
    from camolab.tools.study_collecting import collect_study

__version__ = "0.3.0"
__all__ = [
    "InputError",
    "analyse_study",
    "build_study",
    "capture_carla",
    "collect_study",
    "compare",
    "destruction",
    "evaluate",
    "evaluate_in_carla",
    "export",
    "export_to_unreal",
    "generate",
    "import_dpa",
    "perturb",
    "print_run",
    "rebuild_proxy",
    "render",
    "scan",
    "score",
    "set_default_dpa",
    "test_dpa",
    "train_dpa",
]

_HOMES = {
    "compare": "comparing",
    "destruction": "destroying",
    "evaluate": "evaluating",
    "export": "exporting",
    "generate": "generating",
    "perturb": "perturbing",
    "print_run": "printing",
    "rebuild_proxy": "proxy_building",
    "capture_carla": "carla_capturing",
    "evaluate_in_carla": "carla_painting",
    "export_to_unreal": "carla_painting",
    "analyse_study": "study_analysing",
    "build_study": "study_building",
    "collect_study": "study_collecting",
    "import_dpa": "dpa_models",
    "set_default_dpa": "dpa_models",
    "train_dpa": "dpa_training",
    "test_dpa": "dpa_testing",
    "render": "rendering",
    "scan": "scanning",
    "score": "scoring",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'camolab' has no attribute {name!r}")
    return getattr(import_module(f"camolab.tools.{_HOMES[name]}"), name)
