"""The heat maps of one image, and their scores when parts of the image are removed or noise is added."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fourfold.checks.explainability import metrics
from fourfold.checks.explainability.explainers.class_score import ClassScore
from fourfold.checks.explainability.explainers.integrated_gradients import completeness_gap, integrate_pixels, refine
from fourfold.checks.explainability.explainers.occlusion import occlude_cells
from fourfold.checks.explainability.image.budget import ImageBudget, ImageExplanationOptions
from fourfold.checks.explainability.scoring import RANDOM
from fourfold.data.images import Pixels
from fourfold.models.precision import own_precision
from fourfold.models.tensors import beside, library, to_host
from fourfold.stats.arrays import Mask

AttributePixels = Callable[[Pixels, Pixels, Sequence[int]], Pixels]
"""A function from images, a baseline and classes to attributions of shape (classes, images, height, width, 3)."""

FLOAT32_ROUNDING = 1e-6
"""An image's position in a batch can change a float32 prediction by this share."""
_RANDOM_MAPS = 8
"""The sampling error of a single random map would widen the interval of every gain over it."""
_PATCH_GRID = 8
_REMOVED_PATCH_SHARE = 3 / 16
_PATCH_TRIES = 16
_MAX_SCATTERED_VALUES = 224


@dataclass(frozen=True)
class HeatMap:
    """One explainer's attributions for one image."""

    attributions: Pixels
    """They explain the model's own decision."""
    unrefined: Pixels
    """These are the attributions for the decision and for any other class, before any doubling of the steps.

    Maps are compared at equal steps, since the integral's own error would otherwise count as a change.
    """
    attribute: AttributePixels
    """The function that gave `unrefined`, with which noisy copies are explained."""
    steps: int = 0
    completeness_gap: float | None = None


def sum_channels(attributions: Pixels) -> Pixels:
    # This is several times faster than a sum over so short an axis.
    return attributions[..., 0] + attributions[..., 1] + attributions[..., 2]


def classes_to_explain(decision: int, class_count: int, rng: np.random.Generator) -> list[int]:
    """Return the decision and a random other class. Of two classes, one's explanation is only the other's negative."""
    if class_count <= 2:
        return [decision]
    return [decision, (decision + int(rng.integers(1, class_count))) % class_count]


@dataclass(frozen=True)
class HeatMapper:
    """Makes and scores the heat maps of single images. Each explains `classes`, with the model's decision first."""

    score: ClassScore
    baseline: Pixels
    budget: ImageBudget
    options: ImageExplanationOptions

    def occlusion(self, image: Pixels, classes: Sequence[int]) -> HeatMap:
        return self._heat_map(partial(occlude_cells, self.score, self.budget.grid), image, classes)

    def integrated_gradients(self, image: Pixels, classes: Sequence[int]) -> HeatMap:
        heat_map = self._heat_map(partial(integrate_pixels, self.score, self.budget.steps), image, classes)
        baseline_score, image_score = self.score.values(np.stack([self.baseline, image]), classes[:1])[:, 0]
        rise = image_score - baseline_score

        def integrate(steps: int) -> Pixels:
            return np.asarray(integrate_pixels(self.score, steps, image[None], self.baseline, classes[:1])[0, 0])

        refined, steps = refine(heat_map.attributions, rise, self.budget.steps, self.budget.max_steps, integrate)
        return replace(heat_map, attributions=refined, steps=steps, completeness_gap=completeness_gap(refined, rise))

    def _heat_map(self, attribute: AttributePixels, image: Pixels, classes: Sequence[int]) -> HeatMap:
        by_class = attribute(image[None], self.baseline, classes)[:, 0]
        return HeatMap(by_class[0], by_class, attribute)

    def evaluate(
        self, image: Pixels, classes: Sequence[int], heat_maps: Mapping[str, HeatMap], rng: np.random.Generator
    ) -> dict[str, dict[str, float]]:
        """Return the scores by method and metric, with those of random maps. All methods get the same perturbations."""
        noise_rng, removal_rng, random_rng = rng.spawn(3)
        noise_seed = int(noise_rng.integers(2**63))

        def attribute_at_random(images: Pixels, baseline: Pixels, classes: Sequence[int]) -> Pixels:
            return random_rng.standard_normal((len(classes), *images.shape), np.float32)

        faithfulness = self._faithfulness(image, classes[0], heat_maps, removal_rng)
        scores = {}
        for method, heat_map in {**heat_maps, RANDOM: self._heat_map(attribute_at_random, image, classes)}.items():
            decision_map, *other_class_map = sum_channels(heat_map.unrefined)
            scores[method] = {
                "faithfulness": faithfulness[method],
                "sparseness": metrics.sparseness(sum_channels(heat_map.attributions)),
                "random_logit": metrics.random_logit(decision_map, *other_class_map) if other_class_map else np.nan,
                "max_sensitivity": self._max_sensitivity(image, classes[0], heat_map, noise_seed),
            }
            if heat_map.completeness_gap is not None:
                scores[method]["completeness_gap"] = heat_map.completeness_gap
        return scores

    def _max_sensitivity(self, image: Pixels, decision: int, heat_map: HeatMap, noise_seed: int) -> float:
        rng = np.random.default_rng(noise_seed)
        original = sum_channels(heat_map.unrefined[0])
        by_batch = []
        for batch in self.score.batches(self.budget.draws):
            noise = self.options.noise * (2 * rng.random((len(batch), *image.shape), np.float32) - 1)
            perturbed = heat_map.attribute(np.clip(image + noise, 0, 1), self.baseline, [decision])[0]
            by_batch.append(metrics.max_sensitivity(original, sum_channels(perturbed)))
        return float(np.max(by_batch))

    def _faithfulness(
        self, image: Pixels, decision: int, heat_maps: Mapping[str, HeatMap], rng: np.random.Generator
    ) -> dict[str, float]:
        draw_mask = patch_mask if self.options.removal == "patches" else scattered_mask
        difference = image - self.baseline
        random_maps = rng.spawn(1)[0].standard_normal((_RANDOM_MAPS, image.size), np.float32)
        attributions = np.vstack([*(heat_map.attributions.ravel() for heat_map in heat_maps.values()), random_maps])
        subset_sums = np.empty((self.budget.subsets, len(attributions)))
        masked_scores = np.empty(self.budget.subsets)
        original = self.score.place(image)
        filling = beside(original, self.baseline)
        by_value = beside(original, attributions).T
        xp = library(original)
        for batch in self.score.batches(self.budget.subsets):
            masks = beside(original, np.stack([draw_mask(difference, rng) for _ in batch]))
            with own_precision(original.device):
                subset_sums[batch] = to_host(xp.asarray(masks.reshape(len(batch), -1), dtype=by_value.dtype) @ by_value)
            masked_scores[batch] = self.score.values(xp.where(masks, filling, original), [decision])[:, 0]
        # A correlation ignores the score of the untouched image, so that is not asked for.
        correlations = metrics.faithfulness(subset_sums.T, -masked_scores, FLOAT32_ROUNDING)
        by_method = dict(zip(heat_maps, correlations[:-_RANDOM_MAPS].tolist(), strict=True))
        return by_method | {RANDOM: float(correlations[-_RANDOM_MAPS:].mean())}


def patch_mask(difference: Pixels, rng: np.random.Generator) -> Mask:
    """Return a mask of a few cells of a grid. `difference` is the image less the baseline.

    The grid is shifted at random, since occlusion's own cells would only repeat its queries. Every mask has the same
    area, and is the one of several tries that holds most nearly its fair share of the difference. Otherwise scrambled
    gradients would score, by knowing that more removed is more lost.
    """
    shape = np.array(difference.shape[:2])
    grid_rows, grid_columns = np.minimum(shape, _PATCH_GRID).tolist()
    height, width = (shape // (grid_rows, grid_columns)).tolist()
    top, left = rng.integers(shape).tolist()
    pixel_rows = (top + np.arange(grid_rows * height)) % shape[0]
    pixel_columns = (left + np.arange(grid_columns * width)) % shape[1]
    band_sums = difference[pixel_rows].reshape(grid_rows, height, -1, 3).sum(axis=1)
    cell_sums = band_sums[:, pixel_columns].reshape(grid_rows, grid_columns, width, 3).sum(axis=2).reshape(-1, 3)

    cell_count = len(cell_sums)
    removed_count = max(int(cell_count * _REMOVED_PATCH_SHARE), 1)
    tries = rng.random((_PATCH_TRIES, cell_count)).argsort(axis=1)[:, :removed_count]
    excess = (cell_sums - cell_sums.mean(axis=0))[tries].sum(axis=1)
    removed_cells = tries[(excess**2).sum(axis=1).argmin()]

    is_removed = np.bincount(removed_cells, minlength=cell_count).reshape(grid_rows, grid_columns) > 0
    mask = np.zeros(difference.shape, bool)
    mask[pixel_rows[:, None], pixel_columns] = is_removed.repeat(height, axis=0).repeat(width, axis=1)[..., None]
    return mask


def scattered_mask(difference: Pixels, rng: np.random.Generator) -> Mask:
    """Return a mask of 224 single values, as in Quantus, or of a tenth of a small image's values."""
    count = min(_MAX_SCATTERED_VALUES, max(difference.size // 10, 1))
    mask = np.zeros(difference.size, bool)
    mask[rng.choice(difference.size, count, replace=False)] = True
    return mask.reshape(difference.shape)
