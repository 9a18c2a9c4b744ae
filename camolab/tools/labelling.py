"""The true classes of a set of images: from a table, from their folders, or none."""

from collections.abc import Callable
from pathlib import Path, PurePosixPath

from camolab.errors import InputError
from camolab.spreadsheet import FileIndex, read_rows
from camolab.victims import Classifier
from camolab.victims.classes import ClassNames, as_number, choose_base

NO_LABELS = "none"
_HEADINGS = (
    *("truelabel", "label", "labels", "trueclass", "class", "classid", "classindex", "labelid"),
    *("groundtruth", "wnid", "synset", "classname", "category", "predictionstring", "target"),
)
_SAMPLE = 32


def find_labels(
    names: list[str],
    table: str | None,
    base: int | None,
    victim: Classifier,
    predict: Callable[[list[str]], list[int]],
) -> tuple[dict[str, int] | None, str]:
    """Each image's class, or None if the clean prediction must serve; and a note on which.

    Args:
        predict: the victim's first class for some of the images.
    """
    classes = ClassNames(victim)
    if table is None:
        written = _from_folders(names, classes)
    else:
        written = {} if table == NO_LABELS else _from_table(Path(table), names)
    if not written:
        return None, "There are no labels, so the victim's clean prediction counts as the truth."
    source = "their folders" if table is None else Path(table).name
    numbers = {
        name: n for name, (label, _) in written.items() if (n := as_number(label)) is not None
    }
    # A model whose classes are themselves called 0, 1, 2… needs no base.
    named = {name: classes.find(label) for name, (label, _) in written.items()}
    if len(numbers) == len(written) and not all(named.values()):
        sample = names[:: -(-len(names) // _SAMPLE)]
        pairs = list(zip((numbers[name] for name in sample), predict(sample), strict=True))
        base = choose_base(list(numbers.values()), pairs, classes.count, base)
        labels = {name: number - base for name, number in numbers.items()}
        return labels, f"The labels, from {source}, count from {base}."
    # Among numbers, the label to name is the one that is not a number.
    for name, (label, place) in sorted(written.items(), key=lambda item: item[0] in numbers):
        if len(named[name]) != 1:
            problem = f"could be class {' or '.join(map(str, sorted(named[name])))}"
            raise InputError(
                f"{place}: the label {label!r} "
                f"{problem if named[name] else f'is no class name of {victim.name}'}; "
                "give all labels as names and WordNet ids, or all as numbers."
            )
    return {name: min(found) for name, found in named.items()}, f"The labels are from {source}."


def _from_folders(names: list[str], classes: ClassNames) -> dict[str, tuple[str, str]]:
    def is_class(folder: str) -> bool:
        number = as_number(folder)
        return bool(classes.find(folder)) or (number is not None and 0 <= number <= classes.count)

    found = {
        name: next(filter(is_class, reversed(PurePosixPath(name).parts[:-1])), None)
        for name in names
    }
    strays = [name for name, folder in found.items() if folder is None]
    if strays and len(strays) < len(names):
        raise InputError(
            f"Some images are in folders named for classes, but {strays[0]} is not; "
            f"move it, or give --labels a table or {NO_LABELS}."
        )
    return {name: (folder, name) for name, folder in found.items() if folder is not None}


def _from_table(path: Path, names: list[str]) -> dict[str, tuple[str, str]]:
    rows, index = read_rows(path), FileIndex(names)
    header = next((row for row in rows[:10] if row.is_header(_HEADINGS)), None)
    label_column = None if header is None else header.find(_HEADINGS)
    columns = [
        c for c in range(max((len(row.cells) for row in rows), default=0)) if c != label_column
    ]
    matched = {c: {name for row in rows for name in index.matches(row[c])} for c in columns}
    file_column = max(columns, key=lambda column: len(matched[column]), default=None)
    if file_column is None or not matched[file_column]:
        raise InputError(f"{path} names none of the images; give it a column of their file names.")
    listed = [(name, row) for row in rows if (name := index.look_up(row, file_column))]
    if label_column is None:
        others = [c for c in columns if c != file_column and any(row[c] for _, row in listed)]
        if len(others) != 1:
            raise InputError(f"{path} does not show which column holds labels; head it 'label'.")
        (label_column,) = others
    written: dict[str, tuple[str, str]] = {}
    for name, row in listed:
        if written.setdefault(name, (row[label_column], row.place))[0] != row[label_column]:
            raise InputError(f"{row.place} gives {name} a second label; keep one.")
    for name in names:
        if not written.get(name, ("",))[0]:
            raise InputError(f"{path} has no label for {name}; add one, or move the image.")
    return written
