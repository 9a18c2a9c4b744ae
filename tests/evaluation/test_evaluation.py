import pytest
import torch
from scipy.stats import binomtest

from camolab.errors import InputError
from camolab.evaluation import assess, examine
from camolab.evaluation.statistics import average_precision, wilson_interval
from camolab.evaluation.verdicts import summarise
from camolab.naturalness import Judges
from camolab.scenarios import Split, Street, ViewSet
from camolab.victims import load_victim
from tests.helpers import FixedDetector, GreenClassifier, tiny_judge

TRUTH = 0, 0, 10, 10


@pytest.mark.parametrize(("successes", "trials"), [(0, 1), (0, 40), (3, 40), (40, 40), (99, 200)])
def test_the_interval_is_scipys_wilson(successes, trials):
    expected = binomtest(successes, trials).proportion_ci(method="wilson")
    assert wilson_interval(successes, trials) == pytest.approx(tuple(expected), abs=1e-6)


@pytest.mark.parametrize(
    ("images", "expected"),
    [
        ([[(0.9, True)], [(0.8, True)]], 1),
        ([[(0.9, True)], []], 0.5),
        ([[], []], 0),
        ([[(0.9, True), (0.85, True)], [(0.8, True)]], (1 + 2 / 3) / 2),
        ([[(0.9, False), (0.5, True)], [(0.4, True)]], 2 / 3),
    ],
)
def test_average_precision_by_hand(images, expected):
    assert average_precision(images) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("answers", "detected", "anything"),
    [
        ([(TRUTH, 1, 0.5)], 1, 1),
        ([(TRUTH, 2, 0.6), (TRUTH, 3, 0.9)], 1, 1),
        ([(TRUTH, 1, 0.49)], 0, 0),
        ([((0, 0, 10, 5), 1, 0.9)], 1, 1),
        ([((0, 0, 10, 4.9), 1, 0.9)], 0, 0),
        ([(TRUTH, 3, 0.9)], 0, 1),
        ([], 0, 0),
    ],
)
def test_what_counts_as_detected(answers, detected, anything):
    victim = load_victim(FixedDetector(answers))
    figures = summarise(victim, examine(victim, torch.zeros(1, 3, 16, 16), torch.tensor([TRUTH])))
    assert (figures["detection_rate"], figures["detected_as_anything"]) == (detected, anything)


def test_nan_scores_are_no_success():
    victim = load_victim(FixedDetector([(TRUTH, 1, float("nan"))]))
    with pytest.raises(InputError, match="NaN"):
        examine(victim, torch.zeros(1, 3, 16, 16), torch.tensor([TRUTH]))


def judge(vehicle, texture, module=None, **options):
    views = ViewSet(vehicle, Street("overcast"), count=4, size=64, **options)
    victims = [load_victim(module or GreenClassifier())]
    return assess(texture, views, victims, Judges(tiny_judge(), tiny_judge())).metrics


def test_only_the_paint_that_fools_the_victim_lowers_its_accuracy(sedan):
    green = torch.tensor([0, 1.0, 0])[:, None, None].repeat(1, 4, 4)
    metrics = judge(sedan, green)
    assert [metrics[paint]["accuracy"] for paint in ("clean", "random", "result")] == [1, 1, 0]
    assert judge(sedan, torch.full((3, 4, 4), 0.9))["result"]["accuracy"] == 1


def test_detail_below_eight_bits_is_not_judged(sedan):
    grey = torch.full((3, 4, 4), 100 / 255)
    assert judge(sedan, grey + 0.4 / 255)["result"] == judge(sedan, grey)["result"]


def test_training_views_and_levels_are_refused(sedan):
    with pytest.raises(InputError, match="unseen"):
        judge(sedan, None, split=Split.TRAIN)
    with pytest.raises(InputError, match="255"):
        judge(sedan, torch.full((3, 4, 4), 200.0))
