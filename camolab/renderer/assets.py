"""Finding the files that a mesh names. Only the mesh's own folder is searched."""

from pathlib import Path, PureWindowsPath
from unicodedata import normalize
from urllib.parse import unquote


def find_asset(folder: Path, reference: str) -> Path | None:
    """The best match in any letter case and Unicode form, up to two folders down."""
    spellings = dict.fromkeys([reference, unquote(reference)])
    return next(filter(None, (_find(folder, spelling) for spelling in spellings)), None)


def _find(folder: Path, reference: str) -> Path | None:
    parts = _plain(PureWindowsPath(reference.strip('"')).parts)
    best, longest = None, 0.0
    for pattern in ("*", "*/*", "*/*/*"):
        for file in sorted(folder.glob(pattern)):
            own = _plain(file.relative_to(folder).parts)
            if own[-1:] == parts[-1:] and file.resolve().is_relative_to(folder.resolve()):
                shared = len(own) if own == parts[-len(own) :] else 0.5
                best, longest = (file, shared) if shared > longest else (best, longest)
        if longest >= len(parts):
            break
    return best


def _plain(parts: tuple[str, ...]) -> list[str]:
    return [normalize("NFC", part).casefold() for part in parts]
