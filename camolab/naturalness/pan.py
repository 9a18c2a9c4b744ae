"""PAN and PAN-phys, as they are downloaded."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from camolab.errors import InputError
from camolab.images import find_images
from camolab.naturalness.pickles import read_score
from camolab.naturalness.rated import SPLITS, RatedImage, check_rating
from camolab.spreadsheet import FileIndex, read_rows

_FACTORS = {
    "background": r"-background(\d+)",
    "luminance": r"-luminance([A-Za-z]+)",
    "pitch": r"-pitch(-?[\d.]+)",
    "yaw": r"-yaw(-?[\d.]+)",
    "distance": r"-distance([\d.]+)",
}


def is_pan(folder: Path) -> bool:
    return (folder / "image").is_dir() and (folder / "score").is_dir()


def has_official_splits(images: list[RatedImage]) -> bool:
    """PAN has, and PAN-phys, whose names give no conditions, has not."""
    return all(_FACTORS.keys() <= image.factors.keys() for image in images)


def read_pan(folder: Path, splits: Path | None) -> list[RatedImage]:
    """Args:
    splits: the folder of the official lists. By default, ``folder`` or its parent.
    """
    images = [_read(folder, name, path) for name, path in find_images([folder / "image"]).items()]
    places = [splits] if splits else [folder, folder / "data", folder.resolve().parent]
    lists = next((place for place in places if _list(place, "test").exists()), None)
    if splits and not lists:
        raise InputError(f"--splits {splits} has no {_list(splits, 'test').name}; give PAN's data.")
    if lists and (splits or has_official_splits(images)):
        index = FileIndex([image.name for image in images])
        member = {
            index.look_up(row, 0): split
            for split in SPLITS
            for row in read_rows(_list(lists, split))
        }
        images = [replace(image, split=member.get(image.name)) for image in images]
    return _with_references(images)


def _list(folder: Path, split: str) -> Path:
    return folder / f"{split}_data_08_label.txt"


def _read(folder: Path, name: str, path: Path) -> RatedImage:
    baseline = name.partition("/")[0] if "/" in name else "all"
    stems = f"{path.name}.npy", f"{baseline}-{path.name}.npy"
    stem = next((stem for stem in stems if (folder / "score" / stem).exists()), None)
    if stem is None:
        raise InputError(f"{path} has no file in {folder / 'score'}; download the set again.")
    score, distribution = read_score(folder / "score" / stem)
    check_rating(folder / "score" / stem, score, distribution)
    found = {factor: re.search(pattern, path.stem) for factor, pattern in _FACTORS.items()}
    gaze = folder / "gaze" / stem
    return RatedImage(
        name=name,
        path=path,
        score=score,
        distribution=distribution,
        factors={"baseline": baseline} | {k: match[1] for k, match in found.items() if match},
        gaze=gaze if gaze.exists() else None,
    )


def _with_references(images: list[RatedImage]) -> list[RatedImage]:
    """No published list says which baseline is the clean car, but it is the best rated by far."""

    def view(image: RatedImage) -> tuple[str, ...]:
        return tuple(image.factors[k] for k in _FACTORS if k in image.factors) or (image.path.name,)

    scores = defaultdict(list)
    for image in images:
        scores[image.baseline].append(image.score or 0.0)
    best = max(scores, key=lambda baseline: fmean(scores[baseline]))
    clean = {view(image): image.path for image in images if image.baseline == best}
    return [replace(image, reference=clean.get(view(image))) for image in images]
