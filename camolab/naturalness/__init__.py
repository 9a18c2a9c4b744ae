"""DPA, the naturalness model: scoring, training and the bundled proxy."""

from camolab.naturalness.model import DPA, Rating
from camolab.naturalness.storage import Judges, load_dpa, load_judges, save_dpa

__all__ = ["DPA", "Judges", "Rating", "load_dpa", "load_judges", "save_dpa"]
