"""Generated street scenes, and a detector of people and cars whose cut-off suits daylight."""

from collections.abc import Sequence
from typing import Any

import numpy as np

_HEIGHT = 48
_WIDTH = 64
_CATEGORIES = [{"id": 1, "name": "person"}, {"id": 2, "name": "car"}]
_COLOURS = np.array([(0.85, 0.45, 0.3), (0.3, 0.5, 0.85)])
_SIZES = np.array([(6, 14), (13, 8)])
_SKY = np.linspace((0.58, 0.6, 0.6), (0.36, 0.36, 0.36), _HEIGHT)[:, None]
_MIN_CONTRAST = 0.07
_SURE_CONTRAST = 0.34


def streets(light: Sequence[float] | Any, rng: np.random.Generator) -> dict[str, Any]:
    """Return COCO annotations that hold their images, one for each level of light, with up to four objects in each."""
    images = []
    annotations: list[dict[str, Any]] = []
    for number, brightness in enumerate(light, 1):
        pixels = np.repeat(_SKY, _WIDTH, axis=1)
        for lane in np.flatnonzero(rng.random(4) < 0.6).tolist():
            kind = int(rng.random() < 0.35)
            width, height = (_SIZES[kind] + rng.integers(-1, 2, 2)).tolist()
            left = 16 * lane + 1 + int(rng.integers(15 - width))
            top = int(rng.integers(14, _HEIGHT - height))
            area = pixels[top : top + height, left : left + width]
            area += (_COLOURS[kind] - area) * rng.uniform(0.45, 1)
            box = [left, top, width, height]
            annotations.append({"id": len(annotations) + 1, "image_id": number, "category_id": kind + 1, "bbox": box})
        noisy = pixels * brightness + rng.normal(0, 0.015, pixels.shape)
        image = np.rint(255 * noisy.clip(0, 1)).astype(np.uint8)
        images.append({"id": number, "width": _WIDTH, "height": _HEIGHT, "image": image})
    return {"images": images, "annotations": annotations, "categories": _CATEGORIES}


def colour_detector(batch: Any) -> list[list[list[float]]]:
    """Return a box round each patch that is red, as a person, or blue, as a car. A stronger colour scores higher."""
    from scipy import ndimage

    found: list[list[list[float]]] = []
    for warmth in ndimage.uniform_filter(batch[..., 0] - batch[..., 2], (1, 2, 2)):
        found.append([])
        for category, contrast in ((1, warmth), (2, -warmth)):
            for rows, columns in ndimage.find_objects(ndimage.label(contrast > _MIN_CONTRAST)[0]):
                patch = contrast[rows, columns]
                score = min(float(patch.mean()) / _SURE_CONTRAST, 1) * min(patch.size / 30, 1)
                found[-1].append([columns.start, rows.start, columns.stop, rows.stop, max(score, 0), category])
    return found


def options() -> dict[str, Any]:
    """Return the demo's options for `audit`."""
    rng = np.random.default_rng(0)
    is_dusk = np.arange(200) % 5 < 2
    data = streets(np.where(is_dusk, 0.55, 1) * rng.uniform(0.9, 1.1, len(is_dusk)), rng)
    for image, at_dusk in zip(data["images"], is_dusk, strict=True):
        image["light"] = "dusk" if at_dusk else "day"
    return {
        "data": data,
        "model": colour_detector,
        "protected": ["light"],
        "effort": "quick",
        "title": "Synthetic streets: a detector tuned by day, and used at dusk too",
    }
