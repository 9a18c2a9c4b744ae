"""Opening rated images: PAN's layout, or a table beside its pictures."""

from collections import defaultdict
from functools import cache
from pathlib import Path
from statistics import fmean

import numpy as np

from camolab.errors import InputError, check_choice
from camolab.images import find_images
from camolab.naturalness.model import LEVELS
from camolab.naturalness.pan import is_pan, read_pan
from camolab.naturalness.rated import MAX_IMAGES, SPLITS, RatedImage, check_rating
from camolab.spreadsheet import FileIndex, Row, find_header, read_rows

RATINGS, KEY = "ratings.csv", "key.csv"
IMAGE_HEADINGS = "file", "filename", "image", "imagename", "imageid", "path", "picture", "name"
_SCORE = "mos", "rating", "score", "naturalness", "meanrating", "mean"
_BASELINE = "baseline", "paint", "method", "group"
_IGNORED = "rater", "participant", "subject", "format"
_SPLIT_NAMES = {"training": "train", "val": "valid", "validation": "valid", "testing": "test"}


def load_rated(source: Path, *, splits: Path | None = None, rated: bool = True) -> list[RatedImage]:
    """Args:
    source: PAN, PAN-phys, a table, or a folder that holds one.
    rated: whether a table must have ratings.
    """
    if not source.exists():
        raise InputError(f"{source} does not exist; give PAN's folder or a table of ratings.")
    folder = next((place for place in (source, source / "PAN") if is_pan(place)), None)
    images = read_pan(folder, splits) if folder else _read_table(_find_table(source), rated)
    if not 0 < len(images) <= MAX_IMAGES:
        raise InputError(f"{source} has {len(images):,} images; give 1 to {MAX_IMAGES:,}.")
    return images


def _find_table(source: Path) -> Path:
    if source.is_file():
        return source
    tables = [p for p in source.iterdir() if p.suffix.lower() == ".csv" and p.name[0] != "."]
    tables = [path for path in tables if path.name in (RATINGS, KEY)] or tables
    if len(tables) != 1:
        raise InputError(f"{source} is not PAN, and holds {len(tables)} tables; give one's path.")
    return tables[0]


def _read_table(path: Path, rated: bool) -> list[RatedImage]:
    """A row for each image, or one for each rating of it."""
    header, rows = find_header(read_rows(path), path, IMAGE_HEADINGS)
    file, score = header.find(IMAGE_HEADINGS), header.find(_SCORE)
    levels = [
        column
        for n in range(1, LEVELS + 1)
        if (column := header.find([f"{prefix}{n}" for prefix in ("n", "p", "c", "count", "")]))
        is not None
    ]
    if len(levels) != LEVELS:
        levels = []
    if rated and score is None and not levels:
        raise InputError(f"{path} has no column of ratings; head it 'rating' or 'mos'.")
    assert file is not None
    special = {name: header.find([name]) for name in ("split", "gaze", "mask", "reference")}
    taken = {file, score, *levels, *special.values(), *(header.find([n]) for n in _IGNORED)}
    factors = {c: name for c, name in enumerate(header.cells) if name and c not in taken}
    if (baseline := header.find(_BASELINE)) is not None:
        factors[baseline] = "baseline"

    @cache
    def beside() -> tuple[dict[str, Path], FileIndex]:
        found = find_images([path.parent])
        return found, FileIndex(found)

    def locate(row: Row, column: int | None) -> Path | None:
        if column is None or not row[column]:
            return None
        direct = path.parent / row[column].replace("\\", "/")
        if direct.is_file():
            return direct
        name = beside()[1].look_up(row, column)
        if name is None:
            raise InputError(f"{row.place}: {row[column]} is not beside the table; correct it.")
        return beside()[0][name]

    groups: dict[Path, list[Row]] = defaultdict(list)
    for row in rows:
        picture = locate(row, file)
        if picture is None:
            raise InputError(f"{row.place} names no image; fill it in, or delete the row.")
        groups[picture].append(row)
    images = []
    for picture, group in groups.items():
        first, (mean, distribution) = group[0], _rating(group, score, levels)
        images.append(
            RatedImage(
                name=first[file],
                path=picture,
                score=mean,
                distribution=distribution,
                factors={name: first[column] for column, name in factors.items()},
                split=_split(first, special["split"]),
                gaze=locate(first, special["gaze"]),
                mask=locate(first, special["mask"]),
                reference=locate(first, special["reference"]),
            )
        )
    return images


def _rating(
    rows: list[Row], score: int | None, levels: list[int]
) -> tuple[float | None, list[float] | None]:
    if score is None and not levels:
        return None, None
    values, counts = [], []
    for row in rows:
        counts.append([row.number(column) for column in levels])
        total = sum(counts[-1]) or 1
        weighted = sum(level * n for level, n in enumerate(counts[-1], 1)) / total
        values.append(weighted if score is None else row.number(score))
        check_rating(row.place, values[-1], counts[-1] or None)
    if levels:
        return fmean(values), np.sum(counts, 0).tolist()
    is_raw = len(values) > 1 and all(value.is_integer() for value in map(float, values))
    return fmean(values), [values.count(n) for n in range(1, LEVELS + 1)] if is_raw else None


def _split(row: Row, column: int | None) -> str | None:
    if column is None:
        return None
    name = _SPLIT_NAMES.get(row[column].lower(), row[column].lower())
    check_choice(f"{row.place}: the split", name, SPLITS)
    return name
