"""Drawing an explanation over its image."""

import numpy as np

from fourfold.checks.explainability.image.metrics import heat
from fourfold.data.images import Pixels

_FOR, _AGAINST = (0.0, 0.55, 0.3), (0.9, 0.15, 0.1)
_BLURS_A_SIDE = 48


def overlay(image: Pixels, attributions: Pixels, smooth: bool) -> Pixels:
    """The image in pale grey; green where it speaks for the class, and red where against."""
    from scipy.ndimage import gaussian_filter

    weights = heat(attributions)
    if smooth and (radius := min(weights.shape) // _BLURS_A_SIDE):
        # Neighbouring gradients swing from one sign to the other, and a thumbnail would show only speckle.
        weights = gaussian_filter(weights, radius)
    sizes = np.abs(weights)
    strength = 0.9 * np.minimum(sizes / (np.quantile(sizes, 0.99) or sizes.max() or 1), 1)[..., None]
    pale = 0.5 + 0.5 * image.mean(axis=2, keepdims=True)
    colour = np.where(weights[..., None] > 0, _FOR, _AGAINST)
    return np.asarray((1 - strength) * pale + strength * colour, np.float32)
