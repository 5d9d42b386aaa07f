"""Drawing the true boxes and the detector's on an image."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fourfold.data.images.decode import as_bytes
from fourfold.inputs.image.space import picture
from fourfold.record.evidence import Picture
from fourfold.stats.arrays import Floats
from fourfold.tasks.detection.boxes import Detections, Objects
from fourfold.tasks.detection.matching import OperatingPoint

KEY = "A blue box finds an object, an orange box with a cross is false, and a dashed white box is a missed object."
_SIDE = 192
_DASH = 4
# Okabe and Ito's colours, which stay apart for the colour-blind.
_BLUE = (86, 180, 233)
_ORANGE = (230, 159, 0)


class Canvas:
    """A thumbnail to draw boxes on. It is resized first, so that a thin line still shows."""

    def __init__(self, pixels: Any) -> None:
        from PIL import Image, ImageDraw

        image = Image.fromarray(as_bytes(pixels))
        self._scale = _SIDE / max(image.size)
        size = max(round(image.width * self._scale), 1), max(round(image.height * self._scale), 1)
        self._image = image.resize(size, Image.Resampling.NEAREST if self._scale > 1 else Image.Resampling.BICUBIC)
        self._pen = ImageDraw.Draw(self._image)

    def _corners(self, box: Floats) -> list[int]:
        corners = np.concatenate([box[:2], box[:2] + box[2:]]) * self._scale
        return [int(each) for each in np.clip(corners.round(), 0, np.tile(self._image.size, 2) - 1)]

    def found(self, box: Floats) -> None:
        self._pen.rectangle(self._corners(box), outline=_BLUE, width=2)

    def false(self, box: Floats) -> None:
        left, top, right, bottom = self._corners(box)
        self._pen.rectangle((left, top, right, bottom), outline=_ORANGE, width=2)
        self._pen.line((left, top, right, bottom), _ORANGE)
        self._pen.line((left, bottom, right, top), _ORANGE)

    def missed(self, box: Floats) -> None:
        left, top, right, bottom = self._corners(box)
        self._pen.rectangle((left, top, right, bottom), outline="black", width=2)
        for x in range(left, right, 2 * _DASH):
            for y in (top, bottom - 1):
                self._pen.rectangle((x, y, min(x + _DASH, right), y + 1), "white")
        for y in range(top, bottom, 2 * _DASH):
            for x in (left, right - 1):
                self._pen.rectangle((x, y, x + 1, min(y + _DASH, bottom)), "white")

    def picture(self, label: str, detail: str) -> Picture:
        return picture(np.asarray(self._image), label, detail)


def draw_boxes(pixels: Any, detections: Detections, objects: Objects, point: OperatingPoint, label: str) -> Picture:
    """Return one image with what the detector made of it. The boxes must all be of that image."""
    matched = point.match(detections, objects)
    is_missed = ~matched.is_found & ~objects.is_crowd
    canvas = Canvas(pixels)
    kinds: Sequence[tuple[Any, Floats]] = [
        (canvas.missed, objects.boxes[is_missed]),
        (canvas.false, detections.boxes[matched.is_false]),
        (canvas.found, detections.boxes[matched.is_hit]),
    ]
    for draw, boxes in kinds:
        for box in boxes:
            draw(box)
    found = int(matched.is_found.sum())
    return canvas.picture(label, f"{found:,} of {found + is_missed.sum():,} found, {matched.is_false.sum():,} false")
