"""From labels as data sets write them to a classifier's class numbers."""

import re
from collections.abc import Sequence

from camolab.errors import InputError
from camolab.victims.base import Classifier

_IMAGENET_CLASSES = 1000


class ClassNames:
    """A classifier's own class names, and for an ImageNet one, WordNet's ids and synonyms."""

    def __init__(self, victim: Classifier) -> None:
        self.count = len(victim.class_names)
        named = list(enumerate(victim.class_names))
        background = self.count - _IMAGENET_CLASSES
        if background in (0, 1) and "goldfish" in victim.class_names[1 + background]:
            from timm.data import ImageNetInfo

            wordnet = ImageNetInfo()
            named += enumerate(wordnet.label_names(), background)
            named += enumerate(wordnet.label_descriptions(), background)
        self._whole: dict[str, set[int]] = {}
        self._synonyms: dict[str, set[int]] = {}
        for index, name in named:
            self._whole.setdefault(_plain(name), set()).add(index)
            for synonym in name.split(","):
                self._synonyms.setdefault(_plain(synonym), set()).add(index)

    def find(self, label: str) -> set[int]:
        """Every class that a name could mean."""
        synset = re.match(r"n\d{8}\b", _plain(label))
        key = synset[0] if synset else _plain(label)
        return self._whole.get(key) or self._synonyms.get(key, set())


def as_number(label: str) -> int | None:
    """A whole number, even as a spreadsheet or ``numpy.savetxt`` writes one."""
    if not re.fullmatch(r"-?\d{1,9}([.,]\d+([eE]\+\d{1,2})?)?", label):
        return None
    value = float(label.replace(",", "."))
    return int(value) if value.is_integer() else None


def choose_base(
    numbers: Sequence[int], sample: Sequence[tuple[int, int]], count: int, stated: int | None
) -> int:
    """Whether labels count from 0 or from 1. The victim's own answers must bear the choice out.

    Args:
        sample: (label as written, the victim's prediction) for some of the clean images.
        count: the victim's number of classes.
    """
    low, high = min(numbers), max(numbers)
    possible = [base for base in (0, 1) if base <= low and high < count + base]
    if not possible or stated not in (None, *possible):
        raise InputError(
            f"The labels run from {low} to {high}, which does not fit {count} classes"
            f"{'' if stated is None else f' counted from {stated}'}; check --labels and --victim."
        )
    hits = [sum(label - base == answer for label, answer in sample) for base in (0, 1)]
    evidence = (
        f"On {len(sample)} clean images the victim agrees with {hits[0]} labels counted from 0, "
        f"and {hits[1]} counted from 1"
    )
    clear = [b for b in (0, 1) if 4 * hits[b] >= len(sample) and hits[b] > 3 * hits[1 - b]]
    if stated is not None and clear not in ([], [stated]):
        raise InputError(f"{evidence}; leave --label-base {stated} out.")
    if stated is not None:
        return stated
    if clear and clear[0] in possible:
        return clear[0]
    if possible == [0] and not clear:
        return 0
    raise InputError(
        f"{evidence}; check that they are its classes and give --label-base, or --labels none."
    )


def _plain(name: str) -> str:
    return " ".join(re.split(r"[\s_-]+", name.strip().casefold()))
