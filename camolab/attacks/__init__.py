"""Camouflage methods, and the loop that they share."""

from camolab.attacks.eot import EOT
from camolab.attacks.floor import NaturalnessFloor
from camolab.attacks.livery import Livery
from camolab.attacks.loop import Optimisation
from camolab.attacks.method import METHODS, Method, Step

__all__ = ["EOT", "METHODS", "Livery", "Method", "NaturalnessFloor", "Optimisation", "Step"]
