"""``camolab score`` and ``camolab dpa proxy``."""

from collections.abc import Sequence

import torch
from tqdm import tqdm

from camolab.devices import choose_device
from camolab.files import PathLike
from camolab.images import find_images, read_image, to_tensor
from camolab.naturalness import load_dpa
from camolab.naturalness.model import prepare
from camolab.naturalness.proxy import build_proxy
from camolab.tools import folders
from camolab.tools.folders import Result
from camolab.tools.inputs import as_list

_BATCH = 16


def score(
    images: PathLike | Sequence[PathLike],
    out: PathLike | None = None,
    *,
    dpa: PathLike | None = None,
    device: str | torch.device | None = None,
    progress: bool = False,
) -> Result:
    """Rate the naturalness of pictures of vehicles, given as files or folders."""
    target = choose_device(device)
    files = find_images(as_list(images))
    with folders.claim(out, "score") as folder:
        folders.refuse_to_overwrite(folder)
        model, names = load_dpa(dpa, device=target), list(files)
        scores: dict[str, float] = {}
        distributions: dict[str, list[float]] = {}
        for start in tqdm(
            range(0, len(names), _BATCH), "scoring", unit="batch", disable=not progress
        ):
            batch = names[start : start + _BATCH]
            pictures = torch.cat(
                [prepare(to_tensor(read_image(files[name]))[None]) for name in batch]
            )
            rating = model(pictures.to(target))
            scores |= zip(batch, rating.score.tolist(), strict=True)
            distributions |= zip(batch, rating.distribution.tolist(), strict=True)
        about = {"labels": model.labels, "backbone": model.backbone.name}
        metrics = {"naturalness_model": about, "scores": scores, "distributions": distributions}
        return folders.finish(folder, "score", metrics)


def rebuild_proxy(
    out: PathLike | None = None,
    *,
    device: str | torch.device | None = None,
    progress: bool = False,
    **options: int,
) -> Result:
    """Train the bundled proxy and its held-out judge again, into ``out``."""
    target = choose_device(device)
    with folders.claim(out, "proxy") as folder:
        folders.refuse_to_overwrite(folder)
        tests = build_proxy(folder, device=target, progress=progress, **options)
        return folders.finish(
            folder, "dpa proxy", {"naturalness_model": {"labels": "proxy"}, "tests": tests}
        )
