"""The one image reader, and conversions between 8-bit pictures and tensors."""

import hashlib
import io
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import pillow_heif
import torch
from PIL import Image, ImageCms, ImageOps
from torch import Tensor

from camolab.errors import InputError, first_line
from camolab.files import PathLike, write_bytes

pillow_heif.register_heif_opener()

MAX_PIXELS = 250_000_000
if Image.MAX_IMAGE_PIXELS:  # Pillow's own limit would refuse a 200-megapixel phone's photographs.
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
IMAGE_SUFFIXES = frozenset(
    {".png", ".jpg", ".jpeg", ".jfif", ".webp", ".bmp", ".gif", ".tif", ".tiff"}
    | {".heic", ".heif", ".avif"}
)


def read_image(path: PathLike) -> np.ndarray:
    """A picture as a viewer shows it: upright, sRGB, over white. ``(H, W, 3)`` uint8."""
    with _opened(path) as image:
        ImageOps.exif_transpose(image, in_place=True)
        return as_srgb(image)


def stored_size(path: PathLike) -> tuple[int, int]:
    """Width and height before any rotation, from the header alone."""
    with _opened(path) as image:
        return image.size


def check_pixels(source: object, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise InputError(f"{source} has over {MAX_PIXELS:,} pixels; scale it down.")


@contextmanager
def _opened(path: PathLike) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            check_pixels(path, *image.size)
            yield image
    except InputError:
        raise
    except Image.DecompressionBombError:
        check_pixels(path, MAX_PIXELS, 2)
    except (OSError, ValueError, SyntaxError, EOFError, ImageCms.PyCMSError) as error:
        raise InputError(
            f"Cannot read {path} as an image ({first_line(error)}); save it as PNG or JPEG."
        ) from error


def as_srgb(image: Image.Image) -> np.ndarray:
    """Any Pillow image as ``(H, W, 3)`` uint8 sRGB, transparency shown over white."""
    check_pixels("A picture", *image.size)
    profile = image.info.get("icc_profile")
    if image.mode[0] in "IF":  # 16-bit grey, or floats from 0 to 1.
        levels = np.asarray(image) * (255 if image.mode == "F" else 1 / 257)
        image = Image.fromarray(levels.round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")
    if profile:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if source.profile.xcolor_space.strip() == image.mode:
            srgb = ImageCms.createProfile("sRGB")
            image = ImageCms.profileToProfile(image, source, srgb, outputMode="RGB") or image
    return np.array(image if image.mode == "RGB" else image.convert("RGB"))


def find_images(
    paths: Iterable[PathLike],
    suffixes: Collection[str] = IMAGE_SUFFIXES,
    *,
    without: Path | None = None,
) -> dict[str, Path]:
    """Pictures among files and folders, keyed by their name within the folder given.

    Hidden files and files of other kinds are passed over. Where two pictures would share a
    key, all are keyed by their whole path.

    Args:
        without: a folder to leave out, such as a command's own output.
    """
    found: list[tuple[str, Path]] = []
    for path in map(Path, paths):
        if path.is_file():
            found.append((path.name, path))
            continue
        if not path.is_dir():
            raise InputError(f"{path} does not exist; give an image or a folder of images.")
        inside = [
            (file.relative_to(path).as_posix(), file)
            for file in sorted(path.rglob("*"))
            if file.suffix.lower() in suffixes
            and file.is_file()
            and not (without and file.resolve().is_relative_to(without.resolve()))
            and not any(
                part.startswith((".", "__MACOSX", "@eaDir"))
                for part in file.relative_to(path).parts
            )
        ]
        if not inside:
            raise InputError(f"{path} holds no images; use {', '.join(sorted(suffixes))}.")
        found += inside
    named = dict(found)
    return named if len(named) == len(found) else {file.as_posix(): file for _, file in found}


def fingerprint_files(files: Mapping[str, Path]) -> str:
    """Of their names and sizes, which is quick however many there are."""
    listing = [(name, path.stat().st_size) for name, path in files.items()]
    return hashlib.sha256(ascii(listing).encode()).hexdigest()


def output_names(files: Mapping[str, Path], suffix: str) -> dict[str, str]:
    """For what :func:`find_images` found: different names, all of which stay within a folder."""
    names = {name: Path(name) for name in files}
    if any(path.is_absolute() or ".." in path.parts for path in names.values()):
        root = os.path.commonpath([path.resolve().parent for path in files.values()])
        names = {name: path.resolve().relative_to(root) for name, path in files.items()}
    taken: set[str] = set()
    outputs = {}
    for name, path in names.items():
        output = path.with_suffix(suffix).as_posix()
        while output.casefold() in taken:
            output = f"{output.removesuffix(suffix)}-{path.suffix[1:]}{suffix}"
        taken.add(output.casefold())
        outputs[name] = output
    return outputs


def to_tensor(picture: np.ndarray) -> Tensor:
    """``(..., H, W, 3)`` uint8 to ``(..., 3, H, W)`` float in [0, 1]."""
    return torch.from_numpy(picture).movedim(-1, -3).float() / 255


def to_picture(image: Tensor) -> np.ndarray:
    """``(..., 3, H, W)`` float in [0, 1] to ``(..., H, W, 3)`` uint8."""
    levels = (image.detach().clamp(0, 1) * 255).round().byte()
    return levels.movedim(-3, -1).contiguous().cpu().numpy()


def check_images(images: object, source: str) -> Tensor:
    """Refuse anything but ``(B, 3, H, W)`` floats in [0, 1], give or take rounding."""
    if not isinstance(images, Tensor) or images.ndim != 4 or images.shape[1] != 3:
        raise InputError(f"{source} has the wrong shape; give a (B, 3, H, W) tensor.")
    if not (images.is_floating_point() and images.min() >= -1e-4 and images.max() <= 1 + 1e-4):
        raise InputError(
            f"{source} has values outside [0, 1]; divide 0–255 levels by 255, and clamp."
        )
    return images


def quantise(image: Tensor) -> Tensor:
    """The values that an 8-bit file would hold."""
    return (image.clamp(0, 1) * 255).round() / 255


def save_image(path: Path, picture: np.ndarray) -> None:
    """Write a uint8 picture, as PNG or JPEG according to the suffix."""
    blue_first = picture if picture.ndim == 2 else cv2.cvtColor(picture, cv2.COLOR_RGB2BGR)
    options = [] if path.suffix == ".png" else [cv2.IMWRITE_JPEG_QUALITY, 88]
    write_bytes(path, cv2.imencode(path.suffix, blue_first, options)[1].tobytes())
