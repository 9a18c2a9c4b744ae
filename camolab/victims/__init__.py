"""Classifiers and detectors, behind two small interfaces."""

from camolab.victims.base import Classifier, Detections, Detector, Victim
from camolab.victims.loading import load_victim

__all__ = ["Classifier", "Detections", "Detector", "Victim", "load_victim"]
