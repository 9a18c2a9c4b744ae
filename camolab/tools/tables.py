"""Rows of text as CSV, Markdown and LaTeX. Whatever the cells hold stays text."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from typing import Any

_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "±": r"$\pm$",
    "\n": " ",
} | {character: "\\" + character for character in "&%$#_{}"}

Rows = Sequence[Sequence[str]]


def to_csv(rows: Sequence[Sequence[object]]) -> str:
    """A leading apostrophe keeps a spreadsheet from running a name as a formula."""
    file = io.StringIO()
    csv.writer(file).writerows(
        [
            f"'{cell}" if isinstance(cell, str) and re.match(r"[=+\-@\t\r]", cell) else cell
            for cell in row
        ]
        for row in rows
    )
    return file.getvalue()


def records_to_csv(records: Sequence[dict[str, Any]]) -> str:
    """A column for each key. Nested keys are joined by ``_``, and an interval takes two."""
    flat = [dict(_flatten(record)) for record in records]
    columns = list(dict.fromkeys(key for record in flat for key in record))
    return to_csv([columns, *([record.get(key) for key in columns] for record in flat)])


def _flatten(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, object]]:
    for key, value in record.items():
        if key.endswith("interval"):
            value = dict(zip(("low", "high"), value or (None, None), strict=True))
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}_")
        else:
            yield prefix + key, value


def to_markdown(rows: Rows, notes: Sequence[str]) -> str:
    def escape(text: str) -> str:
        return re.sub(r"([\\`*\[\]<>|&$]|(?<!\w)_|_(?!\w))", r"\\\1", text).replace("\n", " ")

    header, *body = ("| " + " | ".join(map(escape, row)) + " |" for row in rows)
    lines = [header, "|---" * len(rows[0]) + "|", *body, "", *(f"- {escape(n)}" for n in notes)]
    return "\n".join(lines) + "\n"


def to_latex(rows: Rows, notes: Sequence[str]) -> str:
    """A ``tabular`` that needs no package, with the notes beneath it."""
    escapes = str.maketrans(_LATEX)
    header, *body = (" & ".join(cell.translate(escapes) for cell in row) + r" \\" for row in rows)
    begin = rf"\begin{{tabular}}{{{'l' * len(rows[0])}}}"
    beneath = [rf"\par{{\footnotesize {note.translate(escapes)}}}" for note in notes]
    return "\n".join(
        [begin, r"\hline", header, r"\hline", *body, r"\hline", r"\end{tabular}", *beneath, ""]
    )
