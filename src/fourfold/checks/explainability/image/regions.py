"""Where in the frame do the weights lie, over all the images? A shortcut such as a stamp or a ruler keeps its place."""

from collections.abc import Sequence

import numpy as np

from fourfold.checks.explainability import scoring
from fourfold.checks.explainability.image.metrics import heat
from fourfold.data.images import Pixels
from fourfold.record.basis import Undefined
from fourfold.record.evidence import Bar, Bars
from fourfold.stats.arrays import Floats
from fourfold.stats.intervals import ALPHA

_NAMES = ("top left", "top", "top right", "left", "centre", "right", "bottom left", "bottom", "bottom right")


def shares(attributions: Pixels) -> Floats:
    """Of the weights' sizes, in each ninth of the image. NaN where every weight is 0."""
    sizes = np.abs(heat(attributions))
    down, across = ((3 * (np.arange(side) + 0.5) // side).astype(np.int64) for side in sizes.shape)
    held = np.bincount((3 * down[:, None] + across).ravel(), sizes.ravel(), len(_NAMES))
    return np.asarray(held / (held.sum() or np.nan))


def chart(by_image: Sequence[Floats], method: str) -> list[Bars]:
    bars = []
    for name, own in zip(_NAMES, np.transpose(by_image), strict=True):
        if not isinstance(mean := scoring.mean(own, (0, 1)), Undefined):
            value, low, high = mean.interval(ALPHA)
            bars.append(Bar(label=name, value=value, low=low, high=high))
    caption = (
        f"The share of an image's weight in each ninth of it, by {method}, with 95% intervals. Much weight where "
        "there is nothing to see, as in a corner, points to a shortcut."
    )
    return [Bars(title="Where the model looks", caption=caption, unit="percent", bars=bars)] if bars else []
