"""``camolab print``."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from camolab.errors import InputError, check_range
from camolab.evaluation.destruction import is_prefiltered
from camolab.files import PathLike
from camolab.images import to_picture
from camolab.scenarios.paper.sheet import PAIRS, SheetCode, dots_per_pixel
from camolab.scenarios.paper.sheet_pdf import Pair, write_sheets
from camolab.scenarios.paper.wrap_pdf import OVERLAP, write_wrap
from camolab.tools import folders
from camolab.tools.folders import Result
from camolab.tools.inputs import open_subject
from camolab.tools.keywords import normalise
from camolab.tools.perturbed import CLEAN, PerturbedRun, Record
from camolab.tools.setting import flag
from camolab.tools.settings import PrintSettings, VehicleSettings

_ACTUAL_SIZE = "Print at 100% (actual size), and check the scale bar."


def print_run(
    run: PathLike, out: PathLike | None = None, *, progress: bool = False, **given: Any
) -> Result:
    """Write ``sheets/*.pdf`` for a ``perturb`` run, or ``wrap.pdf`` for a camouflage.

    Args:
        given: fields of :class:`~camolab.tools.settings.PrintSettings`.
    """
    values, _ = normalise(PrintSettings, given)
    settings = PrintSettings(**values)
    with folders.claim(out, "print") as folder:
        folders.refuse_to_overwrite(folder)
        perturbed = PerturbedRun.open(run)
        unused = ("scale",) if perturbed else ("method", "eps", "case", "pairs", "seed")
        folders.check_attack_run(run, perturbed is not None, map(flag, values.keys() & unused))
        if perturbed:
            metrics = _sheets(perturbed, folder, settings, progress)
        else:
            metrics = _wrap(run, folder, settings)
        metrics |= {"run": str(Path(run).resolve()), "settings": asdict(settings)}
        return folders.finish(folder, "print", metrics)


def _sheets(
    run: PerturbedRun, folder: Path, settings: PrintSettings, progress: bool
) -> dict[str, Any]:
    dots = dots_per_pixel(run.metrics["image_size"], settings.dpi)
    rows, notes = [], [_ACTUAL_SIZE, "Photograph one whole sheet at a time, lying flat."]
    attacks = run.attacks(settings.method, settings.eps)
    for attack in tqdm(attacks, "printing", unit="attack", disable=not progress):
        title = f"{attack['method']}, eps {attack['eps']}"
        chosen = _choose(run, attack["folder"], settings)
        if not chosen:
            notes.append(f"No pair passes the prefilter for {title}.")
            continue
        file = f"sheets/{attack['folder'].replace('/', '-')}.pdf"
        pages = _pages(run, attack, chosen, settings)
        write_sheets(folder / file, title, settings.paper.lower(), pages)
        counts = {"pairs": len(chosen), "sheets": -(-len(chosen) // PAIRS), "file": file}
        rows.append({"method": attack["method"], "eps": attack["eps"]} | counts)
    table = [["File", "Pairs", "Sheets"]]
    table += [[str(row["file"]), str(row["pairs"]), str(row["sheets"])] for row in rows]
    title = f"Sheets at {settings.dpi} dpi, {dots} dots a pixel"
    return {"run_id": run.metrics["run_id"], "rows": rows, "tables": {title: table}, "notes": notes}


def _choose(run: PerturbedRun, kind: str, settings: PrintSettings) -> dict[int, Record]:
    """In the average case, every attack gets the same images."""
    numbers = [
        number
        for number, record in enumerate(run.records())
        if settings.case == "average" or is_prefiltered(record.answers[CLEAN], record.answers[kind])
    ]
    kept = set(np.random.default_rng(settings.seed).permutation(numbers)[: settings.pairs].tolist())
    return {number: record for number, record in enumerate(run.records()) if number in kept}


def _pages(
    run: PerturbedRun, attack: dict[str, Any], chosen: dict[int, Record], settings: PrintSettings
) -> Iterator[tuple[SheetCode, list[Pair]]]:
    numbers, row = list(chosen), run.metrics["rows"].index(attack)
    for page, start in enumerate(range(0, len(numbers), PAIRS), 1):
        images = tuple(numbers[start : start + PAIRS])
        is_chosen = settings.case == "prefiltered"
        yield (
            SheetCode(run.metrics["run_id"], row, page, is_chosen, settings.dpi, images),
            [
                (run.picture(CLEAN, chosen[n]), run.picture(attack["folder"], chosen[n]))
                for n in images
            ],
        )


def _wrap(run: PathLike, folder: Path, settings: PrintSettings) -> dict[str, Any]:
    try:
        scale = float(str(settings.scale).removeprefix("1:").removeprefix("1/"))
    except ValueError as error:
        raise InputError(f"--scale is {settings.scale}; give one like 1:10.") from error
    check_range("N in --scale 1:N", scale, 1, 200)
    subject, _ = open_subject(run, VehicleSettings, {})
    assert subject.texture is not None
    pages = write_wrap(
        folder / "wrap.pdf",
        subject.vehicle.layout,
        to_picture(subject.texture),
        scale=scale,
        paper=settings.paper.lower(),
        dpi=settings.dpi,
    )
    panels = [page["panel"] for page in pages]
    table = [
        ["Panel", "Pages"],
        *([name, str(panels.count(name))] for name in dict.fromkeys(panels)),
    ]
    notes = [_ACTUAL_SIZE, "Trim each tile's top and left edges, and lay them on the dashed lines."]
    if subject.displacement is not None:
        notes.append("This run changed the vehicle's shape, which no wrap can do.")
    tables = {f"wrap.pdf at 1:{scale:g}": table}
    return {"scale": scale, "overlap_mm": OVERLAP, "pages": pages, "tables": tables, "notes": notes}
