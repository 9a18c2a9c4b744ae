"""Detection and destruction rates, average precision and intervals. It trusts no attack."""

from camolab.evaluation.assessment import PAINTS, Assessment, assess
from camolab.evaluation.destruction import destruction_rate
from camolab.evaluation.verdicts import Verdict, examine

__all__ = ["PAINTS", "Assessment", "Verdict", "assess", "destruction_rate", "examine"]
