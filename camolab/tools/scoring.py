"""``camolab score``."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import torch

from camolab.devices import choose_device, full_precision
from camolab.files import PathLike
from camolab.images import (
    find_images,
    fingerprint_files,
    output_names,
    read_image,
    save_image,
    to_picture,
)
from camolab.naturalness import load_dpa
from camolab.naturalness.overlay import overlay
from camolab.naturalness.rated import decode
from camolab.networks import fingerprint
from camolab.tools import folders, resuming
from camolab.tools.folders import Result
from camolab.tools.keywords import as_list
from camolab.tools.report import Section, publish_sections

_BATCH = 16
_SHOWN = 48


def score(
    images: PathLike | Sequence[PathLike],
    out: PathLike | None = None,
    *,
    dpa: PathLike | None = None,
    resume: bool = False,
    device: str | torch.device | None = None,
    progress: bool = False,
) -> Result:
    """Rate the naturalness of pictures of vehicles, and show where the model looked."""
    target = choose_device(device)
    with folders.claim(out, "score", resume=resume) as folder:
        resuming.check_free(folder, resume)
        files = find_images(as_list(images), without=folder / "attention")
        model, names = load_dpa(dpa, device=target), list(files)
        outputs = output_names(files, ".jpg")

        def rate(batches: Sequence[int]) -> Iterator[list]:
            for number in batches:
                batch = names[number * _BATCH :][:_BATCH]
                paths = [files[name] for name in batch]
                pictures = decode(paths, antialias=not model.backbone.released_input) / 255
                with full_precision():
                    values, shares, attention = model.explain(pictures.to(target))
                marked = map(overlay, to_picture(pictures), attention.cpu().numpy())
                for name, picture in zip(batch, marked, strict=True):
                    save_image(folder / "attention" / outputs[name], picture)
                yield list(zip(batch, values.tolist(), shares.tolist(), strict=True))

        inputs = {"sha256": [fingerprint_files(files), fingerprint(model.head.parameters())]}
        journal = resuming.open_journal(folder, "score", inputs, progress)
        batches = journal.results("scoring", -(-len(names) // _BATCH), rate, "batch")
        rated = [row for batch in batches for row in batch]
        scores, distributions = ({row[0]: row[column] for row in rated} for column in (1, 2))
        shown = [
            (
                f"{Path(name).name}: {scores[name]:.2f} ({model.labels})",
                read_image(folder / "attention" / outputs[name]),
            )
            for name in names[:_SHOWN]
        ]
        table = [["File", f"Score ({model.labels})", *(f"Rated {level}" for level in range(1, 6))]]
        table += [[n, f"{scores[n]:.2f}", *(f"{p:.0%}" for p in distributions[n])] for n in names]
        about = {"labels": model.labels, "backbone": model.backbone.name}
        metrics = {"naturalness_model": about, "scores": scores, "distributions": distributions}
        sections = [Section("Naturalness", table=table), Section("Attention", pictures=shown)]
        return publish_sections(folder, "score", metrics, sections)
