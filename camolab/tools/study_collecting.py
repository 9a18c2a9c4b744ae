"""``camolab study collect``."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from camolab.errors import InputError
from camolab.files import PathLike, check_format, read_json, write_array, write_bytes, write_text
from camolab.naturalness.datasets import KEY, RATINGS, load_rated
from camolab.naturalness.rated import RatedImage
from camolab.naturalness.study.gaze import gaze_map, read_fixations
from camolab.naturalness.study.responses import RATINGS_WANTED, pool, read_raters, screen
from camolab.tools import folders
from camolab.tools.folders import Result
from camolab.tools.keywords import as_list
from camolab.tools.report import Section, publish_sections
from camolab.tools.tables import records_to_csv


def collect_study(
    responses: PathLike | Sequence[PathLike],
    out: PathLike | None = None,
    *,
    study: PathLike,
    fixations: PathLike | None = None,
) -> Result:
    """Merge and screen raters' files into a data set that stands alone, for ``dpa train``.

    Args:
        responses: the raters' files, or folders of them.
        study: the folder that ``study build`` wrote.
        fixations: an eye tracker's table.
    """
    source = Path(study).resolve()
    if not (source / KEY).exists():
        raise InputError(f"--study {study} has no {KEY}; give the folder that study build wrote.")
    built = read_json(source / folders.METRICS)
    check_format(source / folders.METRICS, built.get("format"), folders.FORMAT)
    images = {image.path.name: image for image in load_rated(source / KEY, rated=False)}
    with folders.claim(out, "ratings") as folder:
        folders.refuse_to_overwrite(folder)
        raters, skipped = read_raters(_find_files(as_list(responses)), built["study"], images)
        checks = screen(raters)
        kept = [rater for rater, check in zip(raters, checks, strict=True) if not check["reason"]]
        ratings = pool(kept)
        if not ratings:
            reasons = skipped | {f"rater {check['rater']}": check["reason"] for check in checks}
            listed = "; ".join(f"{name}: {reason}" for name, reason in reasons.items())
            raise InputError(f"No ratings can be used ({listed}). Give the raters' saved files.")
        looks = {}
        if fixations is not None:
            looks = read_fixations(Path(fixations), kept, images, built["settings"]["size"])

        rows = []
        for name, image in ((name, image) for name, image in images.items() if name in ratings):
            gaze = f"gaze/{name}.npy" if len(looks.get(name, ())) else None
            if gaze:
                write_array(folder / gaze, gaze_map(looks[name]))
            counts = {f"n{level}": ratings[name].count(level) for level in range(1, 6)}
            rows.append(
                {"mos": fmean(ratings[name])}
                | counts
                | _copy(image, source, folder)
                | {"gaze": gaze}
            )
        write_text(folder / RATINGS, records_to_csv([{"file": row["file"]} | row for row in rows]))

        few = sum(len(ratings.get(name, ())) < RATINGS_WANTED for name in images)
        notes = [
            f"Kept {len(kept)} of {len(raters)} raters, and {len(rows)} of {len(images)} images."
        ]
        notes += [f"{few} images have under {RATINGS_WANTED} ratings."] * bool(few)
        notes += [f"Passed over {name}: {reason}." for name, reason in skipped.items()]
        metrics = {"study": built["study"], "images": len(rows), "raters": checks, "notes": notes}
        return publish_sections(folder, "study collect", metrics, [_raters_section(checks)])


def _find_files(paths: Sequence[PathLike]) -> list[Path]:
    found = []
    for path in map(Path, paths):
        if not path.exists():
            raise InputError(f"{path} does not exist; give the raters' files, or their folder.")
        inside = (p for p in path.rglob("*") if p.suffix.lower() == ".json" and p.name[0] != ".")
        found += sorted(inside) if path.is_dir() else [path]
    return found


def _copy(image: RatedImage, source: Path, folder: Path) -> dict[str, Any]:
    """The image's conditions, and the places of its files in the data set."""
    places = {}
    for column, path, kind in (
        ("file", image.path, "images"),
        ("reference", image.reference, "images"),
        ("mask", image.mask, "masks"),
    ):
        if path is None or not path.resolve().is_relative_to(source):
            raise InputError(f"{source / KEY} has been changed; restore it.")
        places[column] = f"{kind}/{path.name}"
        if not (folder / places[column]).exists():
            write_bytes(folder / places[column], path.read_bytes())
    return image.factors | places


def _raters_section(checks: Sequence[dict[str, Any]]) -> Section:
    table = [["Rater", "Ratings", "Change on repeats", "Agreement with others", "Left out for"]]
    for check in checks:
        figures = (
            "" if check[k] is None else f"{check[k]:.2f}" for k in ("repeat_gap", "agreement")
        )
        table.append([str(check["rater"]), str(check["ratings"]), *figures, check["reason"] or ""])
    return Section("Raters", table=table)
