"""``camolab score``."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from camolab.devices import choose_device, full_precision
from camolab.files import PathLike
from camolab.images import find_images, output_names, save_image, to_picture
from camolab.naturalness import load_dpa
from camolab.naturalness.overlay import overlay
from camolab.naturalness.rated import decode
from camolab.tools import folders
from camolab.tools.folders import Result
from camolab.tools.inputs import as_list
from camolab.tools.report import Section, publish_sections

_BATCH = 16
_SHOWN = 48


def score(
    images: PathLike | Sequence[PathLike],
    out: PathLike | None = None,
    *,
    dpa: PathLike | None = None,
    device: str | torch.device | None = None,
    progress: bool = False,
) -> Result:
    """Rate the naturalness of pictures of vehicles, and show where the model looked."""
    target = choose_device(device)
    files = find_images(as_list(images))
    with folders.claim(out, "score") as folder:
        folders.refuse_to_overwrite(folder)
        model, names = load_dpa(dpa, device=target), list(files)
        outputs = output_names(files, ".jpg")
        shown: list[tuple[str, np.ndarray]] = []
        scores: dict[str, float] = {}
        distributions: dict[str, list[float]] = {}
        for start in tqdm(
            range(0, len(names), _BATCH), "scoring", unit="batch", disable=not progress
        ):
            batch = names[start : start + _BATCH]
            paths = [files[name] for name in batch]
            pictures = decode(paths, antialias=not model.backbone.released_input) / 255
            with full_precision():
                values, shares, attention = model.explain(pictures.to(target))
            scores |= zip(batch, values.tolist(), strict=True)
            distributions |= zip(batch, shares.tolist(), strict=True)
            for name, picture, heat in zip(
                batch, to_picture(pictures), attention.cpu(), strict=True
            ):
                marked = overlay(picture, heat.numpy())
                save_image(folder / "attention" / outputs[name], marked)
                if len(shown) < _SHOWN:
                    shown.append(
                        (f"{Path(name).name}: {scores[name]:.2f} ({model.labels})", marked)
                    )
        table = [["File", f"Score ({model.labels})", *(f"Rated {level}" for level in range(1, 6))]]
        table += [[n, f"{scores[n]:.2f}", *(f"{p:.0%}" for p in distributions[n])] for n in names]
        about = {"labels": model.labels, "backbone": model.backbone.name}
        metrics = {"naturalness_model": about, "scores": scores, "distributions": distributions}
        sections = [Section("Naturalness", table=table), Section("Attention", pictures=shown)]
        return publish_sections(folder, "score", metrics, sections)
