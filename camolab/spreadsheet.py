"""The one reader of tables, as people and spreadsheets save them."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from camolab.errors import InputError, first_line
from camolab.files import read_text

_SEPARATORS = "\t", ";", ",", "|", " "


@dataclass(frozen=True)
class Row:
    """The trimmed cells of one line that is not empty."""

    path: Path
    line: int
    cells: list[str]

    def __getitem__(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    @property
    def place(self) -> str:
        return f"{self.path}, line {self.line}"

    def find(self, names: Iterable[str]) -> int | None:
        """The column headed by the first of ``names`` here, whatever its case and punctuation."""
        headings = [re.sub(r"\(.*\)|[\W_]", "", cell.casefold()) for cell in self.cells]
        return next((headings.index(name) for name in names if name in headings), None)

    def is_header(self, names: Iterable[str]) -> bool:
        return sum(map(bool, self.cells)) > 1 and self.find(names) is not None

    def number(self, column: int) -> float:
        """A cell as a number, with a decimal point or comma."""
        try:
            value = float(self[column].replace(",", "."))
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise InputError(f"{self.place}: {self[column]!r} is not a number; correct it.")
        return value


def read_rows(path: Path) -> list[Row]:
    """Rows split by whichever separator gives most of them the same width."""
    try:
        text = read_text(path)
        if "\0" in text:
            raise ValueError("it is not UTF-8 text")
        separator = max(_SEPARATORS, key=lambda one: _regularity(text[:50_000], one))
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        rows = [Row(path, reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except (OSError, ValueError, csv.Error) as error:
        raise InputError(
            f"Cannot read {path} ({first_line(error)}); give a table saved as CSV UTF-8."
        ) from error
    return [row for row in rows if any(row.cells)]


def find_header(rows: list[Row], path: Path, names: Sequence[str]) -> tuple[Row, list[Row]]:
    """The first row of several cells with one of these headings, and the rows beneath it."""
    for index, row in enumerate(rows[:20]):
        if row.is_header(names):
            return row, rows[index + 1 :]
    raise InputError(f"{path} has no column headed {names[0]!r}; add a row of headings.")


def _regularity(text: str, separator: str) -> float:
    rows = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    widths = Counter(len(cells) for cells in rows if len(cells) > 1)
    # Spaces and commas also occur within names and numbers, so they must win clearly.
    return max(widths.values(), default=0) * {" ": 0.3, ",": 0.6}.get(separator, 1)


class FileIndex:
    """Finds which of a set of files a cell names: by path, by name, or by name less its suffix."""

    def __init__(self, names: Collection[str]) -> None:
        self._matches: dict[str, list[str]] = {}
        for name in names:
            path = PurePosixPath(name.casefold())
            for key in {str(path), str(path.with_suffix("")), path.name, path.stem}:
                self._matches.setdefault(key, []).append(name)

    def matches(self, cell: str) -> list[str]:
        parts = cell.casefold().replace("\\", "/").split("/")
        tails = ("/".join(parts[start:]) for start in range(len(parts)))
        found = next((self._matches[tail] for tail in tails if tail in self._matches), [])
        return [cell] if cell in found else found

    def look_up(self, row: Row, column: int) -> str | None:
        found = self.matches(row[column])
        if len(found) > 1:
            raise InputError(
                f"{row.place}: {row[column]} could be {found[0]} or {found[1]}; give its path."
            )
        return found[0] if found else None
