"""Drawing the predicted mask, the true mask and the prompts on an image."""

from typing import Any

import numpy as np

from fourfold.data.images import Pixels
from fourfold.data.images.decode import as_bytes, resized
from fourfold.stats.arrays import Floats
from fourfold.tasks.segmentation.segmenters.reading import nearest

_SIDE = 192
_TINT = 0.55
# Okabe and Ito's colours, which stay apart for the colour-blind.
_COLOURS = np.array([(230, 159, 0), (86, 180, 233), (0, 158, 115), (204, 121, 167), (213, 94, 0), (0, 114, 178)])


def overlay(pixels: Pixels, prediction: Any, truth: Any, prompts: Floats | None) -> Any:
    """Return a thumbnail with the masks drawn on it. It is resized first, so that a line of one pixel still shows."""
    from PIL import Image, ImageDraw

    scale = _SIDE / max(pixels.shape[:2])
    shape = max(round(pixels.shape[0] * scale), 1), max(round(pixels.shape[1] * scale), 1)
    image = as_bytes(pixels)
    image = np.array(nearest(image, shape) if scale > 1 else resized(image, shape))
    prediction = nearest(prediction, shape).astype(np.int64)
    truth = nearest(truth, shape).clip(0)
    foreground = prediction > 0
    image[foreground] = image[foreground] * (1 - _TINT) + _COLOURS[(prediction[foreground] - 1) % len(_COLOURS)] * _TINT
    padded = np.pad(truth, 1, "edge")
    neighbours = padded[2:, 1:-1], padded[:-2, 1:-1], padded[1:-1, 2:], padded[1:-1, :-2]
    edge = np.any([neighbour != truth for neighbour in neighbours], axis=0)
    image[edge] = np.where(truth[edge, None] > 0, 255, 0)
    drawn = Image.fromarray(image)
    pen = ImageDraw.Draw(drawn)
    for prompt in [] if prompts is None else (prompts * scale).tolist():
        if len(prompt) == 4:
            pen.rectangle(prompt, outline="cyan")
        else:
            pen.circle(prompt, 3, fill="cyan", outline="black")
    return np.asarray(drawn)
