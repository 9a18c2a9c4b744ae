"""Classifiers and detectors, behind two small interfaces."""

from camolab.victims.base import Classifier, Detections, Detector, Sighting, Victim
from camolab.victims.loading import load_classifier, load_victim

__all__ = [
    "Classifier",
    "Detections",
    "Detector",
    "Sighting",
    "Victim",
    "load_classifier",
    "load_victim",
]
