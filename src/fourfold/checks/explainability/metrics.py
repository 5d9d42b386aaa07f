"""The metrics of one example's attributions, on bare arrays. Each returns NaN where it is undefined.

They know no input kind: a masker removes the parts and asks the model, and hands over what it saw. Where Quantus
(Hedström et al. 2023) has a metric, the definition is the same.
"""

import math
from typing import Any

import numpy as np

from fourfold.stats.arrays import Floats, Mask

ERASED_SHARES = (0.01, 0.05, 0.1, 0.2, 0.5)
"""The shares of an input's parts over which comprehensiveness and sufficiency are averaged (DeYoung et al. 2020)."""
ROUNDING = 1e-12
"""Values that differ by less than this share of their size count as equal. It is a share, since units vary."""
_TOP_K = 5
_NEGLIGIBLE_SHARE = 0.1
_SSIM_WINDOW = 7


def varies(values: Floats, tolerance: float = ROUNDING) -> Mask:
    """Return whether the values along the last axis differ by more than rounding."""
    return np.asarray(np.ptp(values, axis=-1) > tolerance * np.abs(values).max(axis=-1))


def faithfulness(attributions: Floats, drops: Floats, tolerance: float = ROUNDING) -> Floats:
    """Return the correlation of the parts' attributions with the drops in the score when those parts are removed.

    A part may be one feature (Arya et al. 2019), or a subset with its attributions summed (Bhatt et al. 2020). Parts
    lie along the last axis, so that many examples take one call. The result is NaN where either side is constant.
    """
    standardized = []
    for values in (attributions, drops):
        centred = values - values.mean(axis=-1, keepdims=True)
        # Regression targets come in any unit, and their squares must not overflow.
        centred /= np.where(varies(values, tolerance), np.abs(centred).max(axis=-1), np.nan)[..., None]
        standardized.append(centred / np.linalg.norm(centred, axis=-1, keepdims=True))
    correlations: Floats = (standardized[0] * standardized[1]).sum(axis=-1)
    return np.clip(correlations, -1, 1)


def monotonicity(scores: Floats) -> float:
    """Return 1 if the score never falls as parts are restored from the lowest attribution up (Arya et al. 2019)."""
    return float((np.diff(scores) >= -ROUNDING * np.abs(scores).max()).all())


def top_parts(attributions: Floats, rng: np.random.Generator) -> list[list[int]]:
    """Return the indices of the highest attributions for each of `ERASED_SHARES`, and always at least one.

    Ties are broken at random, so equal attributions give the random ranking to compare with.
    """
    count = len(attributions)
    ranked = np.lexsort((rng.random(count), -attributions)).tolist()
    return [ranked[: max(math.floor(share * count + 1e-9), 1)] for share in ERASED_SHARES]


def top_k_agreement(first: Floats, second: Floats) -> float:
    """Return the share of one explanation's top parts that are among the top of another too, with the same sign.

    The top is five parts, or half where there are under ten, so that it never holds them all. Negligible parts are
    left out, since their order is noise even in a perfect explanation.
    """
    count = max(min(_TOP_K, len(first) // 2), 1)
    sizes = np.abs(first)
    top = np.argsort(-sizes, kind="stable")[:count]
    top = top[sizes[top] > _NEGLIGIBLE_SHARE * sizes.max()]
    if not len(top):
        return np.nan
    second_top = np.argsort(-np.abs(second), kind="stable")[:count]
    agrees = np.isin(top, second_top) & (np.sign(first[top]) == np.sign(second[top]))
    return float(agrees.mean())


def max_sensitivity(attributions: Any, perturbed: Any) -> float:
    """Return the largest change in the attributions among perturbed inputs, over their norm (Yeh et al. 2019)."""
    norm = np.linalg.norm(attributions.astype(np.float64))
    changes = np.linalg.norm((perturbed - attributions).reshape(len(perturbed), -1).astype(np.float64), axis=1)
    return float(changes.max() / norm) if norm else np.nan


def sparseness(attributions: Any) -> float:
    """Return the Gini index of the absolute attributions (Chalasani et al. 2020)."""
    sizes = np.sort(np.abs(attributions), axis=None).astype(np.float64)
    if not sizes.any():
        return np.nan
    count = len(sizes)
    return float((2 * np.arange(count) + 1 - count) @ sizes / (count * sizes.sum()))


def random_logit(attributions: Any, other_class: Any) -> float:
    """Return the structural similarity (SSIM; Wang et al. 2004) of two classes' attributions (Sixt et al. 2020).

    Each is flattened, and scaled by its largest absolute value.
    """
    if attributions.size < 2 or not (attributions.any() and other_class.any()):
        return np.nan
    x, y = (np.ravel(values).astype(np.float64) / np.abs(values).max() for values in (attributions, other_class))
    window = min(_SSIM_WINDOW, len(x))

    def local_mean(values: Floats) -> Floats:
        return np.convolve(values, np.full(window, 1 / window), "valid")

    mean_x = local_mean(x)
    mean_y = local_mean(y)
    squared_means = mean_x**2 + mean_y**2
    bessel = window / (window - 1)
    variances = bessel * (local_mean(x * x + y * y) - squared_means)
    covariance = bessel * (local_mean(x * y) - mean_x * mean_y)
    data_range = np.ptp([x, y]) or 1.0
    c1 = (0.01 * data_range) ** 2
    c2 = (0.03 * data_range) ** 2
    luminance = (2 * mean_x * mean_y + c1) / (squared_means + c1)
    structure = (2 * covariance + c2) / (variances + c2)
    return float(np.mean(luminance * structure))
