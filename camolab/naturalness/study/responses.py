"""The files that raters save, and which of them to trust."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np

from camolab.errors import InputError, first_line
from camolab.files import check_format, read_json
from camolab.naturalness.agreement import correlations

FORMAT = 1
RATINGS_WANTED = 10
_WORST_REPEAT = 1.25
_LEAST_AGREEMENT, _LEAST_SHARED, _LEAST_OTHERS = 0.2, 10, 2
_LEAST_RATINGS = 5


@dataclass(frozen=True)
class Trial:
    """Attributes:
    kind: ``warm-up``, ``rating`` or ``repeat``.
    shown_at, hidden_at: milliseconds since 1970.
    """

    image: str
    kind: str
    rating: int
    shown_at: float
    hidden_at: float


@dataclass(frozen=True)
class Rater:
    number: int
    path: Path
    trials: list[Trial]

    @property
    def ratings(self) -> dict[str, int]:
        """The first rating of each image. Warm-ups and repeats do not count."""
        return {trial.image: trial.rating for trial in self.trials if trial.kind == "rating"}


def read_raters(
    paths: Sequence[Path], study: str, images: Collection[str]
) -> tuple[list[Rater], dict[str, str]]:
    """One entry for each rater, and the reason for each file that is passed over."""
    raters: dict[int, Rater] = {}
    skipped = {}
    for path in paths:
        content = read_json(path)
        if not isinstance(content, dict) or content.get("study") != study:
            skipped[path.name] = "it holds no ratings of this study"
            continue
        rater = _parse(path, content, images)
        earlier = raters.setdefault(rater.number, rater)
        if earlier is rater:
            continue
        shorter, longer = sorted((rater, earlier), key=lambda one: len(one.trials))
        if shorter.trials != longer.trials[: len(shorter.trials)]:
            raise InputError(
                f"{earlier.path} and {path} are different sessions of rater {rater.number}; "
                'remove one, or change its "rater" if they are two people.'
            )
        raters[rater.number] = longer
        skipped[shorter.path.name] = f"{longer.path.name} holds all of it"
    return [raters[number] for number in sorted(raters)], skipped


def _parse(path: Path, content: dict, images: Collection[str]) -> Rater:
    check_format(path, content.get("format"), FORMAT)
    try:
        trials = [Trial(**trial) for trial in content["trials"]]
        for trial in trials:
            if trial.image not in images or trial.rating not in range(1, 6):
                raise ValueError(f"{trial.image} is rated {trial.rating!r}")
        return Rater(int(content["rater"]), path, trials)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged ({first_line(error)}); save it again.") from error


def screen(raters: Sequence[Rater]) -> list[dict]:
    """Each rater's checks, and the ``reason`` to leave them out, if there is one."""
    rows: list[dict] = []
    for rater in raters:
        first = rater.ratings
        repeats = [t for t in rater.trials if t.kind == "repeat" and t.image in first]
        gap = fmean(abs(t.rating - first[t.image]) for t in repeats) if repeats else None
        reason = None
        if len(first) < _LEAST_RATINGS:
            reason = f"under {_LEAST_RATINGS} ratings"
        elif len(set(first.values())) == 1:
            reason = "the same rating for every image"
        elif gap is not None and gap > _WORST_REPEAT:
            reason = "repeated images got very different ratings"
        rows.append(
            {
                "rater": rater.number,
                "ratings": len(first),
                "repeat_gap": gap,
                "agreement": None,
                "reason": reason,
            }
        )

    # The worst goes first, so that one contrary rater cannot make the others look wrong.
    while True:
        kept = [(rater, row) for rater, row in zip(raters, rows, strict=True) if not row["reason"]]
        pooled = pool([rater for rater, _ in kept])
        for rater, row in kept:
            row["agreement"] = _agreement(rater, pooled)
        judged = [row for _, row in kept if row["agreement"] is not None]
        worst = min(judged, key=lambda row: row["agreement"], default=None)
        if worst is None or worst["agreement"] >= _LEAST_AGREEMENT:
            return rows
        worst["reason"] = "no agreement with the other raters"


def pool(raters: Sequence[Rater]) -> dict[str, list[int]]:
    ratings = defaultdict(list)
    for rater in raters:
        for image, rating in rater.ratings.items():
            ratings[image].append(rating)
    return ratings


def _agreement(rater: Rater, pooled: Mapping[str, list[int]]) -> float | None:
    pairs = [
        (rating, (sum(pooled[image]) - rating) / (len(pooled[image]) - 1))
        for image, rating in rater.ratings.items()
        if len(pooled[image]) > _LEAST_OTHERS
    ]
    return correlations(*np.transpose(pairs))["plcc"] if len(pairs) >= _LEAST_SHARED else None
