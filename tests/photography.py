"""A phone's photograph of a page, made with OpenCV alone so that it shares nothing with camolab."""

import cv2
import numpy as np
import pypdfium2


def rasterise(pdf, dpi=300):
    """Each page of a PDF, as PDFium draws it."""
    with pypdfium2.PdfDocument(pdf) as document:
        for page in document:
            yield np.array(page.render(scale=dpi / 72).to_pil().convert("RGB"))


def photograph(page, random, *, tilt=30, side=2400, blur=None):
    """The page on a desk, turned any way, seen from ``tilt`` degrees off its normal."""
    height, width = page.shape[:2]
    lean, turn = (
        random.uniform(0, 2 * np.pi),
        random.integers(4) * np.pi / 2 + random.normal(0, 0.1),
    )
    rotation = cv2.Rodrigues(np.radians(tilt) * np.array([np.cos(lean), np.sin(lean), 0]))[0]
    rotation = cv2.Rodrigues(np.array([0, 0, turn]))[0] @ rotation
    corners = np.array([[0, 0], [width, 0], [width, height], [0, height]], float)
    points = np.pad(corners / height - (width / height / 2, 0.5), ((0, 0), (0, 1))) @ rotation.T
    seen = points[:, :2] / (points[:, 2:] + 1.2)
    extent = np.ptp(seen, axis=0)
    size = np.array([side, side * 3 // 4])[:: 1 if extent[0] > extent[1] else -1]
    seen = (seen - seen.min(0) - extent / 2) * (size / extent).min() * random.uniform(0.75, 0.97)
    matrix = cv2.getPerspectiveTransform(np.float32(corners - 0.5), np.float32(seen + size / 2))
    shrink = height / np.linalg.norm(seen[1] - seen[2])
    smooth = cv2.GaussianBlur(page, (0, 0), 0.4 * shrink)
    desk = random.integers(40, 180, 3).tolist()
    photo = cv2.warpPerspective(smooth, matrix, size.tolist(), borderValue=desk).astype(np.float32)
    light = random.uniform(0.6, 0.9, (3, 3, 1)) * random.uniform(0.93, 1.07, 3)
    photo = 15 + photo * cv2.resize(np.float32(light), size.tolist(), interpolation=cv2.INTER_CUBIC)
    photo = cv2.GaussianBlur(photo, (0, 0), blur or random.uniform(0.5, 1.3))
    photo += 4 * random.standard_normal((*photo.shape[:2], 1), np.float32)
    return photo.clip(0, 255).astype(np.uint8)


def misalignment(crop, source):
    """The farthest that a corner of the crop is from its place in the source, in pixels."""
    greys = [cv2.GaussianBlur(np.float32(x.mean(2)), (0, 0), 1) for x in (source, crop)]
    greys = [grey - cv2.GaussianBlur(grey, (0, 0), 8) for grey in greys]
    greys = [np.ascontiguousarray(grey[6:-6, 6:-6]) for grey in greys]
    _, warp = cv2.findTransformECC(*greys, np.eye(2, 3, dtype=np.float32), cv2.MOTION_AFFINE)
    height, width = greys[0].shape
    corners = np.array([[0, 0, 1], [width, 0, 1], [0, height, 1], [width, height, 1]])
    return np.linalg.norm(corners @ warp.T - corners[:, :2], axis=1).max()
