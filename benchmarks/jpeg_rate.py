"""The figure by which two ways of making an attack are compared."""

from camolab.evaluation import destruction_rate
from camolab.scenarios.optics import jpeg
from camolab.tools.sweeps import rate_text


def destroyed_by_jpeg(victim, images, labels, attacked):
    ways = {"attack": lambda *_: attacked, "transform": lambda batch: jpeg(batch, 20)}
    return rate_text(destruction_rate(victim, images, labels, **ways, batch=len(images)))
