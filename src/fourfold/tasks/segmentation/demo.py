"""Generated shapes, and a small segmenter that was trained on clean ones only."""

from typing import Any

import numpy as np

_SIDE = 48
_CLASSES = ["background", "disc", "square"]
_COLOURS = np.array([(0.42, 0.45, 0.40), (0.72, 0.38, 0.30), (0.30, 0.48, 0.72)])


def shapes(count: int, light: Any, rng: np.random.Generator) -> tuple[Any, Any]:
    """Return images and masks, each with a reddish disc and a bluish square on a noisy background."""
    masks = np.zeros((count, _SIDE, _SIDE), np.uint8)
    y, x = np.mgrid[:_SIDE, :_SIDE]
    for mask in masks:
        centre_y, centre_x = rng.uniform(10, _SIDE - 10, 2)
        radius = rng.uniform(5, 9)
        mask[(abs(y - centre_y) < radius) & (abs(x - centre_x) < radius)] = 2
        centre_y, centre_x = rng.uniform(8, _SIDE - 8, 2)
        radius = rng.uniform(3, 8)
        mask[np.hypot(y - centre_y, x - centre_x) < radius] = 1
    colours = _COLOURS + rng.normal(0, 0.03, (count, *_COLOURS.shape))
    images = colours[np.arange(count)[:, None, None], masks] * np.reshape(light, (-1, 1, 1, 1))
    return (images + rng.normal(0, 0.03, images.shape)).clip(0, 1).astype(np.float32), masks


def options() -> dict[str, Any]:
    """Return the demo's options for `audit`."""
    from sklearn.linear_model import LogisticRegression

    rng = np.random.default_rng(0)
    images, masks = shapes(30, rng.uniform(0.7, 1.1, 30), rng)
    fitted = LogisticRegression(max_iter=300).fit(images.reshape(-1, 3)[::3], masks.ravel()[::3])
    weights = fitted.coef_.T.astype(np.float32)
    bias = fitted.intercept_.astype(np.float32)

    def colour_segmenter(batch: Any) -> Any:
        return batch @ weights + bias

    dusk = np.arange(120) % 9 < 4
    images, masks = shapes(len(dusk), np.where(dusk, 0.66, 1) * rng.uniform(0.9, 1.1, len(dusk)), rng)
    return {
        "data": {"image": images, "mask": masks, "light": np.where(dusk, "dusk", "day")},
        "model": colour_segmenter,
        "mask": "mask",
        "classes": _CLASSES,
        "protected": ["light"],
        "title": "Synthetic shapes: a segmenter trained by day, and used at dusk too",
    }
