"""``camolab dpa import`` and ``camolab dpa default``."""

import hashlib
from pathlib import Path

from camolab.files import PathLike, write_bytes, write_text
from camolab.home import PROXY, default_dpa, default_pointer
from camolab.naturalness import load_dpa, save_dpa
from camolab.naturalness.released import read_released
from camolab.naturalness.storage import MODEL_FILE, model_path
from camolab.tools import folders
from camolab.tools.folders import Result


def import_dpa(
    checkpoint: PathLike, out: PathLike | None = None, *, default: bool = False
) -> Result:
    """Turn the authors' ``checkpoint_best.pth`` into ``model.safetensors``.

    Args:
        default: also use it from now on, wherever ``--dpa`` is left out.
    """
    with folders.claim(out, "import") as folder:
        folders.refuse_to_overwrite(folder)
        model = read_released(Path(checkpoint))
        save_dpa(model, folder / MODEL_FILE)
        note = f"Use it with --dpa {folder / MODEL_FILE}."
        if default:
            note = f"The default model is now {set_default_dpa(folder)}."
        about = {"labels": model.labels, "backbone": model.backbone.name}
        metrics = {"naturalness_model": about, "provenance": model.provenance, "notes": [note]}
        return folders.finish(folder, "dpa import", metrics)


def set_default_dpa(model: PathLike | None = None) -> str:
    """Make a model, or ``proxy``, the user's default; and return the default.

    A copy is kept under a name made from its contents, so runs that used it always find it.
    """
    pointer = default_pointer()
    if model == PROXY:
        pointer.unlink(missing_ok=True)
    elif model is not None:
        load_dpa(model)
        content = model_path(model).read_bytes()
        name = f"{hashlib.sha256(content).hexdigest()[:16]}.safetensors"
        write_bytes(pointer.with_name(name), content)
        write_text(pointer, name)
    return default_dpa()
