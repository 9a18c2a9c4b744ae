"""Camouflage methods, and the loop that they share."""

from camolab.attacks import active, advcam, camou, das, eot, fca, livery, meshadv, upc  # noqa: F401
from camolab.attacks.floor import NaturalnessFloor
from camolab.attacks.loop import Optimisation
from camolab.attacks.method import METHODS, Method, Task
from camolab.attacks.step import Step

__all__ = ["METHODS", "Method", "NaturalnessFloor", "Optimisation", "Step", "Task"]
