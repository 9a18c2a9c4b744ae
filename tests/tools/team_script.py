"""Every sharded command, on tiny models: ``python -m tests.tools.team_script IN OUT [STOP]``."""

import os
import signal
import sys
from pathlib import Path

import timm
import torch

import camolab
import camolab.hub
import camolab.tools.inputs
import camolab.tools.optimising
from camolab.attacks import Optimisation
from camolab.naturalness import Judges
from tests.helpers import MapClassifier, TextureClassifier, tiny_detector, tiny_judge


def tiny_network(name, **options):
    torch.manual_seed(0)
    return timm.create_model("test_resnet", zero_init_last=False, **options)


def run_all(source, out):
    common = {"resume": True, "device": "cpu"}
    small = {"views": 3, "train_views": 8, "size": 64, "texture_size": 64, "distance": (5, 7)}
    small |= {"scene": "street:overcast", "steps": 8, "precision": "fp32"}
    victims = [MapClassifier(), tiny_detector()]
    # Three views split unevenly, and the judge's one leaves a process spare.
    options = {"victim": victims, "batch": 3, "naturalness": 4, "train_size": 64, "size": 96}
    run = camolab.generate(out / "generate", **common, **small | options)
    camolab.evaluate(run.folder, out / "evaluate", victim=victims[0], views=7, **common)
    camolab.generate(out / "camou", method="camou", victim=victims[0], **common, **small)
    camolab.compare(out / "compare", method=["eot", "das"], victim=victims[0], **common, **small)
    attack = {"victim": TextureClassifier(), "eps": [4], "batch": 3}
    camolab.perturb(source / "pictures", out / "perturb", **attack, **common)
    training = {"backbone": "tiny", "epochs": 2, "batch": 3, "baseline": [], "labels": "proxy"}
    camolab.train_dpa(source / "ratings.csv", out / "dpa", **training, **common)


def die_at(step):
    advance = Optimisation.advance

    def fatal(self):
        if self.taken == step and os.environ["RANK"] == "1":
            os.kill(os.getpid(), signal.SIGKILL)
        advance(self)

    Optimisation.advance = fatal


if __name__ == "__main__":
    camolab.tools.inputs.load_judges = lambda *_, **__: Judges(tiny_judge(), tiny_judge())
    camolab.tools.optimising._CHECKPOINT_SECONDS = 0
    camolab.hub.load_timm, camolab.hub.read_config = tiny_network, lambda _: {"pretrained_cfg": {}}
    for step in sys.argv[3:]:
        die_at(int(step))
    run_all(Path(sys.argv[1]), Path(sys.argv[2]))
